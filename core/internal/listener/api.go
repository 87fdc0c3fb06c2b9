package listener

import (
	"cmp"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/handler"
	"github.com/esb/esb/core/internal/mediator"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/traffic"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/sdk"
)

// The sequences that may replace an API's 404 and 405.
const (
	mismatchHandler   = "_resource_mismatch_handler_"
	notAllowedHandler = "_method_not_allowed_handler_"
)

type api struct {
	name, version string
	// bound names the inbound endpoints that offer it, and ownListeners.
	bound []string
	// context is escaped, and has no slash at its end.
	context   string
	hostname  string
	port      int
	schemes   schemes
	resources []*resource
	counts    *traffic.Counts
	handlers  *handler.Chain
}

// AddAPI builds an <api>.
func (s *Services) AddAPI(b *mediator.Builder, e *config.Element) {
	name, context := e.Need("name"), e.Need("context")
	name.Raw = e.ArtifactName()
	a := &api{
		name: e.ArtifactName(), version: e.Attr("version").Trimmed(), context: escapePath(versioned(e)), bound: []string{ownListeners},
		hostname: e.Attr("hostname").Trimmed(), port: e.Attr("port").Int(0), schemes: buildSchemes(e.Attr("transports")),
	}
	if !context.Empty() && !strings.HasPrefix(context.Trimmed(), "/") {
		context.Invalid("a context starts with a slash; write %q", "/"+context.Trimmed())
	}
	if bound := e.Attr("binds-to"); !bound.Empty() {
		a.bound = bound.List()
		for _, bound.Raw = range a.bound {
			if bound.Raw != ownListeners {
				b.Names.Refer(flow.KindInbound, bound)
			}
		}
	}
	if swagger := e.Attr("publishSwagger"); !swagger.Empty() {
		swagger.Report(sdk.Ignored, "publishSwagger has no effect: esb serves no API descriptions")
	}
	a.handlers = handler.Build(b, e)
	for _, r := range e.Children("resource") {
		a.resources = append(a.resources, buildResource(b, r, a.name))
	}
	if len(a.resources) == 0 {
		e.Invalid("<api> needs a <resource>")
	}
	slices.SortStableFunc(a.resources, func(x, y *resource) int { return cmp.Compare(y.rank, x.rank) })
	if !b.Names.Define(flow.KindAPI, name) {
		return
	}
	for _, other := range s.apis {
		if other.context == a.context && other.hostname == a.hostname && other.port == a.port && other.schemes == a.schemes &&
			slices.ContainsFunc(a.bound, func(name string) bool { return slices.Contains(other.bound, name) }) {
			context.Invalid("the API %q has the same context; change one", other.name)
		}
	}
	at, _ := slices.BinarySearchFunc(s.apis, a, func(x, y *api) int {
		return cmp.Or(cmp.Compare(len(y.context), len(x.context)), cmp.Compare(y.hostname, x.hostname), cmp.Compare(y.port, x.port))
	})
	s.apis = slices.Insert(s.apis, at, a)
}

// versioned returns an API's context with its version in it.
func versioned(e *config.Element) string {
	context, version := strings.TrimRight(e.Attr("context").Trimmed(), "/"), e.Attr("version")
	switch kind := e.Attr("version-type").OneOf("none", "none", "url", "context"); {
	case version.Empty() && kind != "none":
		e.Attr("version-type").Report(sdk.Ignored, "version-type has no effect without a version")
	case version.Empty():
	case kind == "url":
		return context + "/" + version.Trimmed()
	case kind == "context":
		return strings.ReplaceAll(context, "{version}", version.Trimmed())
	default:
		version.Invalid(`a version needs version-type="url" or version-type="context"`)
	}
	return context
}

// escapePath gives a path from a configuration the form that it has in a request.
func escapePath(path string) string {
	if decoded, err := url.PathUnescape(path); err == nil {
		return (&url.URL{Path: decoded, RawPath: path}).EscapedPath()
	}
	return (&url.URL{Path: path}).EscapedPath()
}

