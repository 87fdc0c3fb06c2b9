package handler_test

import (
	"crypto"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/handler"
	"github.com/esb/esb/core/internal/mediator"
	"github.com/esb/esb/core/internal/pool"
)

// chainRig runs handlers with no port or socket, so that a test can have a fake clock.
type chainRig struct {
	t     testing.TB
	pool  pool.Pool
	held  *pool.Holder
	chain *handler.Chain
	env   *flow.Env
	log   strings.Builder
}

func newChainRig(t testing.TB, transport http.RoundTripper, handlers string) *chainRig {
	r := &chainRig{t: t}
	r.env = &flow.Env{Transport: transport, Logger: slog.New(slog.NewTextHandler(&r.log, nil))}
	r.held = r.pool.NewHolder()
	t.Cleanup(func() { _ = r.held.Release() })
	r.reload(handlers)
	return r
}

func (r *chainRig) reload(handlers string) {
	var report config.Report
	root := report.Parse("esb.xml", []byte("<proxy><handlers>"+handlers+"</handlers></proxy>"))
	next := r.pool.NewHolder()
	r.chain = handler.Build(&mediator.Builder{Pool: next}, root)
	findings := report.Finish()
	if report.Failed() {
		r.t.Fatal(findings)
	}
	_ = r.held.Release()
	r.held = next
}

// chainVerdict is what the handlers made of a request. Its status is 200 if they let it in.
type chainVerdict struct {
	handler.Refusal
	caller   string
	bodyRead bool
}

// check takes headers as names and values in turn.
func (r *chainRig) check(body string, headers ...string) chainVerdict {
	v := chainVerdict{Refusal: handler.Refusal{Status: http.StatusOK}}
	request := r.request(nil, headers...)
	request.ReadBody = func() ([]byte, error) {
		v.bodyRead = true
		return []byte(body), nil
	}
	refusal := r.chain.Check(request)
	if refusal != nil {
		v.Refusal = *refusal
	}
	v.caller = request.Caller
	return v
}

func (r *chainRig) request(body []byte, headers ...string) *handler.Request {
	request := &handler.Request{Request: &http.Request{Header: http.Header{}}, Env: r.env}
	request.ReadBody = func() ([]byte, error) { return body, nil }
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Add(pair[0], pair[1])
	}
	return request
}

func (r *chainRig) checkToken(token string) chainVerdict {
	return r.check("", "Authorization", "Bearer "+token)
}

func (r *chainRig) wantToken(token string, status int, when string) {
	r.t.Helper()
	got := r.checkToken(token)
	if got.Status != status {
		r.t.Errorf("%s: got %+v, want %d", when, got, status)
	}
}

// benchmarkChain measures the handlers alone, on a request that they let in.
func benchmarkChain(b *testing.B, handlers string, body []byte, headers ...string) {
	rig := newChainRig(b, nil, handlers)
	request := rig.request(body, headers...)
	sent := request.Header.Clone()
	b.ReportAllocs()
	for b.Loop() {
		for name, values := range sent {
			request.Header[name] = values
		}
		refusal := rig.chain.Check(request)
		if refusal != nil {
			b.Fatal(refusal)
		}
	}
}

// tokenKey is a key of an issuer.
type tokenKey struct {
	id      string
	method  jwt.SigningMethod
	private crypto.Signer
}

func newTokenKey(id string) tokenKey {
	_, private, _ := ed25519.GenerateKey(nil)
	return tokenKey{id: id, method: jwt.SigningMethodEdDSA, private: private}
}

func (k tokenKey) jwk(t testing.TB) jwkset.JWKMarshal {
	key, err := jwkset.NewJWKFromKey(k.private.Public(), jwkset.JWKOptions{Metadata: jwkset.JWKMetadataOptions{KID: k.id}})
	if err != nil {
		t.Fatal(err)
	}
	return key.Marshal()
}

// token is a good token for a day, but for the claims that come as names and values in turn. A nil
// value leaves a claim out.
func (k tokenKey) token(t testing.TB, changes ...any) string {
	return signToken(t, k.unsigned(changes...), k.private)
}

func (k tokenKey) unsigned(changes ...any) *jwt.Token {
	claims := jwt.MapClaims{"iss": "https://issuer.example", "aud": "orders", "sub": "shop", "exp": time.Now().Add(24 * time.Hour).Unix()}
	for pair := range slices.Chunk(changes, 2) {
		name, _ := pair[0].(string)
		claims[name] = pair[1]
		if pair[1] == nil {
			delete(claims, name)
		}
	}
	token := jwt.NewWithClaims(k.method, claims)
	if k.id != "" {
		token.Header["kid"] = k.id
	}
	return token
}

func signToken(t testing.TB, token *jwt.Token, key any) string {
	signed, err := token.SignedString(key)
	if err != nil {
		t.Fatal(err)
	}
	return signed
}

func keySetJSON(keys ...jwkset.JWKMarshal) string {
	text, _ := json.Marshal(jwkset.JWKSMarshal{Keys: append([]jwkset.JWKMarshal{}, keys...)})
	return string(text)
}

func jwtXML(jwks string, more ...string) string {
	return handlerXML("jwt", append([]string{"jwks", jwks, "issuer", "https://issuer.example", "audience", "orders"}, more...)...)
}

// memoryIssuer is a transport that answers every request itself.
type memoryIssuer struct {
	mu      sync.Mutex
	status  int
	body    string
	delay   time.Duration
	fetches int
}

// answer sets what fetches get from now on. The status 0 is a refused connection.
func (i *memoryIssuer) answer(status int, body string, delay time.Duration) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.status = status
	i.body = body
	i.delay = delay
}

func (i *memoryIssuer) publish(keys ...jwkset.JWKMarshal) {
	i.answer(http.StatusOK, keySetJSON(keys...), 0)
}

func (i *memoryIssuer) fetchCount() int {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.fetches
}

func (i *memoryIssuer) RoundTrip(r *http.Request) (*http.Response, error) {
	i.mu.Lock()
	i.fetches++
	status, body, delay := i.status, i.body, i.delay
	i.mu.Unlock()
	select {
	case <-time.After(delay):
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
	if status == 0 {
		return nil, errors.New("connection refused")
	}
	w := httptest.NewRecorder()
	w.Header().Set("Location", "/elsewhere")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body)
	return w.Result(), nil
}
