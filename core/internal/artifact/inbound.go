package artifact

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/esb/esb/core/internal/action"
	"github.com/esb/esb/core/internal/class"
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

const (
	paramRedeliveries = "failure.retry.count"
	paramPause        = "failure.retry.interval"
)

// inboundParams is what the core takes for every inbound endpoint, whatever its protocol.
var inboundParams = []sdk.Param{
	{Name: paramRedeliveries, Type: sdk.Int, Default: "-1", Help: "how often SET_ROLLBACK_ONLY brings a message again before it is parked; -1 is no limit"},
	{Name: paramPause, Type: sdk.Duration, Default: "1000", Help: "the pause before a message is brought again"},
	{Name: "ack.window", Type: sdk.Int, Default: "64", Help: "how many mediated messages a crash may repeat"},
	{Name: "sequential", Type: sdk.Bool, Help: "messages are always mediated one at a time"},
	{Name: "coordination", Type: sdk.Bool, Help: "the broker gives each message to one node, whatever this says"},
	{Name: "interval", Ignored: true, Help: "messages are taken as they come"},
	{Name: "inbound.behavior", Ignored: true, Help: "messages are taken as they come"},
}

// addInbound builds an <inboundEndpoint> as a source, and a processor of the core's own that reads it.
func (l *loader) addInbound(e *config.Element) {
	name := e.Need("name")
	isNew := l.Names.Define(flow.KindInbound, name)
	plugin, found := l.findInbound(e)
	if !found {
		return
	}
	holder := cmp.Or(e.Child("parameters"), e)
	p := l.readParameters(holder)
	values := p.resolve(plugin.Plugin, inboundParams, &l.Names)
	if values["sequential"] != "" && !values.Bool("sequential") {
		p.position("sequential").Report(sdk.Ignored, "messages are mediated one at a time, since each is acknowledged only afterwards; add nodes for more")
	}
	if values.Int("ack.window") < 0 {
		p.position("ack.window").Invalid("ack.window must be 0 or more")
	}
	policy := action.Inbound{
		Name: name.Trimmed(), Sequence: l.Names.Require(flow.KindSequence, e.Need("sequence")),
		OnError:      l.Names.Refer(flow.KindSequence, e.Attr("onError")),
		Redeliveries: values.Int(paramRedeliveries), Pause: max(values.Duration(paramPause), time.Millisecond),
	}
	source := store.Definition{Name: policy.Name + " (inbound)", Plugin: plugin, Params: only(values, plugin.Params), Inbound: true}
	core := sdk.Params{"is.active": strconv.FormatBool(!e.Attr("suspend").Bool(false)), "ack.window": values["ack.window"]}
	if isNew {
		l.Stores = append(l.Stores, source)
		l.Processors = append(l.Processors, Processor{
			Name: policy.Name, Store: source.Name, CoreParams: core, Inbound: policy,
			Plugin: class.Class{Origin: plugin.Origin, Plugin: sdk.Plugin{
				Description:  sdk.Description{Name: plugin.Name + " inbound"},
				NewProcessor: func(sdk.Params) (sdk.Processor, error) { return policy, nil },
			}},
		})
	}
}

// findInbound returns the plugin for a protocol or class, described as its inbound endpoints are.
func (l *loader) findInbound(e *config.Element) (class.Class, bool) {
	protocol, javaClass := e.Attr("protocol"), e.Attr("class")
	for _, name := range l.classes.Names(sdk.KindStore) {
		c, found := l.classes.Find(sdk.KindStore, name)
		if !found || c.Inbound == nil {
			continue
		}
		if javaClass.Empty() && protocol.Is(c.Inbound.Protocol) || javaClass.Is(c.Name) || slices.ContainsFunc(c.Inbound.Classes, javaClass.Is) {
			c.Params, c.Check = c.Inbound.Params, c.CheckInbound
			return c, true
		}
	}
	e.Skip()
	written := javaClass
	if written.Empty() {
		written = protocol
	}
	switch {
	case written.Empty():
		e.Invalid(`<inboundEndpoint> needs protocol="…" or class="…"`)
	case strings.Contains(strings.ToLower(written.Raw), "kafka"):
		written.Unsupported("no plugin serves %s; %s", written.Trimmed(), installKafka)
	default:
		written.Unsupported("inbound endpoints for %q are not supported; take the messages with a proxy or an API", written.Trimmed())
	}
	return class.Class{}, false
}
