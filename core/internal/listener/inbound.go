package listener

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/traffic"
	"github.com/esb/esb/sdk"
)

const (
	paramPort    = "inbound.http.port"
	paramPattern = "dispatch.filter.pattern"
	// ownListeners is what binds-to calls the ports of --http and --https.
	ownListeners = "default"
)

// Inbound is an inbound endpoint with an HTTP port of its own.
type Inbound struct {
	Name   string
	Port   int
	Secure bool

	service
	suspended bool
	counts    *traffic.Counts
	// pattern, if set, picks the requests that go to proxies and APIs.
	pattern *regexp.Regexp
}

// AddInbound builds an <inboundEndpoint> for HTTP or HTTPS.
func (s *Services) AddInbound(names *flow.Names, e *config.Element, params map[string]config.Value) {
	in := &Inbound{Name: e.Attr("name").Trimmed(), Secure: e.Attr("protocol").Is("https"), suspended: e.Attr("suspend").Bool(false)}
	in.kind, in.name = flow.KindInbound, in.Name
	if name := names.Require(flow.KindSequence, e.Attr("sequence")); name != "" {
		in.in = flow.Named(name)
	}
	if name := names.Refer(flow.KindSequence, e.Attr("onError")); name != "" {
		in.fault = flow.Named(name)
	}
	port := config.Value{Pos: e.Pos}
	for name, value := range params {
		switch value.Name = name; {
		case value.Empty():
		case strings.EqualFold(name, paramPort):
			port = value
		case strings.EqualFold(name, paramPattern):
			in.pattern = expr.Regexp(value)
		case strings.EqualFold(name, "SSLVerifyClient") && !value.Is("none"):
			value.Unsupported("SSLVerifyClient is not supported; give the proxies and APIs behind this port the handler client-certificate")
		case strings.EqualFold(name, "keystore"):
			value.Report(sdk.Ignored, "keystore has no effect: the port uses the certificate of --tls-cert and --tls-key")
		default:
			value.Report(sdk.Ignored, "the parameter %q has no effect on an HTTP inbound endpoint; remove it", name)
		}
	}
	if in.Port = port.Int(0); in.Port < 1 || in.Port > 65535 {
		port.Invalid("the inbound endpoint %q needs the parameter %q, from 1 to 65535", in.Name, paramPort)
	}
	for _, other := range s.Inbounds {
		if other.Port == in.Port {
			port.Invalid("the inbound endpoint %q has the same port; change one", other.Name)
		}
	}
	s.Inbounds = append(s.Inbounds, in)
}

// dispatchInbound finds the service of a request to an inbound endpoint's port.
func (s *Services) dispatchInbound(port int, r *http.Request, m *message.Message) (service, *refusal) {
	i := slices.IndexFunc(s.Inbounds, func(in *Inbound) bool { return in.Port == port })
	if i < 0 || s.Inbounds[i].suspended {
		var away service
		if i >= 0 {
			away.front = front{kind: flow.KindInbound, name: s.Inbounds[i].Name, counts: s.Inbounds[i].counts}
		}
		return away, &refusal{status: http.StatusServiceUnavailable, reason: "the inbound endpoint is suspended"}
	}
	in, path := s.Inbounds[i], r.URL.EscapedPath()
	if a, sub := s.findAPI(in.Name, r); a != nil {
		return a.dispatch(r, m, sub, s.Artifacts)
	}
	switch {
	case in.pattern != nil && in.pattern.MatchString(r.URL.RequestURI()):
		return s.dispatch(r, m)
	case in.pattern != nil:
		return s.toMain(r, m, path)
	case in.in == nil:
		return service{}, &refusal{status: http.StatusNotFound, reason: "no API of this inbound endpoint has this path"}
	}
	setPostfix(m, path, r)
	chosen := in.service
	chosen.out = s.main().out
	chosen.front = front{kind: in.kind, name: in.Name, counts: in.counts}
	return chosen, nil
}