// match returns what follows the context in a request for this API.
func (a *api) match(r *http.Request, path string) (string, bool) {
	sub, ok := strings.CutPrefix(path, a.context)
	if !ok || sub != "" && sub[0] != '/' || !a.schemes.allow(r) {
		return "", false
	}
	if a.hostname == "" && a.port <= 0 {
		return sub, true
	}
	host := url.URL{Host: r.Host}
	port := host.Port()
	if local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok && port == "" {
		port = strconv.Itoa(local.Port)
	}
	return sub, (a.hostname == "" || strings.EqualFold(a.hostname, host.Hostname())) && (a.port <= 0 || port == strconv.Itoa(a.port))
}

// dispatch puts the API's handlers before whatever answers, so a stranger cannot tell which resources there are.
func (a *api) dispatch(r *http.Request, m *message.Message, sub string, artifacts *flow.Artifacts) (service, *refusal) {
	chosen, refused := a.choose(r, m, sub, artifacts)
	chosen.front = front{kind: flow.KindAPI, name: a.name, counts: a.counts, handlers: a.handlers}
	return chosen, refused
}

func (a *api) choose(r *http.Request, m *message.Message, sub string, artifacts *flow.Artifacts) (service, *refusal) {
	query := parseQuery(r.URL.RawQuery)
	setPostfix(m, sub, r)
	m.SetText(message.Default, message.APIName, a.name)
	if a.version != "" {
		m.SetText(message.Default, "SYNAPSE_REST_API_VERSION", a.version)
	}
	m.SetText(message.Default, message.APIContext, cmp.Or(a.context, "/"))
	m.SetText(message.Default, "REST_FULL_REQUEST_PATH", withQuery(a.context+sub, r))
	m.SetText(message.Default, "REST_SUB_REQUEST_PATH", withQuery(cmp.Or(sub, "/"), r))
	m.SetText(message.Default, "REST_METHOD", r.Method)
	for name, value := range query {
		m.SetText(message.Default, "query.param."+name, value)
	}
	var allowed []string
	for _, res := range a.resources {
		variables, ok := res.match(sub, query)
		if !ok || !res.schemes.allow(r) {
			continue
		}
		if len(res.methods) > 0 && !slices.Contains(res.methods, r.Method) {
			allowed = append(allowed, res.methods...)
			continue
		}
		if r.Method == http.MethodOptions && len(res.methods) == 0 {
			allowed = append(allowed, allMethods...)
			continue
		}
		for name, value := range variables {
			m.SetText(message.Default, "uri.var."+name, value)
		}
		return res.service, nil
	}
	return unmatched(r, m, allowed, artifacts)
}

func unmatched(r *http.Request, m *message.Message, allowed []string, artifacts *flow.Artifacts) (service, *refusal) {
	slices.Sort(allowed)
	no := &refusal{status: http.StatusMethodNotAllowed, reason: "the resource does not take this method", allow: strings.Join(slices.Compact(allowed), ", ")}
	sequence := notAllowedHandler
	switch {
	case len(allowed) == 0:
		no.status, no.reason, sequence = http.StatusNotFound, "the API has no resource with this path", mismatchHandler
	case r.Method == http.MethodOptions:
		no.status, no.reason, sequence = http.StatusOK, "", ""
	}
	if custom := artifacts.Optional(sequence); custom != nil {
		// The request was not taken, so a handler that says nothing else still refuses it.
		m.SetStatus(no.status)
		return service{in: custom, kind: flow.KindSequence, name: sequence}, no
	}
	return service{}, no
}

// parseQuery decodes a query, in which the last of a name wins.
func parseQuery(raw string) map[string]string {
	if raw == "" {
		return nil
	}
	query := map[string]string{}
	payload.EachPair(raw, func(name, value string) { query[name] = value })
	return query
}
