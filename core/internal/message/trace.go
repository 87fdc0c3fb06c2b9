package message

import (
	"slices"

	"github.com/esb/esb/sdk"
)

// These properties name the span that stored a record. They are part of the stored format, and have the
// values of W3C Trace Context's headers, of which the first starts with its version. Every store keeps
// properties, and no flow or processor can read those of [OwnScope].
const (
	traceParentProperty = "traceparent"
	traceStateProperty  = "tracestate"
)

func isTrace(p sdk.Property) bool {
	return p.Scope == OwnScope && (p.Name == traceParentProperty || p.Name == traceStateProperty)
}

// Trace returns what [WithTrace] has put in a record, or "" twice.
func Trace(r *sdk.Record) (parent, state string) {
	for _, p := range r.Properties {
		switch {
		case !isTrace(p):
		case p.Name == traceParentProperty:
			parent = p.Value
		default:
			state = p.Value
		}
	}
	return parent, state
}

// WithTrace returns a copy of a record that names a span, in place of any earlier one.
func WithTrace(r *sdk.Record, parent, state string) *sdk.Record {
	traced := *r
	traced.Properties = slices.Clone(r.Properties)
	RemoveTrace(&traced)
	traced.Properties = append(traced.Properties, sdk.Property{Scope: OwnScope, Name: traceParentProperty, Value: parent})
	if state != "" {
		traced.Properties = append(traced.Properties, sdk.Property{Scope: OwnScope, Name: traceStateProperty, Value: state})
	}
	return &traced
}

// RemoveTrace is for a record that leaves esb.
func RemoveTrace(r *sdk.Record) { r.Properties = slices.DeleteFunc(r.Properties, isTrace) }
