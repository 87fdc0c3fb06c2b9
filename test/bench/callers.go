package main

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/esb/esb/test/internal/harness"
)

// These subjects are durable delivery behind a handler.

const (
	apiKey        = "bench-4f1c9a7e52d8b3606e1f7a9c"
	webhookSecret = "whsec_YmVuY2gtd2ViaG9vay1zZWNyZXQtMDEyMzQ1Njc4OQ=="
	issuer        = "https://issuer.example"
	audience      = "bench"
	keyID         = "bench"
	manyCallers   = 1000
)

// credentials returns the header lines that let messages in, which take them in turn. They are all
// made before the clock starts, since the load generator shares the processors with esb.
type credentials func(messages payloads, count int) ([]string, error)

// behind returns durable delivery behind a handler. Its properties come as names and values in turn.
func behind(class string, given credentials, properties ...string) subject {
	handler := fmt.Sprintf(`<handlers><handler class=%q>`, class)
	for i := 0; i < len(properties); i += 2 {
		handler += fmt.Sprintf(`<property name=%q value=%q/>`, properties[i], properties[i+1])
	}
	s := esb(strings.Replace(durable(16), "</proxy>", handler+"</handler></handlers></proxy>", 1))
	s.credentials = given
	return s.called(class)
}

// withFile writes a file beside the subject's configuration.
func (s subject) withFile(name string, content func() ([]byte, error)) subject {
	start := s.start
	s.start = func(l launch) (*harness.Process, error) {
		data, err := content()
		if err != nil {
			return nil, err
		}
		err = os.WriteFile(filepath.Join(l.dir, name), data, 0o600)
		if err != nil {
			return nil, err
		}
		return start(l)
	}
	return s
}

func withAPIKey() subject {
	header := func(payloads, int) ([]string, error) { return []string{"X-Api-Key: " + apiKey + "\r\n"}, nil }
	keys := func() ([]byte, error) { return []byte("shop=" + apiKey + "\n"), nil }
	return behind("api-key", header, "keys", "keys.txt").withFile("keys.txt", keys)
}

func withSignature() subject {
	return behind("signature", signAll, "scheme", "standard-webhooks", "secret", webhookSecret)
}

// signAll signs each message. The signatures go stale after 5 minutes, so a run must be shorter.
func signAll(messages payloads, count int) ([]string, error) {
	webhook, err := standardwebhooks.NewWebhook(webhookSecret)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	headers := make([]string, count)
	var body []byte
	for n := range headers {
		id := "msg_" + strconv.Itoa(n)
		body = messages.append(body[:0], n)
		signature, err := webhook.Sign(id, now, body)
		if err != nil {
			return nil, err
		}
		headers[n] = fmt.Sprintf("Webhook-Id: %s\r\nWebhook-Timestamp: %d\r\nWebhook-Signature: %s\r\n", id, now.Unix(), signature)
	}
	return headers, nil
}

var issuerKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, 2048) })

// withTokens has so many callers take turns, each with a token of its own.
func withTokens(callers int) subject {
	tokens := func(_ payloads, count int) ([]string, error) { return issueTokens(min(callers, count)) }
	return behind("jwt", tokens, "jwks", "jwks.json", "issuer", issuer, "audience", audience).withFile("jwks.json", keySet)
}

func keySet() ([]byte, error) {
	key, err := issuerKey()
	if err != nil {
		return nil, err
	}
	encode := base64.RawURLEncoding.EncodeToString
	public := map[string]string{
		"kty": "RSA", "alg": "RS256", "use": "sig", "kid": keyID,
		"n": encode(key.N.Bytes()), "e": encode(big.NewInt(int64(key.E)).Bytes()),
	}
	return json.Marshal(map[string]any{"keys": []any{public}})
}

func issueTokens(callers int) ([]string, error) {
	key, err := issuerKey()
	if err != nil {
		return nil, err
	}
	headers := make([]string, callers)
	for n := range headers {
		token := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
			Issuer:    issuer,
			Audience:  jwt.ClaimStrings{audience},
			Subject:   "caller-" + strconv.Itoa(n),
			ExpiresAt: jwt.NewNumericDate(time.Now().Add(24 * time.Hour)),
		})
		token.Header["kid"] = keyID
		signed, err := token.SignedString(key)
		if err != nil {
			return nil, err
		}
		headers[n] = "Authorization: Bearer " + signed + "\r\n"
	}
	return headers, nil
}
