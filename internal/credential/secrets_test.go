package credential

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// only has the process know these secrets alone until the test ends, which must not be parallel.
func only(t testing.TB, secrets ...string) {
	before := remembered
	remembered = newMemory()
	t.Cleanup(func() { remembered = before })
	for _, secret := range secrets {
		Remember(secret)
	}
}

func wantMasks(t *testing.T, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		want = strings.ReplaceAll(want, "#", Masked)
		if got := Mask(text); got != want || Mask(got) != got {
			t.Errorf("%q is masked as %q, then as %q; want %q", text, got, Mask(got), want)
		}
	}
}

func TestDataLosesOnlyWhatCannotBeInItByChance(t *testing.T) {
	only(t, "k3y/of-erp", "admin", "s3cr3t", "production", "12345678")
	const own = `"admin" "s3cr3t" "production" 12345678 k3y/of-e... `
	got := OverwriteSecrets(own + "k3y/of-erp k3y%2Fof-erp")
	if want := own + "********** ************"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestASecretIsMaskedHoweverItIsQuoted(t *testing.T) {
	const secret = `Zq7 "a"&<b>/c\d'é+@Zq7`
	only(t, secret)
	inJSON, _ := json.Marshal(secret)
	wantMasks(t, map[string]string{
		"a" + secret + "b":                                "a#b",
		string(inJSON):                                    `"#"`,
		strconv.Quote(secret):                             `"#"`,
		strconv.Quote(string(inJSON)):                     `"\"#\""`,
		html.EscapeString(secret):                         "#",
		"?q=" + url.QueryEscape(secret):                   "?q=#",
		"/" + url.PathEscape(secret):                      "/#",
		`Zq7 \"a\"&<b>\/c\\d'é+@Zq7`:                      "#",
		`Zq7 "a"&amp;&lt;b&gt;/c\d'é+@Zq7`:                "#",
		`Zq7 &quot;a&quot;&amp;&lt;b&gt;/c\d&apos;é+@Zq7`: "#",
		"?password=" + secret:                             "?password=#",
	})
	for _, user := range []string{"a:", "ab:", "abc:"} {
		encoded := base64.StdEncoding.EncodeToString([]byte(user + secret))
		if got := Mask(encoded); len(got) > len(Masked)+10 {
			t.Errorf("%s is masked as %s", encoded, got)
		}
	}
}

func TestASecretIsMaskedInTheJSONOfGsonAndDotNet(t *testing.T) {
	only(t, `Zq7+"k"<a>'Zq7==`)
	wantMasks(t, map[string]string{
		`Zq7+\"k\"\u003ca\u003e\u0027Zq7\u003d\u003d`:    "#",
		`Zq7\u002B\u0022k\u0022\u003Ca\u003E\u0027Zq7==`: "#",
	})
}

func TestSecretsThatShareBytesAreMaskedWhole(t *testing.T) {
	only(t, "abcd-1234", "abcd-1234-long", "1234-tail-end", "abcd-1234-lone-x", "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0B\n-----END KEY-----")
	wantMasks(t, map[string]string{
		"abcd-1234-long abcd-1234": "# #",
		"abcd-1234-lonf":           "#-lonf",
		"abcd-1234-tail-end.":      "#.",
		"abcd-1234abcd-1234":       "##",
		"MIIEvQIBADANBgkqhkiG9w0B": "#",
		"-----END KEY-----":        "-----END KEY-----",
	})
}

func TestASecretThatWasCutIsMasked(t *testing.T) {
	const secret = "payments-0123456789-abcdefghij"
	only(t, secret)
	wantMasks(t, map[string]string{
		"got paym…":                       "got #…",
		"got payments-01... and more":     "got #... and more",
		fmt.Sprintf("%.20q here", secret): `"#" here`,
		"payments":                        "payments",
	})
	for n := keySize; n < len(secret); n++ {
		text := "got " + secret[:n]
		if MaskCutSecrets(text) != "got "+Masked || new(Known).MaskCut(text) != "got "+Masked {
			t.Errorf("%q is masked as %q", text, MaskCutSecrets(text))
		}
	}
	if got := Shorten("got "+secret, 100); got != "got "+Masked {
		t.Errorf("a short text is kept as %q", got)
	}
}

func TestAShortSecretIsMaskedOnlyWhereItStandsAsAValue(t *testing.T) {
	only(t, "guest", "4711", "k9x!", "ab", "***", " ")
	wantMasks(t, map[string]string{
		"guest":                          "#",
		"ab":                             "#",
		`{"guest":"guest"} <a>4711</a>`:  `{"guest":"#"} <a>#</a>`,
		"pin=4711, user = guest":         "pin=#, user = #",
		"refused k9x! twice":             "refused # twice",
		"a guest has 4711 bytes, ab too": "a guest has 4711 bytes, ab too",
		"id=47110 x=guests ak9x! ***":    "id=47110 x=guests ak9x! ***",
	})
}

func TestASecretThatIsACredentialsNameHidesNoOtherFromItsPattern(t *testing.T) {
	only(t, "password")
	wantMasks(t, map[string]string{`{"password":"other"}`: `{"#":"#"}`})
}

func TestTheOldestSecretsAreForgottenButNotForTokensOrKeys(t *testing.T) {
	only(t, "rotated-out", "still-in-use")
	for i := range maxTokens + 1 {
		RememberUntil(fmt.Sprintf("issued-%05d", i), time.Now().Add(time.Hour))
	}
	for i := range maxSecrets {
		RememberKey(fmt.Sprintf("k%05d", i))
	}
	wantMasks(t, map[string]string{"rotated-out issued-00000 issued-00001 k00000": "# issued-00000 # #"})
	for i := range maxSecrets - 1 {
		Remember(fmt.Sprintf("value-%05d", i))
		Remember("still-in-use")
	}
	wantMasks(t, map[string]string{"rotated-out still-in-use value-00000": "rotated-out # #"})
}

func TestWhatIsRememberedIsBoundedInSize(t *testing.T) {
	r := newRecent(100, 20)
	for _, value := range []string{"first-one", "second-one", "third-one"} {
		r.add(value, time.Time{})
	}
	if got := fmt.Sprint(r.values.Keys(), r.size); got != "[second-one third-one] 19" {
		t.Errorf("it holds %s", got)
	}
}

func TestAnExpiredTokenMakesRoomForTheNext(t *testing.T) {
	only(t)
	RememberUntil("expired-1", time.Now().Add(-time.Second))
	RememberUntil("renewed-2", time.Now().Add(-time.Second))
	RememberUntil("renewed-2", time.Now().Add(time.Hour))
	RememberUntil("current-3", time.Now().Add(time.Hour))
	wantMasks(t, map[string]string{"expired-1 renewed-2 current-3": "expired-1 # #"})
}

func TestASecretIsMaskedAsSoonAsItIsRemembered(t *testing.T) {
	only(t)
	var all sync.WaitGroup
	for i := range 16 {
		all.Go(func() {
			secret := fmt.Sprintf("worker-%02d-value", i)
			Remember(secret)
			if Mask(secret) != Masked {
				t.Errorf("%s is shown", secret)
			}
		})
	}
	all.Wait()
}

func BenchmarkMaskSecrets(b *testing.B) {
	const line = `message "5f0c6c1e-8d0b-4a55-9c57-0e6f0d1b2a33", after 3 attempts: endpoint erp: the backend answered 503`
	for _, n := range []int{0, 10, maxSecrets} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			only(b)
			for i := range n {
				Remember(fmt.Sprintf("%x/+secret", uint64(i+1)*0x9E3779B97F4A7C15))
			}
			MaskSecrets(line)
			b.ReportAllocs()
			for b.Loop() {
				MaskSecrets(line)
			}
		})
	}
}
