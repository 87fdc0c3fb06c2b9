package endpoint

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/endpoint/oauth"
	"github.com/esb/esb/core/internal/flow"
)

// oauthClient is an <oauth>.
type oauthClient struct {
	tokenURL, clientID, clientSecret setting
	inPayload                        bool
	form, header                     map[string]setting
	timeout                          time.Duration
	// certificate names the endpoint's client certificate, to which an issuer may bind its tokens.
	certificate string

	// If no setting is an expression, fixed and source are set. Otherwise cache is.
	fixed  keyedGrant
	source *oauth.Source
	cache  *oauth.Cache
}

// keyedGrant is a grant, with a key that is the same only for grants that may share a token.
type keyedGrant struct {
	*oauth.Grant
	key config.Fingerprint
}

func (c *oauthClient) grantOf(values *settingReader) keyedGrant {
	grant := &oauth.Grant{
		TokenURL:     values.read(c.tokenURL),
		ClientID:     values.read(c.clientID),
		ClientSecret: values.read(c.clientSecret),
		InPayload:    c.inPayload,
		Form:         url.Values{},
		Header:       http.Header{},
	}
	for name, value := range c.form {
		grant.Form.Set(name, values.read(value))
	}
	for name, value := range c.header {
		grant.Header.Set(name, values.read(value))
	}
	return keyedGrant{Grant: grant, key: config.FingerprintOf(*grant, c.certificate)}
}

// resolve returns the grant for a message.
func (c *oauthClient) resolve(mc *flow.Context) (keyedGrant, error) {
	if c.source != nil {
		return c.fixed, nil
	}
	values := &settingReader{mc: mc}
	grant := c.grantOf(values)
	if values.err != nil {
		return keyedGrant{}, values.err
	}
	for name := range grant.Header {
		if !httpguts.ValidHeaderFieldValue(grant.Header.Get(name)) {
			return keyedGrant{}, fmt.Errorf("the token request's header %q has a line break or a control character", name)
		}
	}
	if c.tokenURL.isFixed() {
		return grant, nil
	}
	issuer, err := parseTokenURL(grant.TokenURL)
	if err == nil && !isAllowedDestination(mc.Env, issuer) {
		err = fmt.Errorf("<tokenUrl> gives the host %.200q, which --allow-destination does not name", issuer.Host)
	}
	return grant, err
}

func parseTokenURL(text string) (*url.URL, error) {
	u, err := parseURL(text)
	switch {
	case err != nil:
		return nil, errors.New("<tokenUrl> must be a URL that starts with https:// or http:// and a host")
	case u.User != nil:
		return nil, errors.New("<tokenUrl> has user:password@; put those in <clientId> and <clientSecret>")
	}
	return u, nil
}

// sendWithToken sends a request, and after a 401 sends it once more with a new token.
func (l *leaf) sendWithToken(ctx context.Context, mc *flow.Context, request *prepared, call flow.Call) (*flow.Reply, *flow.Fault) {
	client := l.proofs.oauth
	grant := request.credentials.grant
	source := client.source
	if source == nil {
		source = client.cache.Source(grant.key, grant.Grant)
	}
	ask := oauth.Request{
		Grant: grant.Grant, Transport: l.issuerTransport(mc.Env, grant.Grant, request.URL), Timeout: client.timeout, Logger: mc.Env.Logger,
		Paced: mc.Attempt() > 0,
	}

	token, err := source.Token(ctx, ask)
	if err != nil {
		return nil, client.noToken(request, err)
	}
	reply, fault := l.sendOnce(ctx, mc, request, call, "Bearer", token.Text)
	answer := answerOf(reply, fault)
	if answer == nil || answer.Status != http.StatusUnauthorized || !source.Reject(token) {
		return reply, fault
	}
	token, err = source.Token(ctx, ask)
	if err != nil {
		return nil, client.noToken(request, err)
	}
	return l.sendOnce(ctx, mc, request, call, "Bearer", token.Text)
}

// noToken returns a fault that has no reply, so the issuer's status is never taken for the backend's.
func (c *oauthClient) noToken(request *prepared, err error) *flow.Fault {
	failure, fromIssuer := errors.AsType[*oauth.Error](err)
	if !fromIssuer && errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no answer within %s", request.timeout)
	}
	fault := flow.Faultf(flow.CodeNoToken, "no access token from %s: %w", request.credentials.grant.Issuer(), err)
	// One tenant's wrong password must not suspend the endpoint, or open the breaker, for all.
	isOneTenants := c.source == nil && fromIssuer && failure.Refused
	fault.Unreachable = !isOneTenants
	if fromIssuer {
		fault.RetryAfter = failure.RetryAfter()
	}
	return fault
}

// isTenantsFault reports whether an issuer has refused credentials that were one message's own.
func isTenantsFault(f *flow.Fault) bool {
	return f != nil && f.Code == flow.CodeNoToken && !f.Unreachable
}
