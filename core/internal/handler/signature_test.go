package handler_test

import (
	"bytes"
	"compress/gzip"
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"hash"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/internal/budget"
)

// These suit every scheme. Standard Webhooks decodes the part after whsec_.
const (
	signingSecret  = "whsec_c2VjcmV0LW9mLXRvZGF5LWZvci1hLXRlc3Qh"
	previousSecret = "whsec_c2VjcmV0LW9mLXllc3RlcmRheS1pbi10ZXN0"
	strangeSecret  = "whsec_c2VjcmV0LW9mLXNvbWVib2R5LWVsc2UtdG9v"
)

func macOf(algorithm func() hash.Hash, key, text string) []byte {
	mac := hmac.New(algorithm, []byte(key))
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

// webhookSender signs as the sender of a scheme does.
type webhookSender string

var webhookSenders = []webhookSender{"standard-webhooks", "github", "stripe", "hmac"}

func (s webhookSender) xml(more ...string) string {
	properties := append([]string{"scheme", string(s), "secret", signingSecret}, more...)
	if s == "hmac" {
		properties = append(properties, "header", "x-mac")
	}
	return handlerXML("signature", properties...)
}

// headers has a signature for each secret. The first is the header with the signatures.
func (s webhookSender) headers(at time.Time, body string, secrets ...string) []string {
	timestamp := fmt.Sprint(at.Unix())
	var entries []string
	for _, secret := range secrets {
		entries = append(entries, s.entry(secret, timestamp, body))
	}
	switch s {
	case "standard-webhooks":
		return []string{"webhook-signature", strings.Join(entries, " "), "webhook-id", "msg_1", "webhook-timestamp", timestamp}
	case "stripe":
		return []string{"Stripe-Signature", "t=" + timestamp + "," + strings.Join(entries, ",")}
	case "github":
		return []string{"X-Hub-Signature-256", strings.Join(entries, ","), "X-GitHub-Delivery", "msg_1", "X-Hub-Signature", "sha1=0"}
	default:
		return []string{"X-Mac", strings.Join(entries, ", ")}
	}
}

func (s webhookSender) entry(secret, timestamp, body string) string {
	switch s {
	case "standard-webhooks":
		key, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
		return "v1," + base64.StdEncoding.EncodeToString(macOf(sha256.New, string(key), "msg_1."+timestamp+"."+body))
	case "stripe":
		return "v1=" + hex.EncodeToString(macOf(sha256.New, secret, timestamp+"."+body))
	case "github":
		return "sha256=" + hex.EncodeToString(macOf(sha256.New, secret, body))
	default:
		return hex.EncodeToString(macOf(sha256.New, secret, body))
	}
}

func TestThePublishedValueOfStandardWebhooks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Unix(1614265330, 0)))
		rig := newChainRig(t, nil, handlerXML("signature", "scheme", "standard-webhooks", "secret", "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"))
		const id, timestamp = "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330"
		status := func(id, timestamp string) int {
			return rig.check(`{"test": 2432232314}`, "webhook-id", id, "webhook-timestamp", timestamp,
				"webhook-signature", "v1a,b3RoZXI= v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=").Status
		}
		got := []int{status(id, timestamp), status("msg_other", timestamp), status(id, "1614265331")}
		if !slices.Equal(got, []int{http.StatusOK, http.StatusUnauthorized, http.StatusUnauthorized}) {
			t.Errorf("as published, with another ID and with another time: %v", got)
		}
	})
}

func TestThePublishedValueOfGitHub(t *testing.T) {
	rig := newChainRig(t, nil, handlerXML("signature", "scheme", "GitHub", "secret", "It's a Secret to Everybody"))
	got := rig.check("Hello, World!", "X-Hub-Signature-256", "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17")
	if got.Status != http.StatusOK {
		t.Errorf("%+v", got)
	}
}

