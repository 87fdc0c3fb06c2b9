package handler_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/handler"
	"github.com/esb/esb/core/internal/mediator"
	"github.com/esb/esb/core/internal/pool"
)

// rsaTokenKey is made once, since that is slow.
var rsaTokenKey = sync.OnceValue(func() tokenKey {
	private, _ := rsa.GenerateKey(rand.Reader, 2048)
	return tokenKey{id: "rsa", method: jwt.SigningMethodRS256, private: private}
})

func curveTokenKey(curve elliptic.Curve, method jwt.SigningMethod) tokenKey {
	private, _ := ecdsa.GenerateKey(curve, rand.Reader)
	return tokenKey{id: method.Alg(), method: method, private: private}
}

func TestATokenNamesItsCallerAndIsNotStored(t *testing.T) {
	key := newTokenKey("a")
	bus := bustest.Start(t, guarded(jwtXML("$BACKEND/keys")))
	bus.Reply(http.StatusOK, "application/json", keySetJSON(key.jwk(t)))
	for name, token := range map[string]string{
		"shop":   key.token(t, "client_id", "client", "azp", "party"),
		"client": key.token(t, "sub", nil, "client_id", "client", "azp", "party"),
		"party":  key.token(t, "sub", "", "azp", "party", "aud", []string{"other", "orders"}),
		"":       key.token(t, "sub", nil, "Sub", "admin"),
	} {
		got := bus.Post("text/plain", "hello", "Authorization", "bearer  "+token)
		if got.Status != http.StatusAccepted {
			t.Fatalf("%q: %+v\n%s", name, got, bus.Log())
		}
		stored := bus.Stored("S")
		last := stored[len(stored)-1]
		if storedCaller(last) != name || strings.Contains(fmt.Sprint(last), token) {
			t.Errorf("the token of %q was stored as %+v", name, last)
		}
	}
	if len(bus.Received()) != 1 {
		t.Errorf("the issuer got %+v", bus.Received())
	}
}

func TestACallerIsToldWhenTheIssuerWillBeAskedAgain(t *testing.T) {
	bus := bustest.Start(t, guarded(jwtXML("$BACKEND/keys")))
	bus.Reply(http.StatusBadGateway, "text/plain", "away")
	got := bus.Post("text/plain", "hello", "Authorization", "Bearer "+newTokenKey("a").token(t))
	if got.Status != http.StatusServiceUnavailable || got.Header.Get("Retry-After") != "10" || len(bus.Stored("S")) > 0 {
		t.Errorf("%+v", got)
	}
}

func TestEveryKindOfPublicKeyVerifiesTokens(t *testing.T) {
	pss := rsaTokenKey()
	pss.id = "pss"
	pss.method = jwt.SigningMethodPS384
	keys := []tokenKey{
		rsaTokenKey(), pss, newTokenKey("ed"),
		curveTokenKey(elliptic.P256(), jwt.SigningMethodES256),
		curveTokenKey(elliptic.P384(), jwt.SigningMethodES384),
		curveTokenKey(elliptic.P521(), jwt.SigningMethodES512),
	}
	published := []jwkset.JWKMarshal{{KTY: "of-the-future"}}
	for _, key := range keys {
		published = append(published, key.jwk(t))
	}
	rig := newChainRig(t, nil, jwtXML(writeFile(t, "\ufeff"+keySetJSON(published...)+"\r\n")))
	for _, key := range keys {
		rig.wantToken(key.token(t), http.StatusOK, key.id)
		key.id = ""
		rig.wantToken(key.token(t), http.StatusOK, key.method.Alg()+" with no kid")
	}
}

