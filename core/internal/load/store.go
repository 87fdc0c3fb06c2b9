package load

import (
	"fmt"
	"slices"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

const (
	paramGuaranteed = "store.producer.guaranteed.delivery.enable"
	paramTTL        = "message.ttl"
	paramFailover   = "store.failover.message.store.name"
	// defaultStoreClass is the class of a store that names none. Synapse's is its in-memory store,
	// which would lose accepted messages at the next stop.
	defaultStoreClass = "badger"
)

// storeParams is what the core takes for every store, whatever its class.
var storeParams = []sdk.Param{
	{Name: paramGuaranteed, Type: sdk.Bool, Help: "whether the failover store is used; writes are always confirmed"},
	{Name: paramFailover, Type: sdk.StoreName, Help: "the store that takes a message when this one cannot"},
	{Name: paramTTL, Type: sdk.Duration, Help: "an older message is parked, and not delivered"},
	{Name: store.ParamTrackKey, Type: sdk.Expression, Help: "gives a message's business key, such as an order number, by which it can be found"},
	{Name: sdk.ParamIdempotencyKey},
	{Name: sdk.ParamIdempotencyWindow},
	{Name: paramCompare, Type: sdk.Bool, Help: "whether a repeat with another body is parked; true unless set"},
}

func (l *loader) addStore(e *config.Element) {
	name, class := e.Need("name"), e.Attr("class")
	isNew := l.Names.Define(flow.KindStore, name)
	if class.Empty() {
		class.Raw = defaultStoreClass
	}
	plugin, found := l.findClass(sdk.KindStore, e, class)
	if !found {
		return
	}
	if old := e.Attr("sequence"); !old.Empty() {
		old.Report(sdk.Ignored, "sequence has no effect on a store, here as in WSO2; put it on the <store> mediator")
	}
	if !slices.Contains(plugin.Capabilities, sdk.Durable) {
		e.Report(sdk.Risk, `the store %q keeps messages in memory, and loses them when esb stops; use class="badger" to keep them`, name.Trimmed())
	}
	p := l.readParameters(e)
	p.artifact = fmt.Sprintf("message store %q: ", name.Trimmed())
	values := p.resolve(plugin.Plugin, storeParams, &l.Names)
	d := store.Definition{Name: name.Trimmed(), Plugin: plugin, Params: only(values, plugin.Params), TTL: values.Duration(paramTTL), Expressions: p.expressions}
	d.Files = store.DigestFiles(plugin.Description, d.Params)
	l.readIdempotency(&d, values, p)
	readTrackKey(&d, values, p)
	if values[paramTTL] != "" && d.TTL == 0 {
		p.position(paramTTL).Invalid("%s is 0, so no message would be delivered; write a time such as 1h, or remove it", paramTTL)
	}
	switch failover, at := values[paramFailover], p.position(paramFailover); {
	case failover == "":
	case failover == d.Name:
		at.Invalid("a store cannot be its own failover store; name another")
	case !values.Bool(paramGuaranteed):
		at.Report(sdk.Ignored, "the failover store is not used; set %s to true", paramGuaranteed)
	default:
		d.Failover = failover
	}
	if isNew {
		l.Stores = append(l.Stores, d)
	}
}
