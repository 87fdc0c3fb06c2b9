package endpoint

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/endpoint/oauth"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/pool"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/sdk"
)

// This file reads an <oauth>. oauth.go uses it.

var grantElements = []string{"clientCredentials", "passwordCredentials", "authorizationCode"}

// WSO2 has three time-outs for the steps of a token request. esb has one, which is their sum.
var tokenTimeouts = []string{"connectionRequestTimeout", "connectionTimeout", "socketTimeout"}

const defaultTokenTimeout = 10 * time.Second

// buildOAuth builds the <oauth> of an <address> or the like.
func (b Builder) buildOAuth(e, endpoint *config.Element) *oauthClient {
	var grants []*config.Element
	for _, name := range grantElements {
		grants = append(grants, e.Children(name)...)
	}
	if len(grants) != 1 {
		e.Invalid("<oauth> needs exactly one of <clientCredentials>, <passwordCredentials> and <authorizationCode>")
		for _, grant := range grants {
			grant.Skip()
		}
		return nil
	}
	c := readGrant(grants[0])
	if !c.tokenURL.isFixed() {
		b.Names.NeedDestination(grants[0].Pos, "a message fills in <tokenUrl>")
	}
	if tls := endpoint.Child("tls"); tls != nil {
		c.certificate = tls.Attr("cert").Trimmed()
	}
	err := c.findTokens(b.Pool)
	if err != nil {
		e.Invalid("%v", err)
	}
	return c
}

func readGrant(e *config.Element) *oauthClient {
	tokenURL := e.ChildText("tokenUrl")
	mode, _ := e.ChildText("authMode").Injected()
	c := &oauthClient{
		tokenURL:     readSetting(tokenURL, e),
		clientID:     readSetting(e.ChildText("clientId"), e),
		clientSecret: readSecret(e.ChildText("clientSecret"), e),
		inPayload:    mode.OneOf("header", "header", "payload") == "payload",
		form:         map[string]setting{},
		header:       map[string]setting{},
	}
	if c.tokenURL.text != "" {
		_, err := parseTokenURL(c.tokenURL.text)
		if err != nil {
			tokenURL.Invalid("%v", err)
		}
	}
	switch e.Name {
	case "passwordCredentials":
		c.form["grant_type"] = setting{text: "password"}
		c.form["username"] = readSetting(e.ChildText("username"), e)
		c.form["password"] = readSecret(e.ChildText("password"), e)
	case "authorizationCode":
		// As in WSO2, a person has redeemed the code already.
		c.form["grant_type"] = setting{text: "refresh_token"}
		c.form[oauth.RefreshParameter] = readSecret(e.ChildText("refreshToken"), e)
	}
	c.readParameters(e.Child("requestParameters"))
	c.readHeaders(e.Child("customHeaders"))
	c.readConnection(e)
	return c
}

func (c *oauthClient) readParameters(list *config.Element) {
	if list == nil {
		return
	}
	for _, e := range list.Children("parameter") {
		name := e.Need("name").Trimmed()
		_, taken := c.form[name]
		if taken || c.inPayload && (name == "client_id" || name == "client_secret") {
			e.Invalid("the token request has the parameter %q already; remove this one", name)
		}
		c.form[name] = readNamed(name, e)
	}
}

func (c *oauthClient) readHeaders(list *config.Element) {
	if list == nil {
		return
	}
	for _, e := range list.Children("header") {
		name := http.CanonicalHeaderKey(e.Need("name").Trimmed())
		value := readNamed(name, e)
		_, taken := c.header[name]
		switch {
		case name == "":
		case taken:
			e.Invalid("the token request has the header %q already; remove this one", name)
		case !httpguts.ValidHeaderFieldName(name) || !message.IsEndToEnd(name):
			e.Invalid("%q is no header that a token request can be given; remove it", name)
		case !httpguts.ValidHeaderFieldValue(value.text):
			e.Invalid("the header %q has a line break or a control character; remove that", name)
		}
		c.header[name] = value
	}
}

// readNamed reads a <parameter> or a <header>, whose name says whether it is a secret.
func readNamed(name string, e *config.Element) setting {
	written := e.Text()
	written.Name = strconv.Quote(name)
	if credential.IsName(name) {
		return readSecret(written, e)
	}
	return readSetting(written, e)
}

func (c *oauthClient) readConnection(e *config.Element) {
	for _, name := range tokenTimeouts {
		written, _ := e.ChildText(name).Injected()
		c.timeout += cmp.Or(written.Duration(0), defaultTokenTimeout)
	}
	if global := e.ChildText("useGlobalConnectionTimeoutConfigs"); global.Bool(false) {
		global.Report(sdk.Ignored, "%s has no effect: esb has no global time-outs for token requests; write <socketTimeout> here", global.Name)
	}
	if global := e.ChildText("useGlobalProxyConfigs"); !global.Bool(true) {
		global.Report(sdk.Ignored, "%s has no effect: a token request goes through --proxy, as its endpoint's requests do", global.Name)
	}
	if proxy := e.Child("proxyConfigs"); proxy != nil && proxy.HasChildren() {
		proxy.Refuse("start esb with --proxy")
	}
}

// findTokens gets what holds the client's tokens from the pool. It asks by the credentials' values,
// so that equal ones share a token, in any endpoint and across reloads.
func (c *oauthClient) findTokens(holder *pool.Holder) (err error) {
	settings := []setting{c.tokenURL, c.clientID, c.clientSecret}
	settings = slices.AppendSeq(settings, maps.Values(c.form))
	settings = slices.AppendSeq(settings, maps.Values(c.header))
	if slices.ContainsFunc(settings, func(s setting) bool { return !s.isFixed() }) {
		c.cache, err = pool.Get(holder, config.FingerprintOf(), oauth.NewCache)
		return err
	}

	c.fixed = c.grantOf(&settingReader{})
	grant := c.fixed.Grant
	credential.Remember(basicForm(grant.ClientID, grant.ClientSecret))
	var refresh *oauth.Refresh
	if grant.Form.Has(oauth.RefreshParameter) {
		refresh, err = pool.Get(holder, grant.RefreshKey(), func() (*oauth.Refresh, error) { return oauth.NewRefresh(), nil })
		if err != nil {
			return err
		}
	}
	c.source, err = pool.Get(holder, c.fixed.key, func() (*oauth.Source, error) { return oauth.NewSource(refresh), nil })
	return err
}