func TestASignatureCoversTheBodysOwnBytesAndIsNotStored(t *testing.T) {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write([]byte("hello"))
	_ = packer.Close()
	for _, sender := range webhookSenders {
		bus := bustest.Start(t, guarded(sender.xml()))
		for _, c := range []struct{ contentType, encoding, body, decoded string }{
			{"application/json", "identity", "\ufeff{ \"a\" : 1 }\r\n", `{"a":1}`},
			{"text/plain; charset=ISO-8859-1", "identity", "caf\xe9", "café"},
			{"text/plain", "gzip", packed.String(), "hello"},
		} {
			post := func(signed string) int {
				headers := append(sender.headers(time.Now(), signed, signingSecret), "Content-Encoding", c.encoding)
				return bus.Post(c.contentType, c.body, headers...).Status
			}
			if post(c.body) != http.StatusAccepted || post(c.decoded) != http.StatusUnauthorized {
				t.Errorf("%s, %s: %s", sender, c.contentType, bus.Log())
			}
		}
		stored := bus.Stored("S")
		if len(stored) != 3 {
			t.Fatalf("%s: %d messages were stored", sender, len(stored))
		}
		first := strings.ToLower(fmt.Sprint(stored[0]))
		hasID := sender == "standard-webhooks" || sender == "github"
		if strings.Contains(first, "signature") || strings.Contains(first, "x-mac") || strings.Contains(first, "msg_1") != hasID {
			t.Errorf("%s was stored as %s", sender, first)
		}
	}
}

func TestAnySignatureMayMatchEitherSecret(t *testing.T) {
	nine := slices.Repeat([]string{strangeSecret}, 9)
	for _, sender := range webhookSenders {
		rig := newChainRig(t, nil, sender.xml("previous.secret", previousSecret))
		for i, c := range []struct {
			secrets []string
			status  int
		}{
			{[]string{signingSecret}, http.StatusOK},
			{[]string{previousSecret, strangeSecret}, http.StatusOK},
			{slices.Concat(nine, []string{signingSecret}), http.StatusOK},
			{slices.Concat(nine, []string{signingSecret, signingSecret}), http.StatusUnauthorized},
			{nine, http.StatusUnauthorized},
		} {
			got := rig.check("hello", sender.headers(time.Now(), "hello", c.secrets...)...)
			if got.Status != c.status {
				t.Errorf("%s, case %d: %+v", sender, i, got)
			}
		}
	}
}

func TestATimestampMustBeWithinFiveMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, sender := range []webhookSender{"standard-webhooks", "stripe"} {
			rig := newChainRig(t, nil, sender.xml())
			for offset, fresh := range map[int64]bool{-300: true, 300: true, -301: false, 301: false, 1 << 62: false, -1 << 62: false} {
				got := rig.check("hello", sender.headers(time.Unix(time.Now().Unix()+offset, 0), "hello", signingSecret)...)
				if (got.Status == http.StatusOK) != fresh || got.bodyRead != fresh {
					t.Errorf("%s, %d s from now: %+v", sender, offset, got)
				}
			}
		}
	})
}

func TestABadSignatureHeaderIsRefusedBeforeTheBodyIsRead(t *testing.T) {
	for _, sender := range webhookSenders {
		rig := newChainRig(t, nil, sender.xml())
		good := sender.headers(time.Now(), "hello", signingSecret)
		withValue := func(value string) []string { return slices.Concat([]string{good[0], value}, good[2:]) }
		cases := [][]string{good[2:], slices.Concat(good, good[:2]), withValue(""), withValue("nonsense"), withValue(good[1][:len(good[1])-2]), withValue(good[1][2:])}
		if sender == "standard-webhooks" {
			cases = append(cases, good[:4], slices.Concat(good[:2], good[4:]),
				slices.Concat(good, []string{"webhook-id", "msg_2"}), slices.Concat(good, []string{"Connection", "close, webhook-id"}))
		}
		for _, headers := range cases {
			got := rig.check("hello", headers...)
			if got.Status != http.StatusUnauthorized || got.bodyRead {
				t.Errorf("%s, %q: %+v", sender, headers, got)
			}
		}
	}
}

func TestTheFormsOfAnHMAC(t *testing.T) {
	for _, c := range []struct{ algorithm, encoding, prefix, sent string }{
		{"SHA1", "hex", "sha1=", fmt.Sprintf("sha1=%X", macOf(sha1.New, signingSecret, "hello"))},
		{"sha256", "base64", "HMAC ", "HMAC " + base64.StdEncoding.EncodeToString(macOf(sha256.New, signingSecret, "hello"))},
		{"sha384", "base64", "v1,", "v1," + base64.StdEncoding.EncodeToString(macOf(sha512.New384, signingSecret, "hello"))},
		{"sha512", "Base64", "", base64.RawURLEncoding.EncodeToString(macOf(sha512.New, signingSecret, "hello"))},
	} {
		rig := newChainRig(t, nil, webhookSender("hmac").xml("algorithm", c.algorithm, "encoding", c.encoding, "prefix", c.prefix))
		if rig.check("hello", "X-Mac", c.sent).Status != http.StatusOK || rig.check("hullo", "X-Mac", c.sent).Status != http.StatusUnauthorized {
			t.Errorf("%+v", c)
		}
	}
}

