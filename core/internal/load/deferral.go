package load

import (
	"slices"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

// checkDeferrals looks at the processors of stores that cannot defer, once all the stores are known.
func (l *loader) checkDeferrals() {
	for _, p := range l.Processors {
		i := slices.IndexFunc(l.Stores, func(d store.Definition) bool { return d.Name == p.Store })
		if i >= 0 && p.Policy != nil && !l.Stores[i].DefersItself() {
			l.checkDeferralOnNode(p)
		}
	}
}

func (l *loader) checkDeferralOnNode(p Processor) {
	name := p.Store + store.DeferredSuffix
	taken := slices.ContainsFunc(l.Stores, func(d store.Definition) bool { return d.Name == name })
	// Any processor may defer by a decision, but a configuration in which none does must go on running.
	if !delivery.Defers(p.CoreParams, p.Policy.Plan()) {
		if taken {
			p.modeAt.Report(sdk.Risk, "the messages of %q cannot be deferred, since a configured store has the name %q, which esb needs for them; rename that store", p.Store, name)
		}
		return
	}
	plugin, _ := l.classes.Find(sdk.KindStore, store.DeferredClass)
	switch {
	case taken:
		p.modeAt.Invalid("the deferred messages of %q wait in the store %q, which esb makes; give the configured store of that name another", p.Store, name)
	case !store.CanHoldDeferred(plugin):
		p.modeAt.Unsupported("the deferred messages of %q wait in a %s store on this node, and no plugin of that name can defer; remove or upgrade the one that `esb plugin ls` shows",
			p.Store, store.DeferredClass)
	case p.Key != nil:
		p.modeAt.Report(sdk.Risk, "a deferred message leaves the store %q, and rests on this node's disk in %q; its key's order holds only on this node", p.Store, name)
	default:
		p.modeAt.Report(sdk.Risk, "a deferred message leaves the store %q, and rests on this node's disk in %q", p.Store, name)
	}
}
