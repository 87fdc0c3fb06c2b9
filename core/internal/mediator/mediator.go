// Package mediator builds sequences. Each mediator is one file that holds its parsing and its
// behaviour, and one line in table.go.
package mediator

import (
	"maps"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/endpoint"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/pool"
	"github.com/esb/esb/sdk"
)

// Builder builds the mediators of one configuration. What it builds from an element that it has
// reported as an error is never run.
type Builder struct {
	Names *flow.Names
	// NewClass makes the plugin's mediator for a <class>, or reports why it cannot.
	NewClass          func(*config.Element) sdk.Mediator
	EndpointTemplates *endpoint.Templates
	// Sink is [endpoint.Builder].Sink.
	Sink func(uri config.Value, e *config.Element) *endpoint.Sink
	// Pool holds what a mediator keeps across reloads, or has to open and close.
	Pool *pool.Holder

	// loops counts the <foreach> elements around what is being built.
	loops int
	// splitIDs are the ids of all <clone> and <iterate> elements, and joinIDs those of all <aggregate>s.
	splitIDs map[string]bool
	joinIDs  []config.Value
}

// Sequence builds an element that holds mediators and may have an onError.
func (b *Builder) Sequence(name string, e *config.Element) *flow.Sequence {
	return &flow.Sequence{Name: name, OnError: b.named(e.Attr("onError")), Steps: b.steps(e.Rest())}
}

// NamedSequence builds a <sequence> artifact, which may also only stand for another.
func (b *Builder) NamedSequence(name string, e *config.Element) *flow.Sequence {
	s := b.Sequence(name, e)
	if key := e.Attr("key"); !key.Empty() {
		if len(s.Steps) > 0 {
			key.Invalid("a sequence has a key or mediators; remove one")
		}
		s.Steps = flow.Steps{flow.StepAt(e, buildSequence(b, e))}
	}
	return s
}

// SequenceOf builds a sequence that an element gives by name in an attribute, or inline in a child
// of the same name. It returns nil if there is neither.
func (b *Builder) SequenceOf(e *config.Element, role string) flow.Mediator {
	name, inline := e.Attr(role), e.Child(role)
	switch {
	case inline == nil:
		return b.named(name)
	case name.Empty():
		if key := inline.Attr("key"); !key.Empty() {
			return buildSequence(b, inline)
		}
		return b.Sequence("", inline)
	case role == "sequence":
		name.Report(sdk.Ignored, "the sequence inside <%s> beats this attribute, as in WSO2; remove one", e.Name)
		return b.Sequence("", inline)
	case inline.HasChildren():
		inline.Invalid("%s is given both as an attribute and as an element; remove one", role)
		inline.Skip()
	}
	return b.named(name)
}

// EndpointOf builds an endpoint that an element gives by name in an attribute, or in a child. It
// returns nil if there is neither.
func (b *Builder) EndpointOf(e *config.Element) flow.Endpoint {
	name, inline := e.Attr("endpoint"), e.Child("endpoint")
	switch {
	case inline != nil && !name.Empty():
		inline.Invalid("the endpoint is given both as an attribute and as an element; remove one")
		inline.Skip()
	case inline != nil:
		return b.Endpoint(inline)
	case name.Empty():
		return nil
	}
	return endpoint.Named(b.Names.Refer(flow.KindEndpoint, name))
}

// Endpoint builds an <endpoint>.
func (b *Builder) Endpoint(e *config.Element) flow.Endpoint {
	return b.endpoints().Build(e)
}

// Address builds the endpoint that an attribute gives by its URL alone.
func (b *Builder) Address(uri config.Value, e *config.Element) flow.Endpoint {
	return b.endpoints().Address(uri, e)
}

func (b *Builder) endpoints() endpoint.Builder {
	return endpoint.Builder{Names: b.Names, Mediators: b.steps, Sink: b.Sink, Pool: b.Pool, Templates: b.EndpointTemplates}
}

// named returns a reference to a sequence, or nil for no name.
func (b *Builder) named(name config.Value) flow.Mediator {
	if name.Empty() {
		return nil
	}
	return flow.Named(b.Names.Refer(flow.KindSequence, name))
}

func (b *Builder) steps(elements []*config.Element) flow.Steps {
	var steps flow.Steps
	for _, e := range elements {
		build, known := builders[e.Name]
		switch {
		case known:
			if !leavesBodyAlone(e) {
				b.Names.MayReadBody()
			}
			steps = append(steps, flow.StepAt(e, build(b, e)))
		case refused[e.Name] != "":
			e.Refuse(refused[e.Name])
		case strings.Contains(e.Name, "."):
			e.Refuse("connectors need a JVM; call the service's HTTP API with <call>")
		default:
			e.Unknown("mediator", slices.Collect(maps.Keys(builders)))
		}
	}
	return steps
}
