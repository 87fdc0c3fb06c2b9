package core_test

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

func jwtHandler(jwks string) string {
	return `<handler class="jwt"><property name="jwks" value="` + jwks + `"/>
		<property name="issuer" value="login"/><property name="audience" value="orders"/></handler>`
}

func signatureHandler(secret string) string {
	return `<handler class="signature"><property name="scheme" value="github"/><property name="secret" value="` + secret + `"/></handler>`
}

// newSigningPartner returns a partner that sends a token and the signature of an empty body, and the
// key set for that token.
func newSigningPartner(t *testing.T, secret string) (*partner, string) {
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	claims := jwt.MapClaims{"iss": "login", "aud": "orders", "sub": "shop", "exp": time.Now().Add(time.Hour).Unix()}
	token, err := jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims).SignedString(private)
	check(t, err)
	p := newPartner(t, "", "", nil)
	p.header = http.Header{
		"Authorization":       {"Bearer " + token},
		"X-Hub-Signature-256": {fmt.Sprintf("sha256=%x", hmac.New(sha256.New, []byte(secret)).Sum(nil))},
	}
	return p, `{"keys": [{"kty": "OKP", "crv": "Ed25519", "x": "` + base64.RawURLEncoding.EncodeToString(public) + `"}]}`
}

func TestTokensAndSignaturesGuardEveryRouteToTheirService(t *testing.T) {
	r := secureRig(t)
	shop, keys := newSigningPartner(t, "secret-of-shop")
	stranger, _ := newSigningPartner(t, "guess")
	silent := newPartner(t, "", "", nil)
	silent.header = http.Header{}
	r.writeFile("keys.json", keys)
	plain, plainURL := dispatching(t, "http")
	secure, secureURL := dispatching(t, "https")
	r.start(plain, secure, behind("jwt", jwtHandler("keys.json"), "http https"), behind("signature", signatureHandler("secret-of-shop"), "http https"))

	for _, base := range []string{fmt.Sprint("http://", r.address.Load()), fmt.Sprint("https://", r.https.Load()), plainURL, secureURL} {
		for service, served := range map[string]string{"jwt": "200 shop", "signature": "200"} {
			for route, want := range map[string]string{
				"POST /services/%s": served, "OPTIONS /services/%s": served, "HEAD /services/%s": served,
				"GET /services/%s?wsdl": "200", "GET /services/%s?xsd=none": "404",
				"POST /%s": served, "OPTIONS /%s": "200", "GET /%s": "405",
			} {
				method, path, _ := strings.Cut(fmt.Sprintf(route, service), " ")
				shop.wants(t, method, base+path, want)
				stranger.wants(t, method, base+path, "401")
				silent.wants(t, method, base+path, "401")
			}
		}
	}
}

func TestAReloadReadsKeySetsAgainAndNeedsNoIssuer(t *testing.T) {
	r := newRig(t)
	var published atomic.Value
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, published.Load().(string))
	}))
	defer issuer.Close()
	publish := func() *partner {
		p, keys := newSigningPartner(t, "")
		r.writeFile("keys.json", keys)
		published.Store(keys)
		return p
	}
	wantAnswer := func(p *partner, want string) {
		t.Helper()
		p.wants(t, "POST", fmt.Sprint("http://", r.address.Load(), "/file"), want)
		p.wants(t, "POST", fmt.Sprint("http://", r.address.Load(), "/url"), want)
	}
	artifacts := []string{behind("file", jwtHandler("keys.json"), ""), behind("url", jwtHandler(issuer.URL), "")}
	old := publish()
	r.start(artifacts...)
	wantAnswer(old, "200 shop")

	renewed := publish()
	check(t, r.reload(artifacts...))
	wantAnswer(old, "401")
	wantAnswer(renewed, "200 shop")

	issuer.Close()
	check(t, r.reload(artifacts...))
	wantAnswer(old, "401")
	wantAnswer(renewed, "200 shop")
}
