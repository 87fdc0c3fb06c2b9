package load

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

const (
	paramRedeliveries = "failure.retry.count"
	paramPause        = "failure.retry.interval"
	paramRestAfter    = "failure.suspend.after"
	paramRest         = "failure.suspend.period"
	paramConsumers    = "concurrent.consumers"
	paramSequential   = "sequential"
	paramCoordination = "coordination"

	// unsequentialWorkers stands for the thread pool to which WSO2 hands messages that need no order.
	unsequentialWorkers = 16
)

// Source is an <inboundEndpoint> or a <proxy> that takes messages from a broker. Its flow is among the
// set's Inbounds, under its name.
type Source struct {
	Name string
	// Plugin's Params are those of its inbound endpoints.
	Plugin config.Class
	// Params are the plugin's, and CoreParams those of the delivery loop.
	Params, CoreParams sdk.Params
	Policy             delivery.InboundPolicy
	// Files is what [store.DigestFiles] gave for Params.
	Files string
	// Fingerprint is the same for a source that can go on running through a reload.
	Fingerprint config.Fingerprint
}

// FailStore is where the source parks messages.
func (s Source) FailStore() string { return s.Name + store.FailedSuffix }

// inboundParams is what the core takes for every inbound endpoint, whatever its protocol.
var inboundParams = []sdk.Param{
	{Name: paramRedeliveries, Type: sdk.Int, Default: "-1", Help: "how often SET_ROLLBACK_ONLY brings a message again before it is parked; -1 is no limit"},
	{Name: paramPause, Type: sdk.Duration, Default: "1000", Help: "the pause before a message is brought again"},
	{Name: paramRestAfter, Type: sdk.Int, Help: "after so many rollbacks in a row, the pause is " + paramRest},
	{Name: paramRest, Type: sdk.Duration, Default: "60000", Help: "the longer pause"},
	{Name: "ack.window", Type: sdk.Int, Default: "64", Help: "how many mediated messages a crash may repeat"},
	{Name: paramConsumers, Type: sdk.Int, Help: "how many messages are mediated at once"},
	{Name: paramSequential, Type: sdk.Bool, Default: "true", Help: "false mediates several messages at once"},
	{Name: paramCoordination, Type: sdk.Bool, Help: "the broker gives each message to one node, whatever this says"},
	{Name: "interval", Ignored: true, Help: "messages are taken as they come"},
	{Name: "inbound.behavior", Ignored: true, Help: "messages are taken as they come"},
}

func (l *loader) addInbound(e *config.Element) {
	name := e.Need("name")
	isNew := l.Names.Define(flow.KindInbound, name)
	if protocol := e.Attr("protocol"); isNew && e.Attr("class").Empty() && (protocol.Is("http") || protocol.Is("https")) {
		if p := l.readParameters(cmp.Or(e.Child("parameters"), e)); !p.broken {
			p.lookUpSecrets()
			l.Services.AddInbound(&l.Names, e, p.given)
		} else {
			e.Skip()
		}
		return
	}
	plugin, found := l.findInbound(e)
	if !found || !isNew {
		e.Skip()
		return
	}
	l.Inbounds[name.Trimmed()] = flow.InboundFlow{
		Sequence: flow.Named(l.Names.Require(flow.KindSequence, e.Need("sequence"))),
		OnFault:  flow.Named(cmp.Or(l.Names.Refer(flow.KindSequence, e.Attr("onError")), flow.FaultSequence)),
	}
	plugin.Params = plugin.Inbound.Params
	l.addSource(name.Trimmed(), plugin, l.readParameters(cmp.Or(e.Child("parameters"), e)), !e.Attr("suspend").Bool(false))
}

func (l *loader) addSource(name string, plugin config.Class, p *parameters, active bool) {
	plugin.Check = plugin.CheckInbound
	p.artifact = fmt.Sprintf("inbound endpoint %q: ", name)
	core := slices.Clone(inboundParams)
	for alias, name := range plugin.Inbound.Aliases {
		if i := slices.IndexFunc(core, func(p sdk.Param) bool { return p.Name == name }); i >= 0 {
			core[i].Aliases = append(slices.Clip(core[i].Aliases), alias)
		}
	}
	values := p.resolve(plugin.Plugin, core, &l.Names)
	for name, limits := range map[string][2]int{"ack.window": {0, delivery.MaxAckWindow}, paramRestAfter: {1, math.MaxInt32}, paramConsumers: {1, delivery.MaxWorkers}} {
		least, most := limits[0], limits[1]
		if n := values.Int(name); values[name] != "" && (n < least || n > most) {
			p.position(name).Invalid("%s is %d; write a number from %d to %d", name, n, least, most)
		}
	}
	source := Source{
		Name: name, Plugin: plugin, Params: only(values, plugin.Params), Policy: inboundPolicy(name, plugin.Inbound, values),
		CoreParams:  sdk.Params{"is.active": strconv.FormatBool(active), "ack.window": values["ack.window"]},
		Fingerprint: config.FingerprintOf(name, active, p.fingerprint(plugin, values)),
	}
	source.Files = store.DigestFiles(plugin.Description, source.Params)
	l.Sources = append(l.Sources, source)
	l.Transports[plugin.Name] = plugin
}

func inboundPolicy(name string, protocol *sdk.Inbound, values sdk.Params) delivery.InboundPolicy {
	policy := delivery.InboundPolicy{
		Name:          name,
		Redeliveries:  values.Int(paramRedeliveries),
		Pause:         max(values.Duration(paramPause), time.Millisecond),
		RestAfter:     values.Int(paramRestAfter),
		Rest:          max(values.Duration(paramRest), time.Millisecond),
		Workers:       values.Int(paramConsumers),
		DeliveryCount: protocol.DeliveryCount,
		Redelivered:   protocol.Redelivered,
	}
	if !values.Bool(paramSequential) {
		policy.Workers = max(policy.Workers, unsequentialWorkers)
	}
	return policy
}

// findInbound returns the plugin for a protocol or class.
func (l *loader) findInbound(e *config.Element) (config.Class, bool) {
	protocol, javaClass := e.Attr("protocol"), e.Attr("class")
	if c, found := l.findStorePlugin(func(c config.Class) bool {
		return c.Inbound != nil &&
			(javaClass.Empty() && protocol.Is(c.Inbound.Protocol) || javaClass.Is(c.Name) || slices.ContainsFunc(c.Inbound.Classes, javaClass.Is))
	}); found {
		return c, true
	}
	written := javaClass
	if written.Empty() {
		written = protocol
	}
	broker := slices.IndexFunc(brokerPlugins, func(name string) bool { return strings.Contains(strings.ToLower(written.Raw), name) })
	switch {
	case written.Empty():
		e.Invalid(`<inboundEndpoint> needs protocol="…" or class="…"`)
	case broker >= 0:
		written.Unsupported("no plugin serves %s; %s", written.Trimmed(), install(brokerPlugins[broker]))
	default:
		written.Unsupported("inbound endpoints for %q are not supported; take the messages with a proxy or an API", written.Trimmed())
	}
	return config.Class{}, false
}