func TestTheCopiesOfASignedBodyAreCharged(t *testing.T) {
	sender := webhookSender("standard-webhooks")
	rig := newChainRig(t, nil, sender.xml())
	account := budget.NewAccount(16<<20, 4<<20)
	for size, fits := range map[int]bool{1 << 10: true, 3 << 20: false} {
		body := strings.Repeat("x", size)
		request := rig.request([]byte(body), sender.headers(time.Now(), body, signingSecret)...)
		request.Memory = account.NewClaim()
		refusal := rig.chain.Check(request)
		if (refusal == nil) != fits || !fits && refusal.Status != http.StatusRequestEntityTooLarge || request.Memory.Held() != 0 {
			t.Errorf("%d bytes: %+v, with %d still held", size, refusal, request.Memory.Held())
		}
		request.Memory.Release()
	}
}

func TestASignatureHandlerThatCannotWorkStopsTheLoad(t *testing.T) {
	t.Setenv("EMPTY", " ")
	for _, c := range [][2]string{
		{handlerXML("signature", "secret", signingSecret), `needs the property "scheme"`},
		{handlerXML("signature", "scheme", "$SYSTEM:EMPTY", "secret", signingSecret), "scheme is empty"},
		{handlerXML("signature", "scheme", "github"), `needs the property "secret"`},
		{handlerXML("signature", "scheme", "github", "secret", "$SYSTEM:EMPTY"), "missing or empty"},
		{handlerXML("signature", "scheme", "hmac", "secret", signingSecret), `needs the property "header"`},
		{handlerXML("signature", "scheme", "hmac", "secret", signingSecret, "header", "X Mac"), "name of an HTTP header"},
		{webhookSender("slack").xml(), "write one of standard-webhooks"},
		{webhookSender("github").xml("previous.secret", ""), "missing or empty"},
		{webhookSender("github").xml("header", "X-Mac"), "header does not apply to the scheme github"},
		{webhookSender("stripe").xml("algorithm", "sha256"), "algorithm does not apply"},
		{webhookSender("standard-webhooks").xml("prefix", ""), "prefix does not apply"},
		{webhookSender("standard-webhooks").xml("previous.secret", "marker-of-no-base64"), "whsec_ and then base64"},
		{webhookSender("hmac").xml("algorithm", "md5"), "write one of sha256"},
		{webhookSender("hmac").xml("encoding", "base32"), "write one of hex"},
	} {
		got := loadErrors(guarded(c[0]))
		if !strings.Contains(got, c[1]) || strings.Contains(got, "marker") {
			t.Errorf("want %q, got %q", c[1], got)
		}
	}
}

func FuzzSignatureHeaders(f *testing.F) {
	var rigs []*chainRig
	for _, sender := range webhookSenders {
		rigs = append(rigs, newChainRig(f, nil, sender.xml()))
		f.Add(sender.headers(time.Now(), "hello", strangeSecret, previousSecret)[1], fmt.Sprint(time.Now().Unix()))
	}
	f.Fuzz(func(t *testing.T, signatures, timestamp string) {
		for _, rig := range rigs {
			got := rig.check("hello", "webhook-id", "msg_1", "webhook-timestamp", timestamp,
				"webhook-signature", signatures, "Stripe-Signature", signatures, "X-Hub-Signature-256", signatures, "X-Mac", signatures)
			if got.Status != http.StatusUnauthorized {
				t.Errorf("%+v", got)
			}
		}
	})
}

func BenchmarkSignature(b *testing.B) {
	body := strings.Repeat("x", 1<<10)
	for _, sender := range webhookSenders {
		b.Run(string(sender), func(b *testing.B) {
			benchmarkChain(b, sender.xml(), []byte(body), sender.headers(time.Now(), body, signingSecret)...)
		})
	}
}
