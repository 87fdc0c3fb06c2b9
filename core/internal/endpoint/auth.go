package endpoint

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/internal/credential"
)

// This file adds an endpoint's credentials to its requests. They never touch the message, so they
// are not stored, and each attempt gets those of the configuration that is running then.

// proofs is an endpoint's <authentication> and <sign>. At most one of basic and oauth is set.
type proofs struct {
	basic *basicAuth
	oauth *oauthClient
	sign  *signer
	// home is the scheme and host that the endpoint's address spells out, or nil if a message fills
	// them in. anyHost is set instead for a WSDL that is part of the configuration.
	home    *url.URL
	anyHost bool
}

// credentials are the values of an endpoint's proofs for one message. Equal ones may share a batch.
type credentials struct {
	username, password string
	grant              keyedGrant
	signingSecret      string
	webhook            *standardwebhooks.Webhook
}

func (c *credentials) equal(other *credentials) bool {
	if c == nil || other == nil {
		return c == other
	}
	return c.username == other.username && c.password == other.password && c.grant.key == other.grant.key && c.signingSecret == other.signingSecret
}

// buildProofs returns nil for an <address> or the like that has neither <authentication> nor <sign>.
func (b Builder) buildProofs(e *config.Element) *proofs {
	authentication := e.Child("authentication")
	sign := e.Child("sign")
	if authentication == nil && sign == nil {
		return nil
	}
	p := &proofs{}
	if authentication != nil {
		p.buildAuthentication(b, authentication, e)
	}
	if sign != nil {
		p.sign = buildSigner(sign)
	}
	p.readAddress(e)
	if p.authenticates() && p.home == nil && !p.anyHost {
		b.Names.NeedDestination(authentication.Pos, "a message fills in the host that these credentials go to")
	}
	return p
}

func (p *proofs) buildAuthentication(b Builder, e, endpoint *config.Element) {
	basic := e.Child("basicAuth")
	oauth := e.Child("oauth")
	if basic != nil {
		p.basic = buildBasicAuth(basic)
	}
	if oauth != nil {
		p.oauth = b.buildOAuth(oauth, endpoint)
	}
	if (basic == nil) == (oauth == nil) {
		e.Invalid("<authentication> needs either a <basicAuth> or an <oauth>")
	}
}

func (p *proofs) authenticates() bool { return p.basic != nil || p.oauth != nil }

var errTwoLogins = errors.New("the address has user:password@, and the endpoint has <authentication>; remove one")

// readAddress finds the host that the credentials are meant for, and reports an address that cannot take them.
func (p *proofs) readAddress(e *config.Element) {
	attribute := "uri"
	switch e.Name {
	case "default":
		return
	case "http":
		attribute = "uri-template"
	}
	uri, found := e.Attr(attribute).Injected()
	text := uri.Trimmed()
	switch {
	case !found:
	case e.Name == "wsdl" && !uri.IsHTTP():
		p.anyHost = true
	case queueAddress.MatchString(text) && !uri.IsHTTP():
		uri.Invalid("<authentication> and <sign> are for HTTP; remove them, and put a broker's user and password in its address")
	case e.Name != "wsdl" && p.authenticates() && hasUser(text):
		uri.Invalid("%v", errTwoLogins)
	default:
		written, _, hasVariable := strings.Cut(text, "{")
		written = strings.TrimSuffix(written, "$")
		origin := originPart.FindString(written)
		endsInHost := hasVariable && origin != "" && origin == written && !endsHost(origin)
		if !endsInHost {
			p.home, _ = parseURL(origin) // nil if the host is not written out
		}
	}
}

// originPart matches the scheme and the authority of an address.
var originPart = regexp.MustCompile(`^[^/]*//[^/?#]*`)

func hasUser(address string) bool { return strings.Contains(originPart.FindString(address), "@") }

// resolve returns a message's credentials, and removes the headers that they will replace.
func (p *proofs) resolve(mc *flow.Context, target *url.URL, header http.Header) (*credentials, error) {
	c := &credentials{}
	if p.authenticates() {
		err := p.checkDestination(mc.Env, target)
		if err != nil {
			return nil, err
		}
		header.Del("Authorization")
	}
	var err error
	if p.basic != nil {
		c.username, c.password, err = p.basic.resolve(mc)
	}
	if p.oauth != nil {
		c.grant, err = p.oauth.resolve(mc)
	}
	if p.sign != nil && err == nil {
		removeWebhookHeaders(header)
		c.signingSecret, c.webhook, err = p.sign.resolve(mc)
	}
	return c, err
}

