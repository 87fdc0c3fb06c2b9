package load

import (
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

const paramCompare = "idempotency.compare"

// keyedStore is a store with an idempotency key, and where that is written.
type keyedStore struct {
	name string
	key  config.Pos
}

// readIdempotency checks the parameters that keep repeats out of a store, and sets those that are the core's.
func (l *loader) readIdempotency(d *store.Definition, values sdk.Params, p *parameters) {
	for _, lacking := range []string{sdk.ParamIdempotencyKey, sdk.ParamIdempotencyWindow} {
		if values[lacking] != "" && d.Params[lacking] == "" {
			p.position(lacking).Unsupported(`a %s store cannot tell a repeat, so it takes no %q; use class="badger"`, d.Plugin.Name, lacking)
		}
	}
	if values[paramCompare] != "" && values[sdk.ParamIdempotencyKey] == "" {
		p.position(paramCompare).Report(sdk.Ignored, "parameter %q has no effect without %s", paramCompare, sdk.ParamIdempotencyKey)
	}
	d.IgnoresChanges = values[paramCompare] != "" && !values.Bool(paramCompare)
	if d.ChecksRepeats() {
		l.keyedStores = append(l.keyedStores, keyedStore{d.Name, p.position(sdk.ParamIdempotencyKey)})
	}
}

// checkKeysAreReached warns of an idempotency key that checks nothing. Only a new request can be a
// repeat, so the key of a store that only processors write to is never used.
func (l *loader) checkKeysAreReached() {
	if len(l.keyedStores) == 0 {
		return
	}
	// These two sequences run for a request without being named.
	starts := map[flow.Kind][]string{flow.KindSequence: {flow.MainSequence, flow.FaultSequence}}
	for _, kind := range []flow.Kind{flow.KindProxy, flow.KindAPI, flow.KindInbound, flow.KindTask} {
		starts[kind] = l.Names.Defined(kind)
	}
	if l.Names.ReachesAny(starts) {
		return
	}
	reach := l.Names.Reach()
	reached := map[string]bool{}
	for kind, names := range starts {
		for _, name := range names {
			for to, target := range reach.From(kind, name) {
				reached[target] = reached[target] || to == flow.KindStore
			}
		}
	}
	for _, s := range l.keyedStores {
		if !reached[s.name] {
			s.key.Report(sdk.Ignored, "%s has no effect: only a new request can be a repeat, and no proxy, API, inbound endpoint or task stores in %q",
				sdk.ParamIdempotencyKey, s.name)
		}
	}
}