func TestEveryBadTokenGetsTheSameAnswer(t *testing.T) {
	key := newTokenKey("a")
	strong := rsaTokenKey()
	forRS256 := strong.jwk(t)
	forRS256.ALG = jwkset.AlgRS256
	short, _ := rsa.GenerateKey(rand.Reader, 1024)
	weak := tokenKey{id: "weak", method: jwt.SigningMethodRS256, private: short}
	encrypting, wrapping := newTokenKey("enc"), newTokenKey("wrap")
	forEncryption, forWrapping := encrypting.jwk(t), wrapping.jwk(t)
	forEncryption.USE = jwkset.UseEnc
	forWrapping.KEYOPS = []jwkset.KEYOPS{jwkset.KeyOpsWrapKey}
	shared := jwkset.JWKMarshal{KTY: jwkset.KtyOct, KID: "shared", K: "c2hhcmVk"}
	jwks := writeFile(t, keySetJSON(key.jwk(t), forRS256, weak.jwk(t), forEncryption, forWrapping, shared))

	signAs := func(id string, method jwt.SigningMethod, with any) string {
		return signToken(t, tokenKey{id: id, method: method}.unsigned(), with)
	}
	publicBytes, _ := x509.MarshalPKIXPublicKey(strong.private.Public())
	critical := key.unsigned()
	critical.Header["crit"] = []string{"b64"}
	stranger := newTokenKey("")
	selfCertified := stranger.unsigned()
	selfCertified.Header["jwk"] = stranger.jwk(t)
	good := strings.Split(key.token(t), ".")
	asAdmin := strings.Split(key.token(t, "sub", "admin"), ".")

	xml := jwtXML(jwks)
	bus := bustest.Start(t, guarded(xml))
	rig := newChainRig(t, nil, xml)
	for i, c := range []struct{ token, reason string }{
		{signAs("a", jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType), "algorithm is not allowed"},
		{signAs("rsa", jwt.SigningMethodHS256, publicBytes), "algorithm is not allowed"},
		{signAs("shared", jwt.SigningMethodHS256, []byte("shared")), "algorithm is not allowed"},
		{signAs("rsa", jwt.SigningMethodPS256, strong.private), "not one that its key is for"},
		{signAs("a", jwt.SigningMethodRS256, strong.private), "not one that its key is for"},
		{weak.token(t), "not in the key set"},
		{encrypting.token(t), "not in the key set"},
		{wrapping.token(t), "not in the key set"},
		{newTokenKey("b").token(t), "not in the key set"},
		{newTokenKey("a").token(t), "signature is wrong"},
		{signToken(t, selfCertified, stranger.private), "signature is wrong"},
		{good[0] + "." + asAdmin[1] + "." + good[2], "signature is wrong"},
		{good[0] + "." + good[1] + ".", "signature is wrong"},
		{signToken(t, critical, key.private), "crit"},
		{key.token(t, "iss", "https://issuer.example/"), "another issuer"},
		{key.token(t, "aud", []string{"orders2"}), "another audience"},
		{key.token(t, "iss", nil), "lacks one of the claims"},
		{key.token(t, "aud", nil), "lacks one of the claims"},
		{key.token(t, "exp", nil), "lacks one of the claims"},
		{key.token(t, "exp", "never"), "malformed"},
		{key.token(t, "exp", time.Now().Add(-time.Hour).Unix()), "expired"},
		{key.token(t, "nbf", time.Now().Add(time.Hour).Unix()), "not valid yet"},
		{key.token(t, "sub", "shop\nbank"), "control character"},
		{key.token(t, "groups", strings.Repeat("x", 13_000)), "longer than 16384"},
		{"opaque", "malformed"},
		{"", "has no token"},
	} {
		verdict := rig.checkToken(c.token)
		if !strings.Contains(verdict.Reason, c.reason) || verdict.bodyRead {
			t.Errorf("case %d, %s: %+v", i, c.reason, verdict)
		}
		got := bus.Post("text/plain", "hello", "Authorization", "Bearer "+c.token)
		if got.Status != http.StatusUnauthorized || got.Body != "unauthorized\n" || got.Header.Get("WWW-Authenticate") != `Bearer realm="esb"` {
			t.Errorf("case %d, %s: %+v", i, c.reason, got)
		}
	}
	token := key.token(t)
	for _, headers := range [][]string{{}, {"Authorization", token}, {"Authorization", "Basic " + token}, {"Authorization", "Bearer " + token, "Authorization", "Bearer x"}} {
		if rig.check("", headers...).Status != http.StatusUnauthorized {
			t.Errorf("%q was not refused", headers)
		}
	}
	if len(bus.Stored("S")) > 0 || strings.Contains(bus.Log(), "eyJ") {
		t.Errorf("%d messages were stored, and the log is %s", len(bus.Stored("S")), bus.Log())
	}
}

