// Package oauth gets access tokens from their issuers, and shares each among all who send with the
// same credentials. Start at [Source]. Nothing here is written to disk, and no error holds a secret.
package oauth

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/internal/refusal"
	"github.com/esb/esb/sdk"
)

// maxAnswer bounds an issuer's answer, and so a token.
const maxAnswer = 64 << 10

// RefreshParameter is the parameter of [Grant.Form] that an issuer may replace.
const RefreshParameter = "refresh_token"

// Grant is all that an issuer is told.
type Grant struct {
	TokenURL               string
	ClientID, ClientSecret string
	// InPayload puts the client's ID and secret in the form, and not in an Authorization header.
	InPayload bool
	// Form has the other parameters. Without a grant_type, that is client_credentials.
	Form   url.Values
	Header http.Header
}

// Issuer is the host that tokens come from. The rest of its URL may be secret.
func (g *Grant) Issuer() string {
	u, err := url.Parse(g.TokenURL)
	if err != nil {
		return "its issuer"
	}
	return u.Host
}

// Request is a grant, and the way to its issuer.
type Request struct {
	*Grant
	Transport http.RoundTripper
	Timeout   time.Duration
	// Logger is told of a failure that no sender hears of.
	Logger *slog.Logger
	// Paced says that the sender has its own waits between tries, and perhaps few tries. It is not
	// told of an earlier failure, unless the issuer has asked to be left alone.
	Paced bool
}

// Error is why there is no token.
type Error struct {
	// Refused says that the issuer is working, and has turned down the grant.
	Refused bool

	text  string
	cause error
	// retryAt is the end of the issuer's Retry-After.
	retryAt time.Time
}

// RetryAfter is what is left of the wait that the issuer asked for, or 0.
func (e *Error) RetryAfter() time.Duration { return max(time.Until(e.retryAt), 0) }

func (e *Error) Error() string { return e.text }

// Unwrap returns the transport's error, if any. Its text is not masked.
func (e *Error) Unwrap() error { return e.cause }

// errorCodes are those of RFC 6749 and RFC 8707. Nothing else of a refusal is shown, since an issuer
// may quote a secret in any encoding.
var errorCodes = []string{
	"access_denied", "invalid_client", "invalid_grant", "invalid_request", "invalid_scope", "invalid_target",
	"server_error", "temporarily_unavailable", "unauthorized_client", "unsupported_grant_type",
}

// ask makes one token request. refreshToken, if set, replaces that of the grant.
func (r Request) ask(ctx context.Context, refreshToken string) (*oauth2.Token, *Error) {
	// This is the library's only grant that takes further parameters, and it lets them set grant_type.
	config := clientcredentials.Config{
		ClientID: r.ClientID, ClientSecret: r.ClientSecret, TokenURL: r.TokenURL,
		EndpointParams: maps.Clone(r.Form), AuthStyle: oauth2.AuthStyleInHeader,
	}
	if r.InPayload {
		config.AuthStyle = oauth2.AuthStyleInParams
	}
	if refreshToken != "" {
		config.EndpointParams.Set(RefreshParameter, refreshToken)
	}
	client := &http.Client{Transport: issuerTransport{r}}
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if err != nil {
		return nil, r.explain(ctx, err)
	}
	if !httpguts.ValidHeaderFieldValue(token.AccessToken) {
		return nil, &Error{text: "its access_token cannot be sent in a header"}
	}
	return token, nil
}

func (r Request) explain(ctx context.Context, err error) *Error {
	answer, answered := errors.AsType[*oauth2.RetrieveError](err)
	if answered {
		return explainAnswer(answer)
	}
	failed, unanswered := errors.AsType[*url.Error](err)
	switch {
	case ctx.Err() != nil:
		return r.timedOut()
	case unanswered:
		// The URL is left out, since its query may be secret.
		return &Error{text: r.mask(failed.Err.Error()), cause: failed.Err}
	}
	return &Error{text: "its answer is no JSON object with an access_token, and whole seconds in any expires_in"}
}

func (r Request) timedOut() *Error {
	return &Error{text: fmt.Sprintf("no answer within %s", r.Timeout)}
}

func explainAnswer(answer *oauth2.RetrieveError) *Error {
	status := answer.Response.StatusCode
	isDown := status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
	e := &Error{
		Refused: !isDown,
		text:    fmt.Sprintf("it answered %d %s", status, http.StatusText(status)),
		retryAt: time.Now().Add(min(refusal.RetryAfter(sdk.Headers(answer.Response.Header)), maxRetryAfter)),
	}
	switch {
	case slices.Contains(errorCodes, answer.ErrorCode):
		e.text += " (" + answer.ErrorCode + ")"
	case status/100 == 2:
		e.text += " with an error"
	case status/100 == 3:
		e.text += ", and esb follows no redirect; put the new address in <tokenUrl>"
	}
	return e
}

// mask hides the grant's secrets in a transport's error, which may quote a malformed answer.
func (g *Grant) mask(text string) string {
	var known credential.Known
	known.Add("secret", g.ClientSecret)
	for _, values := range []map[string][]string{g.Form, g.Header} {
		for name := range values {
			known.Add(name, values[name][0])
		}
	}
	return known.Mask(text)
}

// issuerTransport adds a grant's headers to the library's request, and bounds the answer.
type issuerTransport struct{ request Request }

func (t issuerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	grant := t.request.Grant
	r = r.Clone(r.Context())
	r.Header.Set("Accept", "application/json")
	// The library percent-encodes the two, which WSO2 does not, and which many issuers do not undo.
	if !grant.InPayload && !strings.Contains(grant.ClientID, ":") {
		r.SetBasicAuth(grant.ClientID, grant.ClientSecret)
	}
	maps.Copy(r.Header, grant.Header)

	response, err := t.request.Transport.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer+1))
	if err != nil {
		return nil, err
	}
	if len(body) > maxAnswer && response.StatusCode/100 == 2 {
		return nil, fmt.Errorf("its answer is over %d KiB", maxAnswer>>10)
	}
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF")))
	if bytes.HasPrefix(body, []byte("{")) {
		// The library would read JSON that is labelled text/plain as a form.
		response.Header.Set("Content-Type", "application/json")
	}
	// Without this header no client follows a redirect, which would take the secrets elsewhere.
	response.Header.Del("Location")
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}
