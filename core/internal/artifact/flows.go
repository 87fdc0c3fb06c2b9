package artifact

import (
	"cmp"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/action"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/sdk"
)

// HasProcessor reports whether a message processor or an inbound endpoint has a name.
func (s *Set) HasProcessor(name string) bool {
	return slices.ContainsFunc(s.Processors, func(p Processor) bool { return p.Name == name })
}

// parksIn lists the stores that a processor parks messages in, whether they exist or not.
func (p Processor) parksIn() []string {
	stores := []string{p.FailStore(), p.Name + action.RepliesSuffix}
	for _, param := range p.Plugin.Params {
		if param.Type == sdk.StoreName && strings.Contains(strings.ToLower(param.Name), "fail") && p.Params[param.Name] != "" {
			stores = append(stores, p.Params[param.Name])
		}
	}
	return stores
}

// Parking returns the names of the stores that messages are parked in.
func (s *Set) Parking() map[string]bool {
	parking := map[string]bool{}
	for _, p := range s.Processors {
		for _, name := range p.parksIn() {
			parking[name] = true
		}
	}
	for _, d := range s.Stores {
		if d.ChecksRepeats() && !d.IgnoresChanges {
			parking[d.Name+store.FailedSuffix] = true
		}
	}
	return parking
}

var nodeKinds = map[flow.Kind]string{
	flow.KindProxy: "proxy", flow.KindAPI: "api", flow.KindInbound: "inbound", flow.KindStore: "store",
	flow.KindProcessor: "processor", flow.KindEndpoint: "endpoint", flow.KindTask: "task",
}

// Flows draws the ways that messages can go. IsOpen tells which stores exist.
func (s *Set) Flows(isOpen func(store string) bool) adminapi.Flows {
	f := adminapi.Flows{Nodes: []adminapi.Node{}, Edges: []adminapi.Edge{}}
	known, drawn := map[adminapi.Node]bool{}, map[[2]adminapi.Node]bool{}
	node := func(kind, name string) adminapi.Node {
		n := adminapi.Node{Kind: kind, Name: name}
		if !known[n] {
			known[n], f.Nodes = true, append(f.Nodes, n)
		}
		return n
	}
	edge := func(from, to adminapi.Node, failure bool) {
		if !drawn[[2]adminapi.Node{from, to}] {
			drawn[[2]adminapi.Node{from, to}], f.Edges = true, append(f.Edges, adminapi.Edge{From: from, To: to, Failure: failure})
		}
	}
	leads := func(from adminapi.Node, kind flow.Kind, exceptStore string) {
		for to, name := range s.Names.Reached(kind, from.Name) {
			if to != flow.KindStore || name != exceptStore {
				edge(from, node(nodeKinds[to], name), false)
			}
		}
	}
	for _, kind := range []flow.Kind{flow.KindProxy, flow.KindAPI, flow.KindTask, flow.KindStore} {
		for _, name := range s.Names.Defined(kind) {
			switch {
			case kind == flow.KindStore:
				node("store", name)
			case kind == flow.KindProxy && slices.Contains(s.Names.Defined(flow.KindInbound), name):
				leads(node("inbound", name), kind, "")
			default:
				leads(node(nodeKinds[kind], name), kind, "")
			}
		}
	}
	for _, in := range s.Services.Inbounds {
		leads(node("inbound", in.Name), flow.KindInbound, "")
	}
	if s.Sequences[flow.MainSequence] != nil {
		leads(node("main", flow.MainSequence), flow.KindSequence, "")
	}
	for _, d := range s.Stores {
		if d.Failover != "" {
			edge(node("store", d.Name), node("store", d.Failover), true)
		}
		if d.ChecksRepeats() && !d.IgnoresChanges && isOpen(d.Name+store.FailedSuffix) {
			edge(node("store", d.Name), node("store", d.Name+store.FailedSuffix), true)
		}
	}
	for _, p := range s.Processors {
		kind := flow.KindInbound
		if p.Inbound.Name == "" {
			kind = flow.KindProcessor
			edge(node("store", p.Store), node("processor", p.Name), false)
		}
		from := node(nodeKinds[kind], p.Name)
		for _, name := range p.parksIn() {
			if isOpen(name) {
				edge(from, node("store", name), true)
			}
		}
		leads(from, kind, p.Store)
	}
	slices.SortFunc(f.Nodes, func(a, b adminapi.Node) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
	return f
}
