// Package listener takes HTTP requests, finds their proxy or API, runs the flow and answers.
// It answers 202 only after the flow has ended without an unhandled fault.
package listener

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/mediator"
	"github.com/esb/esb/core/internal/message"
)

// service is the three sequences of a proxy, a resource or main. Any may be nil.
type service struct {
	in, out, fault flow.Mediator
	// kind and name are the artifact that the sequences belong to.
	kind flow.Kind
	name string
}

func buildService(b *mediator.Builder, e *config.Element, kind flow.Kind, name string) service {
	return service{
		kind: kind, name: name,
		in:    b.SequenceOf(e, "inSequence"),
		out:   b.SequenceOf(e, "outSequence"),
		fault: b.SequenceOf(e, "faultSequence"),
	}
}

func (s service) run(ctx context.Context, m *flow.Context) *flow.Fault {
	if s.in == nil {
		s.in = flow.Steps{}
	}
	if standard := m.Sequences[flow.FaultSequence]; s.fault == nil && standard != nil {
		s.fault = standard
	}
	m.Out = s.out
	return m.Run(ctx, s.in, s.fault)
}

// stores reports whether a service's flow may store a message.
func (s *Services) stores(of service) bool {
	return s.Storing(of.kind, of.name) || of.fault == nil && s.Storing(flow.KindSequence, flow.FaultSequence)
}

// schemes says over which listeners a service is offered.
type schemes struct{ http, https bool }

func (s schemes) allow(r *http.Request) bool {
	if r.TLS != nil {
		return s.https
	}
	return s.http
}

func buildSchemes(list config.Value) schemes {
	s, others := splitSchemes(list)
	for _, name := range others {
		list.Unsupported("the transport %q is not supported; use http or https", name)
	}
	return s
}

func splitSchemes(list config.Value) (s schemes, others []string) {
	if list.Empty() {
		return schemes{true, true}, nil
	}
	for _, name := range list.List() {
		switch name = strings.ToLower(name); {
		case name == "http":
			s.http = true
		case name == "https":
			s.https = true
		case !slices.Contains(others, name):
			others = append(others, name)
		}
	}
	return s, others
}

// Services is the proxies and APIs of a configuration.
type Services struct {
	// Storing reports whether a flow through an artifact may reach a store mediator.
	Storing func(flow.Kind, string) bool

	// Inbounds are the inbound endpoints with an HTTP port.
	Inbounds []*Inbound

	proxies map[string]*proxy
	// apis has the longest context first.
	apis []*api
}

// SecureOnly names the services that only an HTTPS listener offers.
func (s *Services) SecureOnly() []string {
	var names []string
	for name, p := range s.proxies {
		if !p.schemes.http && p.schemes.https {
			names = append(names, name)
		}
	}
	for _, a := range s.apis {
		if !a.schemes.http {
			names = append(names, a.name)
		}
	}
	slices.Sort(names)
	return names
}

// Paths lists where the services are offered.
func (s *Services) Paths() []string {
	var paths []string
	for name, p := range s.proxies {
		if p.schemes != (schemes{}) {
			paths = append(paths, proxyRoot+name)
		}
	}
	for _, a := range s.apis {
		paths = append(paths, "/"+strings.TrimPrefix(a.context, "/"))
	}
	slices.Sort(paths)
	return paths
}

// refusal is an answer that no sequence makes.
type refusal struct {
	status int
	reason string
	allow  string
}

// dispatch finds a request's service, and sets the properties that describe the match.
func (s *Services) dispatch(r *http.Request, m *flow.Context) (service, *refusal) {
	path := r.URL.EscapedPath()
	p, rest := s.findProxy(path)
	if p != nil {
		setPostfix(m, rest, r)
		return p.admit(r, m)
	}
	if a, sub := s.findAPI(ownListeners, r); a != nil {
		return a.dispatch(r, m, sub)
	}
	return toMain(r, m, rest)
}

// findAPI returns the API for a request among those bound to a listener, and what follows its context.
func (s *Services) findAPI(listener string, r *http.Request) (*api, string) {
	for _, a := range s.apis {
		if sub, ok := a.match(r, r.URL.EscapedPath()); ok && slices.Contains(a.bound, listener) {
			return a, sub
		}
	}
	return nil, ""
}

func toMain(r *http.Request, m *flow.Context, rest string) (service, *refusal) {
	main := m.Sequences[flow.MainSequence]
	if main == nil {
		return service{}, &refusal{status: http.StatusNotFound, reason: "no proxy or API has this path"}
	}
	setPostfix(m, rest, r)
	return service{in: main, out: main, kind: flow.KindSequence, name: flow.MainSequence}, nil
}

// RunSequence takes a message that nobody waits for through a sequence. As in Synapse, replies go to main.
func RunSequence(ctx context.Context, name string, m *flow.Context) *flow.Fault {
	s := service{in: flow.Named(name)}
	if main := m.Sequences[flow.MainSequence]; main != nil {
		s.out = main
	}
	return s.run(ctx, m)
}

// RunProxy takes a message that nobody waits for through a proxy.
func (s *Services) RunProxy(ctx context.Context, name string, m *flow.Context) *flow.Fault {
	p := s.proxies[name]
	if p == nil || !p.started {
		return flow.Faultf(flow.CodeGeneral, "no proxy %q is started", name)
	}
	m.SetText(message.Default, message.ProxyName, name)
	return p.run(ctx, m)
}

func setPostfix(m *flow.Context, path string, r *http.Request) {
	if postfix := withQuery(path, r); postfix != "" {
		m.SetText(message.Axis2, message.Postfix, postfix)
	}
}

func withQuery(path string, r *http.Request) string {
	if r.URL.RawQuery == "" {
		return path
	}
	return path + "?" + r.URL.RawQuery
}