func TestATokenNeedsEveryScope(t *testing.T) {
	key := newTokenKey("a")
	rig := newChainRig(t, nil, jwtXML(writeFile(t, keySetJSON(key.jwk(t))), "scope", "orders:read, orders:write"))
	for _, c := range []struct {
		claim  string
		value  any
		status int
	}{
		{"scope", "openid orders:write orders:read", http.StatusOK},
		{"scp", "orders:read orders:write", http.StatusOK},
		{"scp", []any{"orders:read", 1, "orders:write"}, http.StatusOK},
		{"scope", "orders:read", http.StatusForbidden},
		{"scope", "orders:read orders:writer", http.StatusForbidden},
		{"Scope", "orders:read orders:write", http.StatusForbidden},
		{"scope", nil, http.StatusForbidden},
	} {
		token := key.token(t, c.claim, c.value)
		rig.wantToken(token, c.status, fmt.Sprint(c))
		rig.wantToken(token, c.status, fmt.Sprint(c, " again"))
	}
}

func TestATokenHoldsFromItsStartToItsExpiryWithLeeway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key := newTokenKey("a")
		rig := newChainRig(t, nil, jwtXML(writeFile(t, keySetJSON(key.jwk(t)))))
		start := time.Now()
		token := key.token(t, "nbf", start.Unix()+100, "exp", start.Unix()+200)
		for _, c := range [][2]int{{69, http.StatusUnauthorized}, {70, http.StatusOK}, {229, http.StatusOK}, {230, http.StatusUnauthorized}} {
			time.Sleep(time.Duration(c[0])*time.Second - time.Since(start))
			rig.wantToken(token, c[1], fmt.Sprint("at second ", c[0]))
		}
	})
}

func TestAVerifiedTokenIsNotParsedAgain(t *testing.T) {
	key := newTokenKey("a")
	rig := newChainRig(t, nil, jwtXML(writeFile(t, keySetJSON(key.jwk(t)))))
	sent := []string{"Bearer " + key.token(t)}
	request := rig.request(nil)
	allocations := testing.AllocsPerRun(10, func() {
		request.Header["Authorization"] = sent
		refusal := rig.chain.Check(request)
		if refusal != nil {
			t.Fatal(refusal)
		}
	})
	if allocations > 5 {
		t.Errorf("a check made %v allocations", allocations)
	}
}

func TestATokenCannotHaveManyKeysTried(t *testing.T) {
	var published []jwkset.JWKMarshal
	var key tokenKey
	for i := range 5 {
		key = newTokenKey(fmt.Sprint(i))
		published = append(published, key.jwk(t))
	}
	rig := newChainRig(t, nil, jwtXML(writeFile(t, keySetJSON(published...))))
	rig.wantToken(key.token(t), http.StatusOK, "with its kid")
	key.id = ""
	rig.wantToken(key.token(t), http.StatusUnauthorized, "with no kid")
}