// checkDestination keeps a password or a token from a host that a message has chosen. Any property
// may hold a caller's text, so this is stricter than the rule for a To address.
func (p *proofs) checkDestination(env *flow.Env, target *url.URL) error {
	isHome := p.home != nil && p.home.Scheme == target.Scheme && strings.EqualFold(p.home.Host, target.Host)
	switch {
	case target.User != nil:
		return errTwoLogins
	case isHome || p.anyHost || isAllowedDestination(env, target):
		return nil
	}
	return fmt.Errorf("its credentials do not go to the host %.200q, which neither its address nor --allow-destination names", target.Host)
}

// sendWithProofs is roundTrip for a request that may have credentials. One time-out covers the wait
// for a token, the request, and its repeat after a 401.
func (l *leaf) sendWithProofs(ctx context.Context, mc *flow.Context, request *prepared, call flow.Call) (*flow.Reply, *flow.Fault) {
	if l.proofs == nil {
		return l.roundTrip(ctx, mc, request.Request, request.timeout, call)
	}
	err := mc.Memory().Refusal()
	if err != nil {
		// The credentials may have been made without something that there was no memory to read.
		return nil, flow.AsFault(err)
	}
	ctx, cancel := context.WithTimeout(ctx, request.timeout)
	defer cancel()
	switch c := request.credentials; {
	case l.proofs.oauth != nil:
		return l.sendWithToken(ctx, mc, request, call)
	case l.proofs.basic != nil:
		return l.sendOnce(ctx, mc, request, call, "Basic", basicForm(c.username, c.password))
	}
	return l.sendOnce(ctx, mc, request, call, "", "")
}

// sendOnce sends a copy of the request, signed now, and with an Authorization header if scheme is set.
func (l *leaf) sendOnce(ctx context.Context, mc *flow.Context, request *prepared, call flow.Call, scheme, token string) (*flow.Reply, *flow.Fault) {
	out, err := rewound(request.Clone(ctx))
	if err != nil {
		return nil, flow.AsFault(err)
	}
	if scheme != "" {
		out.Header.Set("Authorization", scheme+" "+token)
	}
	var signature string
	if webhook := request.credentials.webhook; webhook != nil {
		signature, err = sign(mc, webhook, out.Header, webhookID(out.Header, call), request.body)
		if err != nil {
			return nil, flow.AsFault(err)
		}
	}
	reply, fault := l.roundTrip(ctx, mc, out, request.timeout, call)
	if answer := answerOf(reply, fault); answer != nil {
		hideEchoes(answer, token, signature)
		if !flow.IsSuccess(answer.Status) {
			// A password may be an ordinary word, which must stay as it is in a backend's data.
			hideEchoes(answer, request.credentials.plainSecret())
		}
	}
	return reply, fault
}

// plainSecret is the secret half of Basic credentials, or "".
func (c *credentials) plainSecret() string {
	if c.password == "" {
		return c.username
	}
	return c.password
}

// answerOf returns what the backend answered, whether or not that was a fault, or nil.
func answerOf(reply *flow.Reply, fault *flow.Fault) *flow.Reply {
	if fault != nil {
		return fault.Reply
	}
	return reply
}

// basicAuth is a <basicAuth>.
type basicAuth struct{ username, password setting }

var errColonInUsername = errors.New("<username> has a colon, which Basic authentication cannot carry")

func buildBasicAuth(e *config.Element) *basicAuth {
	username := e.ChildText("username")
	password := e.ChildText("password")
	a := &basicAuth{}
	if password.Set && password.Empty() {
		// Some services take an API key as the user's name, with no password.
		a.username = readSecret(username, e)
	} else {
		a.username = readSetting(username, e)
		a.password = readSecret(password, e)
	}
	if strings.Contains(a.username.text, ":") {
		username.Invalid("%v", errColonInUsername)
	}
	if a.username.isFixed() && a.password.isFixed() {
		credential.Remember(basicForm(a.username.text, a.password.text))
	}
	return a
}

func (a *basicAuth) resolve(mc *flow.Context) (username, password string, err error) {
	values := settingReader{mc: mc}
	username = values.read(a.username)
	password = values.read(a.password)
	if strings.Contains(username, ":") {
		return "", "", errColonInUsername
	}
	return username, password, values.err
}

// basicForm is what follows "Basic " in an Authorization header.
func basicForm(username, password string) string {
	return base64.StdEncoding.EncodeToString([]byte(username + ":" + password))
}
