package message

import (
	"slices"

	"github.com/esb/esb/sdk"
)

// WithoutCaller returns a record that has no ESB_CALLER. Whoever can write to a broker can send a
// message in esb's own format, with any properties, but only a handler may name a caller.
func WithoutCaller(r *sdk.Record) *sdk.Record {
	isCaller := func(p sdk.Property) bool { return p.Scope == scopeNames[Default] && p.Name == Caller }
	if !slices.ContainsFunc(r.Properties, isCaller) {
		return r
	}
	nameless := *r
	nameless.Properties = slices.DeleteFunc(slices.Clone(r.Properties), isCaller)
	return &nameless
}