func TestAJWTHandlerThatCannotWorkStopsTheLoad(t *testing.T) {
	t.Setenv("EMPTY", "")
	public := newTokenKey("a").jwk(t)
	private := public
	private.D = "marker"
	const url = "https://issuer.example/keys"
	for _, c := range [][2]string{
		{handlerXML("jwt", "issuer", "i", "audience", "a"), `needs the property "jwks"`},
		{handlerXML("jwt", "jwks", url, "audience", "a"), `needs the property "issuer"`},
		{handlerXML("jwt", "jwks", url, "issuer", "i"), `needs the property "audience"`},
		{handlerXML("jwt", "jwks", url, "issuer", "$SYSTEM:EMPTY", "audience", "a"), "issuer is empty"},
		{jwtXML("$SYSTEM:EMPTY"), "jwks is empty"},
		{jwtXML(url, "scope", "$SYSTEM:EMPTY"), "scope is empty"},
		{jwtXML(url, "scopes", "read"), `no property "scopes"`},
		{jwtXML("http://issuer.example/keys"), "plain http"},
		{jwtXML("http://localhost.example/keys"), "plain http"},
		{jwtXML("https://user:marker@issuer.example/keys"), "a user or a password"},
		{jwtXML("ftp://issuer.example/keys"), "not a URL that can be fetched"},
		{jwtXML("https:///keys"), "not a URL that can be fetched"},
		{jwtXML("absent.json"), "there is no file absent.json"},
		{jwtXML(writeFile(t, "marker")), "not a key set"},
		{jwtXML(writeFile(t, `{"jwks_uri": "`+url+`"}`)), "discovery document"},
		{jwtXML(writeFile(t, keySetJSON())), "no key that can verify"},
		{jwtXML(writeFile(t, keySetJSON(private))), "key 1 is not used, since it is a private or shared key"},
		{jwtXML(writeFile(t, keySetJSON(make([]jwkset.JWKMarshal, 101)...))), "more than 100 keys"},
	} {
		got := loadErrors(guarded(c[0]))
		if !strings.Contains(got, c[1]) || strings.Contains(got, "marker") {
			t.Errorf("want %q, got %q", c[1], got)
		}
	}
	for _, jwks := range []string{url, "http://localhost:8080/keys", "HTTP://127.0.0.1/keys", "http://[::1]:8080/keys"} {
		got := loadErrors(guarded(jwtXML(jwks)))
		if got != "" {
			t.Errorf("%s: %s", jwks, got)
		}
	}
}

func TestKeySetsAndSigningSecretsMayBeAbsentAwayFromTheServer(t *testing.T) {
	const unset = "$SYSTEM:ESB_TEST_UNSET"
	for _, handlers := range []string{
		jwtXML("absent.json"),
		handlerXML("jwt", "jwks", unset, "issuer", unset, "audience", unset, "scope", unset),
		handlerXML("signature", "scheme", "standard-webhooks", "secret", unset, "previous.secret", unset),
	} {
		var report config.Report
		report.ExcuseUnset()
		root := report.Parse("esb.xml", []byte("<proxy><handlers>"+handlers+"</handlers></proxy>"))
		handler.Build(&mediator.Builder{Pool: new(pool.Pool).NewHolder()}, root)
		findings := report.Finish()
		if len(findings) > 0 {
			t.Error(findings)
		}
	}
}

func FuzzBearerHeader(f *testing.F) {
	rig := newChainRig(f, nil, jwtXML(writeFile(f, keySetJSON(newTokenKey("a").jwk(f)))))
	f.Add("Bearer " + newTokenKey("a").token(f))
	f.Add("bearer eyJhbGciOiJFZERTQSIsImtpZCI6MX0.bnVsbA.")
	f.Fuzz(func(t *testing.T, header string) {
		got := rig.check("", "Authorization", header)
		if got.Status != http.StatusUnauthorized {
			t.Errorf("%+v", got)
		}
	})
}

func BenchmarkVerifiedToken(b *testing.B) {
	key := rsaTokenKey()
	benchmarkChain(b, jwtXML(writeFile(b, keySetJSON(key.jwk(b)))), nil, "Authorization", "Bearer "+key.token(b))
}

func BenchmarkNewToken(b *testing.B) {
	key := rsaTokenKey()
	rig := newChainRig(b, nil, jwtXML(writeFile(b, keySetJSON(key.jwk(b)))))
	// The claims are checked last, so this token costs all that a good one does, and is not remembered.
	token := key.token(b, "aud", "other")
	b.ReportAllocs()
	for b.Loop() {
		rig.wantToken(token, http.StatusUnauthorized, "another audience")
	}
}
