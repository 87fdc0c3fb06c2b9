package core_test

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"path/filepath"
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

func TestAReloadIsRefusedOnlyForANewKeySetURLThatIsWrong(t *testing.T) {
	r := newRig(t)
	shop, keys := newSigningPartner(t, "")
	var moved atomic.Bool
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, found := map[string]string{"/keys": keys, "/page": "<html>", "/empty": `{"keys": []}`}[r.URL.Path]
		switch {
		case r.URL.Path == "/down":
			w.WriteHeader(http.StatusBadGateway)
		case r.URL.Path == "/busy":
			w.WriteHeader(http.StatusTooManyRequests)
		case !found || moved.Load():
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, body)
	}))
	defer issuer.Close()
	reload := func(path string) error { return r.reload(behind("P", jwtHandler(issuer.URL+path), "")) }
	r.start(intake, volatile)
	url := fmt.Sprint("http://", r.address.Load(), "/P")
	check(t, reload("/keys"))
	shop.wants(t, "POST", url, "200 shop")

	wantError(t, reload("/typo?code=hush"), "/typo: the issuer answered 404")
	wantError(t, reload("/page"), "it is not a key set")
	wantError(t, reload("/empty"), "it has no key")
	moved.Store(true)
	check(t, reload("/keys"))
	shop.wants(t, "POST", url, "200 shop")

	for _, path := range []string{"/down", "/busy"} {
		check(t, reload(path))
		shop.wants(t, "POST", url, "503")
	}
}

func TestAStartTellsOfAKeySetThatCannotBeHadAndDeliversAllTheSame(t *testing.T) {
	r := newRig(t)
	shop, _ := newSigningPartner(t, "")
	erp := openBackend(t)
	answer := make(chan struct{})
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-answer:
		case <-r.Context().Done():
		}
		w.WriteHeader(http.StatusNotFound)
	}))
	defer issuer.Close()
	r.start(durable, intake)
	r.wantAnswer("Orders", "A", "202")
	r.stop()

	var told atomic.Bool
	r.settings.Logger = slog.New(slog.NewMultiHandler(r.settings.Logger.Handler(), slog.NewTextHandler(io.Discard, &slog.HandlerOptions{
		Level: slog.LevelError,
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.MessageKey && strings.HasPrefix(a.Value.String(), "a key set cannot be fetched") {
				told.Store(true)
			}
			return a
		},
	})))
	r.start(durable, forwarder(erp), behind("P", jwtHandler(issuer.URL), ""))
	erp.gets(t, "A")
	close(answer)
	eventually(t, "an error in the log before any caller has come", told.Load)
	shop.wants(t, "POST", fmt.Sprint("http://", r.address.Load(), "/P"), "503")
}

func TestAKeySetIsFetchedThroughTheProxy(t *testing.T) {
	r := newRig(t)
	shop, keys := newSigningPartner(t, "")
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Via") == "" {
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = io.WriteString(w, keys)
	}))
	defer issuer.Close()
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.Header.Set("Via", "1.1 proxy") }})
	defer proxy.Close()
	r.settings.Proxy = proxy.URL
	r.start(behind("P", jwtHandler(issuer.URL), ""))
	url := fmt.Sprint("http://", r.address.Load(), "/P")
	shop.wants(t, "POST", url, "200 shop")
	check(t, r.reload(behind("P", jwtHandler(issuer.URL+"/other"), "")))
	shop.wants(t, "POST", url, "200 shop")
}

func TestAHandlerTakesASecretAsAnExpression(t *testing.T) {
	r := newRig(t)
	shop, _ := newSigningPartner(t, "secret-of-shop")
	r.settings.Secrets.Dir = filepath.Dir(r.writeFile("secrets/hook", "secret-of-shop\n"))
	r.start(behind("P", strings.Replace(signatureHandler("X"), `value="X"`, `expression="wso2:vault-lookup('hook')"`, 1), ""))
	shop.wants(t, "POST", fmt.Sprint("http://", r.address.Load(), "/P"), "200")
}
