// Package listener takes HTTP requests, finds their proxy or API, runs the flow and answers.
// What it answers is the flow's outcome, which package flow judges.
package listener

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/handler"
	"github.com/esb/esb/core/internal/mediator"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/traffic"
	"github.com/esb/esb/sdk"
)

// service is the three sequences of a proxy, a resource or main. Any may be nil.
type service struct {
	in, out, fault flow.Mediator
	// kind and name are the artifact that the sequences belong to.
	kind flow.Kind
	name string
	// front is what a request has reached, even if other sequences or none then answer it.
	front front
	// pattern is a resource's url-mapping, or the path of its uri-template.
	pattern string
}

// front is a service as its callers meet it.
type front struct {
	counts *traffic.Counts
	kind   flow.Kind
	name   string
	// handlers is nil if all callers are let in.
	handlers *handler.Chain
}

func buildService(b *mediator.Builder, e *config.Element, kind flow.Kind, name string) service {
	return service{
		kind: kind, name: name,
		in:    b.SequenceOf(e, "inSequence"),
		out:   b.SequenceOf(e, "outSequence"),
		fault: b.SequenceOf(e, "faultSequence"),
	}
}

// start returns the start of a flow through a service.
func (s *Services) start(of service, origin flow.Origin, m *message.Message) flow.Start {
	body, _ := m.Payload.Raw()
	start := flow.Start{Origin: origin, Message: m, Size: len(body), Sequence: of.in, Out: of.out, OnFault: of.fault}
	if start.Sequence == nil {
		start.Sequence = flow.Steps{}
	}
	if start.OnFault == nil {
		start.OnFault = s.Artifacts.Optional(flow.FaultSequence)
	}
	return start
}

// CheckEarlyAnswers reports the splits whose branches can fail after the caller has been answered.
func (s *Services) CheckEarlyAnswers() {
	all := []service{s.main()}
	for _, p := range s.proxies {
		all = append(all, p.service)
	}
	for _, a := range s.apis {
		for _, r := range a.resources {
			all = append(all, r.service)
		}
	}
	for _, in := range s.Inbounds {
		all = append(all, in.service)
	}
	reported := map[config.Pos]bool{}
	for _, of := range all {
		if s.stores(of.kind, of.name, of.fault != nil) {
			continue // its answer waits for all the branches
		}
		for _, at := range s.Artifacts.Overtaken(of.in) {
			if !reported[at] {
				at.Report(sdk.Risk, "a branch of this split may still be sending when the caller has its answer, and a failure is then only logged and counted; "+
					"store the message in that branch, or join the branches with <aggregate>")
			}
			reported[at] = true
		}
	}
}

// stores reports whether a service's flow may store a message.
func (s *Services) stores(kind flow.Kind, name string, hasFaultSequence bool) bool {
	return s.Storing(kind, name) || !hasFaultSequence && s.Storing(flow.KindSequence, flow.FaultSequence)
}

// reads reports whether a service's flow may read or change a body. An inbound endpoint's replies go to main.
func (s *Services) reads(of service) bool {
	return s.Reading(of.kind, of.name) || of.kind == flow.KindInbound && s.Reading(flow.KindSequence, flow.MainSequence)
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
	// Artifacts has the sequences with a role of their own, such as "main".
	Artifacts *flow.Artifacts
	// Storing reports whether a flow through an artifact may reach a store mediator.
	Storing func(flow.Kind, string) bool
	// Reading reports whether such a flow may read or change a body.
	Reading func(flow.Kind, string) bool

	// Inbounds are the inbound endpoints with an HTTP port.
	Inbounds []*Inbound

	proxies map[string]*proxy
	// apis has the longest context first.
	apis []*api
	// mainCounts is nil if there is no main sequence.
	mainCounts *traffic.Counts
}

// SecureOnly names the services that only an HTTPS listener offers.
func (s *Services) SecureOnly() []string {
	var names []string
	for name, p := range s.proxies {
		if p.schemes.https && (!p.schemes.http || p.handlers.NeedsCertificate()) {
			names = append(names, name)
		}
	}
	for _, a := range s.apis {
		if !a.schemes.http || a.handlers.NeedsCertificate() {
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
func (s *Services) dispatch(r *http.Request, m *message.Message) (service, *refusal) {
	path := r.URL.EscapedPath()
	p, rest := s.findProxy(path)
	if p != nil {
		setPostfix(m, rest, r)
		return p.dispatch(r, m)
	}
	if a, sub := s.findAPI(ownListeners, r); a != nil {
		return a.dispatch(r, m, sub, s.Artifacts)
	}
	return s.toMain(r, m, rest)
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

// main is the service of a request that no proxy or API takes. Its in is nil if there is no such sequence.
func (s *Services) main() service {
	main := s.Artifacts.Optional(flow.MainSequence)
	return service{in: main, out: main, kind: flow.KindSequence, name: flow.MainSequence}
}

func (s *Services) toMain(r *http.Request, m *message.Message, rest string) (service, *refusal) {
	main := s.main()
	if main.in == nil {
		return service{}, &refusal{status: http.StatusNotFound, reason: "no proxy or API has this path"}
	}
	setPostfix(m, rest, r)
	main.front = front{kind: main.kind, name: main.name, counts: s.mainCounts}
	return main, nil
}

// ToSequence returns the start of a flow for a task's message. As in Synapse, replies go to main.
func (s *Services) ToSequence(name string, m *message.Message) flow.Start {
	return s.start(service{in: flow.Named(name), out: s.main().out}, flow.FromSource, m)
}

// ToProxy is ToSequence for a proxy.
func (s *Services) ToProxy(name string, m *message.Message) (flow.Start, error) {
	p := s.proxies[name]
	if p == nil || !p.started {
		return flow.Start{}, fmt.Errorf("no proxy %q is started", name)
	}
	m.SetText(message.Default, message.ProxyName, name)
	return s.start(p.service, flow.FromSource, m), nil
}

func setPostfix(m *message.Message, path string, r *http.Request) {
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
