package credential

import (
	"strings"
	"testing"
)

func TestATextLosesItsCredentialsAndNothingElse(t *testing.T) {
	for given, want := range map[string]string{
		"Bearer secret":                         "Bearer ***",
		`sent "bearer a1.b2", and got 401`:      `sent "bearer ***", and got 401`,
		"Basic YW5uOnB3":                        "Basic ***",
		"user eyJhbGciOiJub25lIn0.e30.c2ln ok":  "user *** ok",
		"client_secret=s&scope=all":             "client_secret=***&scope=all",
		"Payload: password=s&user=ann":          "Payload: password=***&user=ann",
		`{"access_token" : "a\"b","type":"x"}`:  `{"access_token" : "***","type":"x"}`,
		`<u>ann</u><s:Password t="a">p w</s:P>`: `<u>ann</u><s:Password t="a">***</s:P>`,
		`<token><![CDATA[<a>]]></token>`:        `<token>***</token>`,
		`<To>/a?x=1&amp;token=t</To>`:           `<To>/a?x=1&amp;token=***</To>`,
	} {
		got := Mask(given)
		if strings.ReplaceAll(got, Masked, "***") != want {
			t.Errorf("%s: got %s, want %s", given, got, want)
		}
		if again := Mask(got + ", more"); again != got+", more" {
			t.Errorf("%s: masked again, it is %s", got, again)
		}
	}
	for _, text := range []string{
		"the Bearer token has expired", "Basic plan", "Basic 100", `{"key":"7","author":"Ann"}`, "<Token/>text</a>", "<Auth><user>ann</user></Auth>",
		`{"url":"http://shop","mail":"ann@shop"}`, `{"url":"http://shop:80","mail":"ann@shop"}`,
	} {
		if got := Mask(text); got != text {
			t.Errorf("%s is shown as %s", text, got)
		}
	}
}

func TestACopyOfAKnownCredentialIsMasked(t *testing.T) {
	var known Known
	known.Add("Authorization", "Token 0123456789")
	known.Add("X-Auth", "true")
	known.Add("X-Request-Id", "abcdefghij")
	known.AddQuery("/a?key=k%2F1234567")
	got := known.MaskValue("note", "0123456789 true abcdefghij k/1234567")
	if want := Masked + " true abcdefghij " + Masked; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestACutLeavesNoHalfOfACredential(t *testing.T) {
	var known Known
	known.Add("X-API-Key", "hush-hush-hush")
	for _, text := range []string{
		"POST https://ann:hush-hush-hush-2@shop/orders failed",
		`the sequence got {"password": "hush of another"} back`,
		"POST https://shop/hush-hush-hush/orders failed",
	} {
		for most := range len(text) {
			if shown := known.Mask(Shorten(text, most)); strings.Contains(shown, "hus") {
				t.Errorf("cut to %d bytes: %s", most, shown)
			}
		}
	}
}
