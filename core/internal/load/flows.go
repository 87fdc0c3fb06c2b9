package load

import (
	"cmp"
	"slices"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/sdk"
)

// HasProcessor reports whether a message processor or an inbound endpoint has a name.
func (s *Set) HasProcessor(name string) bool {
	_, isInbound := s.Inbounds[name]
	return isInbound || slices.ContainsFunc(s.Processors, func(p Processor) bool { return p.Name == name })
}

// readStores returns the names of the stores that a processor reads.
func (s *Set) readStores() map[string]bool {
	read := map[string]bool{}
	for _, p := range s.Processors {
		read[p.Store] = true
	}
	return read
}

// parksIn lists the stores that a processor parks messages in, whether they exist or not. A store that
// one of its parameters names is among them, unless all its messages go there or another processor reads it.
func (p Processor) parksIn(read map[string]bool) []string {
	stores := []string{p.FailStore(), p.Name + delivery.RepliesSuffix}
	first := p.Policy.Plan().First
	for _, param := range p.Plugin.Params {
		name := p.Params[param.Name]
		takesAll := first.Action == sdk.ActionMove && first.Target == name
		if param.Type == sdk.StoreName && name != "" && !takesAll && !read[name] {
			stores = append(stores, name)
		}
	}
	return stores
}

// Parking returns the names of the stores that the configuration parks messages in.
func (s *Set) Parking() map[string]bool {
	parking := map[string]bool{}
	read := s.readStores()
	for _, p := range s.Processors {
		for _, name := range p.parksIn(read) {
			parking[name] = true
		}
	}
	for _, source := range s.Sources {
		parking[source.FailStore()] = true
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
	reach := s.Names.Reach()
	leads := func(from adminapi.Node, kind flow.Kind, exceptStore string) {
		for to, name := range reach.From(kind, from.Name) {
			if to != flow.KindStore || name != exceptStore {
				edge(from, node(nodeKinds[to], name), false)
			}
		}
	}
	for _, kind := range []flow.Kind{flow.KindProxy, flow.KindAPI, flow.KindTask, flow.KindStore} {
		for _, name := range s.Names.Defined(kind) {
			_, isInbound := s.Inbounds[name]
			switch {
			case kind == flow.KindStore:
				node("store", name)
			case kind == flow.KindProxy && isInbound:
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
	parks := func(from adminapi.Node, stores ...string) {
		for _, name := range stores {
			if isOpen(name) {
				edge(from, node("store", name), true)
			}
		}
	}
	read := s.readStores()
	for _, p := range s.Processors {
		from := node("processor", p.Name)
		edge(node("store", p.Store), from, false)
		parks(from, p.parksIn(read)...)
		leads(from, flow.KindProcessor, p.Store)
	}
	for _, source := range s.Sources {
		from := node("inbound", source.Name)
		parks(from, source.FailStore())
		leads(from, flow.KindInbound, "")
	}
	slices.SortFunc(f.Nodes, func(a, b adminapi.Node) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
	return f
}
