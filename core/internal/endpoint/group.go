package endpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
)

const maxWeight = 1000

// group is a failover or load-balance endpoint.
type group struct {
	label   string
	members []flow.Endpoint
	// turns, if the group balances, lists each member's index as often as its weight.
	turns []int
	// sticks keeps a failover group with the member that last worked.
	sticks, triesOthers bool
	// next counts the turns, or is the member that the group sticks to.
	next atomic.Uint64
}

func (b Builder) newGroup(name string, e *config.Element) *group {
	g := &group{label: "the <" + e.Name + "> endpoint", triesOthers: true}
	if name != "" {
		g.label = fmt.Sprintf("endpoint %q", name)
	}
	e.Attr("buildMessage") // the body is always held whole
	for _, child := range e.Children("endpoint") {
		g.members = append(g.members, b.Build(child))
	}
	return g
}

func (b Builder) buildFailover(name string, e *config.Element) flow.Endpoint {
	g := b.newGroup(name, e)
	if g.sticks = !e.Attr("dynamic").Bool(true); len(g.members) == 0 {
		e.Invalid("<failover> needs an <endpoint>")
	}
	return g
}

func (b Builder) buildLoadBalance(name string, e *config.Element) flow.Endpoint {
	g := b.newGroup(name, e)
	g.triesOthers = e.Attr("failover").Bool(true)
	e.Attr("policy").OneOf("", "roundRobin")
	algorithm := e.Attr("algorithm")
	short := strings.TrimPrefix(algorithm.Trimmed(), "org.apache.synapse.endpoints.algorithms.")
	if short != "" && short != "RoundRobin" && short != "WeightedRoundRobin" {
		algorithm.Unsupported("the algorithm %s is not supported; use RoundRobin or WeightedRoundRobin", algorithm.Trimmed())
	}
	for i, child := range e.Children("endpoint") {
		weight := 1
		for _, p := range child.Children("property") {
			if value := p.Attr("value"); short == "WeightedRoundRobin" && p.Attr("name").Is("loadbalance.weight") {
				if weight = value.Int(1); weight < 1 || weight > maxWeight {
					value.Invalid("loadbalance.weight must be from 1 to %d", maxWeight)
				}
			}
		}
		for range min(weight, maxWeight) {
			g.turns = append(g.turns, i)
		}
	}
	for _, member := range e.Children("member") {
		g.turns = append(g.turns, len(g.members))
		g.members = append(g.members, b.counted(b.keepingSuspension(b.buildMember(member), member), "", member))
	}
	if len(g.members) == 0 {
		e.Invalid("<loadbalance> needs an <endpoint> or a <member>")
	}
	return g
}

// buildMember builds a host that is sent the path and query of the message's own address.
func (b Builder) buildMember(e *config.Element) flow.Endpoint {
	host, ports := e.Need("hostName").Trimmed(), map[string]int{"http": e.Attr("httpPort").Int(0), "https": e.Attr("httpsPort").Int(0)}
	if ports["http"] <= 0 && ports["https"] <= 0 {
		e.Invalid("<member> needs httpPort or httpsPort")
	}
	b.Names.SendsTo(host)
	return &leaf{label: "member", timeout: defaultTimeout, suspension: defaultSuspension(), whole: true, locate: func(mc *flow.Context) (*url.URL, error) {
		to, err := url.Parse(mc.Address("To"))
		if err != nil || HasDotSegment(to.Path) {
			return nil, errors.New("the message's address is no plain path")
		}
		scheme := "http"
		if ports[scheme] <= 0 || to.Scheme == "https" && ports["https"] > 0 {
			scheme = "https"
		}
		return &url.URL{Scheme: scheme, Host: net.JoinHostPort(host, strconv.Itoa(ports[scheme])), Path: to.Path, RawPath: to.RawPath, RawQuery: to.RawQuery}, nil
	}}
}

func (g *group) Send(ctx context.Context, mc *flow.Context, call flow.Call) (*flow.Reply, error) {
	if call.Groups++; call.Groups > maxReferences {
		return nil, fmt.Errorf("%s lies more than %d groups deep; does it contain itself?", g.label, maxReferences)
	}
	first := int(g.next.Load()) //nolint:gosec // an index
	if g.turns != nil {
		first = g.turn()
	}
	var last *flow.Fault
	for n := range g.members {
		i := (first + n) % len(g.members)
		reply, err := g.members[i].Send(ctx, mc, call)
		if err == nil {
			if g.sticks {
				g.next.Store(uint64(i)) //nolint:gosec // an index
			}
			return reply, nil
		}
		f := flow.AsFault(err)
		if f.Code == flow.CodeSuspended || f.Code == flow.CodeNoneReady {
			// Its turn is used up, or the member after it would get a double share.
			for skipped := 0; g.turns != nil && skipped < len(g.turns) && g.turn() == i; skipped++ {
			}
			continue
		}
		// An earlier member may have the message, whatever this one says.
		f.Unanswered = f.Unanswered || last != nil && last.Unanswered
		if last = f; !g.triesOthers || f.Final || ctx.Err() != nil || !isAway(f) {
			break
		}
		mc.NoteFailedSend()
	}
	return nil, cmp.Or(last, flow.Unreachablef(flow.CodeNoneReady, "%s has no endpoint that is not suspended", g.label))
}

func (g *group) turn() int { return g.turns[(g.next.Add(1)-1)%uint64(len(g.turns))] }

// isAway tells a fault of the endpoint from one of the message, which no other endpoint would mend.
func isAway(f *flow.Fault) bool {
	if f.Reply != nil {
		return f.IsDown()
	}
	return f.Code/100 == flow.CodeSendFailed/100 || f.Code == flow.CodeBlockingFailed || f.Code == flow.CodeNoToken
}
