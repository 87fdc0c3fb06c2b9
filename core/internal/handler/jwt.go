package handler

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/esb/esb/core/internal/config"
)

const (
	maxTokenSize = 16 << 10
	// tokenLeeway allows for an issuer whose clock differs from esb's.
	tokenLeeway = 30 * time.Second
	// maxVerifiedTokens bounds what one handler remembers, to about 5 MB.
	maxVerifiedTokens = 10_000
)

var errCriticalExtension = errors.New("the token needs an extension (crit) that esb does not have")

// tokenFaults words the errors of verifying a token for the log. The library's own may quote the token.
var tokenFaults = []struct {
	err    error
	reason string
}{
	{errCriticalExtension, errCriticalExtension.Error()},
	{errAlgorithm, errAlgorithm.Error()},
	{errUnknownKey, errUnknownKey.Error()},
	{errKeyAlgorithm, errKeyAlgorithm.Error()},
	{errAmbiguousKey, errAmbiguousKey.Error()},
	{jwt.ErrTokenUnverifiable, errAlgorithm.Error()},
	{jwt.ErrTokenSignatureInvalid, "the token's signature is wrong"},
	{jwt.ErrTokenInvalidIssuer, "the token is from another issuer"},
	{jwt.ErrTokenInvalidAudience, "the token is for another audience"},
	{jwt.ErrTokenRequiredClaimMissing, "the token lacks one of the claims exp, iss and aud"},
	{jwt.ErrTokenExpired, "the token has expired"},
	{jwt.ErrTokenNotValidYet, "the token is not valid yet"},
}

// bearer lets in a caller who sends a JSON web token that an issuer has signed.
type bearer struct {
	keys   keySource
	parser *jwt.Parser
	scopes []string
	// verified spares a token's later requests the check of its signature. It has the tokens' digests,
	// so it holds no credential, and the time of a look-up is no step towards one.
	verified *lru.Cache[digest, grant]
}

// grant is what a verified token says.
type grant struct {
	caller string
	// lacking is a scope that the handler needs and the token has not, if there is one.
	lacking string
	// A grant holds until the token expires or the key set changes.
	until      time.Time
	keyVersion digest
}

func buildJWT(e *element) Handler {
	h := &bearer{keys: buildKeySource(e)}
	h.parser = jwt.NewParser(
		jwt.WithIssuer(e.needText("issuer", "what its tokens have as iss").Trimmed()),
		jwt.WithAudience(e.needText("audience", "what the tokens for this service have as aud").Trimmed()),
		jwt.WithExpirationRequired(),
		jwt.WithLeeway(tokenLeeway),
		jwt.WithStrictDecoding(),
	)
	scope, found := e.property("scope").Injected()
	h.scopes = scope.List()
	if found && scope.Set && len(h.scopes) == 0 {
		scope.Invalid("scope is empty; list the scopes that a token must have, or remove the property")
	}
	h.verified, _ = lru.New[digest, grant](maxVerifiedTokens) // only a size below 1 fails
	return h
}

// needText returns a property's injected value, and reports one that is missing or empty. An empty
// variable must not pass: an issuer or audience of "" would match every token.
func (e *element) needText(name, meaning string) config.Value {
	written, given := e.need(name, meaning)
	value, found := written.Injected()
	if given && found && value.Empty() {
		value.Invalid("%s is empty; write %s", name, meaning)
	}
	return value
}

func (h *bearer) credentialHeader() string { return "Authorization" }

func (h *bearer) Check(r *Request) *Refusal {
	token, err := bearerToken(r.Header)
	if err != nil {
		return refuseToken(err.Error())
	}
	keys, err := h.keys.current(r)
	if err != nil {
		return refuseWithoutKeys(err)
	}
	sum := sha256.Sum256([]byte(token))
	granted, known := h.verified.Get(sum)
	if !known || granted.keyVersion != keys.version || !time.Now().Before(granted.until) {
		var refusal *Refusal
		granted, refusal = h.verify(r, token, keys)
		if refusal != nil {
			return refusal
		}
		h.verified.Add(sum, granted)
	}
	if granted.lacking != "" {
		return &Refusal{Status: http.StatusForbidden, Reason: fmt.Sprintf("the token of %q lacks the scope %s", granted.caller, granted.lacking)}
	}
	delete(r.Header, "Authorization")
	r.Caller = granted.caller
	return nil
}

func bearerToken(header http.Header) (string, error) {
	value, err := soleHeader(header, "Authorization")
	if err != nil {
		return "", err
	}
	kind, token, _ := strings.Cut(value, " ")
	token = strings.TrimSpace(token)
	if !strings.EqualFold(kind, "Bearer") || token == "" {
		return "", errors.New("the header Authorization has no token")
	}
	if len(token) > maxTokenSize {
		return "", fmt.Errorf("the token is longer than %d bytes", maxTokenSize)
	}
	return token, nil
}

func (h *bearer) verify(r *Request, token string, keys *keySet) (grant, *Refusal) {
	// A map matches the claims' names exactly, where a struct would take "Sub" for "sub".
	claims := jwt.MapClaims{}
	var outage error
	_, err := h.parser.ParseWithClaims(token, claims, func(t *jwt.Token) (any, error) {
		found, err := keys.find(t)
		if !errors.Is(err, errUnknownKey) {
			return found, err
		}
		keys, outage = h.keys.latest(r)
		if outage != nil {
			return nil, outage
		}
		return keys.find(t)
	})
	if outage != nil {
		return grant{}, refuseWithoutKeys(outage)
	}
	if err != nil {
		return grant{}, refuseToken(tokenFault(err))
	}
	caller := callerOf(claims)
	err = checkName(caller)
	if err != nil {
		return grant{}, refuseToken(err.Error())
	}
	expiry, _ := claims.GetExpirationTime() // the parser has required it
	return grant{caller: caller, lacking: h.lackingScope(claims), until: expiry.Add(tokenLeeway), keyVersion: keys.version}, nil
}

func tokenFault(err error) string {
	for _, fault := range tokenFaults {
		if errors.Is(err, fault.err) {
			return fault.reason
		}
	}
	return "the token is malformed"
}

func callerOf(claims jwt.MapClaims) string {
	for _, claim := range []string{"sub", "client_id", "azp"} {
		name, _ := claims[claim].(string)
		if name != "" {
			return name
		}
	}
	return ""
}

func (h *bearer) lackingScope(claims jwt.MapClaims) string {
	granted := slices.Concat(scopesIn(claims["scope"]), scopesIn(claims["scp"]))
	for _, needed := range h.scopes {
		if !slices.Contains(granted, needed) {
			return needed
		}
	}
	return ""
}

// scopesIn reads a claim, which some issuers write as a text with spaces and some as a list.
func scopesIn(claim any) []string {
	var scopes []string
	switch claim := claim.(type) {
	case string:
		scopes = strings.Split(claim, " ")
	case []any:
		for _, item := range claim {
			scope, _ := item.(string)
			scopes = append(scopes, scope)
		}
	}
	return scopes
}

func refuseToken(reason string) *Refusal {
	return &Refusal{Status: http.StatusUnauthorized, Challenge: `Bearer realm="esb"`, Reason: reason}
}

// refuseWithoutKeys asks the caller to come back, since its token may well be good.
func refuseWithoutKeys(why error) *Refusal {
	return &Refusal{Status: http.StatusServiceUnavailable, RetryAfter: fetchInterval, Reason: "the key set cannot be had: " + why.Error()}
}
