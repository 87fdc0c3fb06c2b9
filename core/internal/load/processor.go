package load

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/pool"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/sdk"
)

// Processor is a <messageProcessor>.
type Processor struct {
	Name, Store string
	Plugin      config.Class
	// Params are the plugin's, and CoreParams those of every processor.
	Params, CoreParams sdk.Params
	// Policy is the plugin's processor, made from Params.
	Policy sdk.Processor
	// Key is the ordering key, or nil. TTL is the store's.
	Key *expr.Expr
	TTL time.Duration
	// given is the fingerprint of the element.
	given config.Fingerprint
	// modeAt is where retry.mode is written, or else the element.
	modeAt config.Pos
}

// FailStore is where the processor parks the messages that expire, and an operator those that block it.
func (p Processor) FailStore() string {
	return cmp.Or(p.Params["message.processor.failMessagesStore"], p.Store+store.FailedSuffix)
}

// Fingerprint is the same for a processor that can go on running through a reload.
func (p Processor) Fingerprint() config.Fingerprint { return config.FingerprintOf(p.given, p.TTL) }

// Settings tells the plugin, with its version and parameters, from others. Unlike the fingerprint it covers no secret, and may be stored.
func (p Processor) Settings() string {
	hash := crc32.NewIEEE()
	fmt.Fprintf(hash, "%q %q;", p.Plugin.Name, p.Plugin.Version)
	for _, param := range p.Plugin.Params {
		if value := p.Params[param.Name]; value != "" && !param.Secret {
			fmt.Fprintf(hash, "%q=%q;", param.Name, credential.MaskSecrets(value))
		}
	}
	return hex.EncodeToString(hash.Sum(nil))
}

func (l *loader) addProcessor(e *config.Element) {
	name, storeName := e.Need("name"), l.Names.Require(flow.KindStore, e.Need("messageStore"))
	isNew := l.Names.Define(flow.KindProcessor, name)
	plugin, found := l.findClass(sdk.KindProcessor, e, e.Need("class"))
	if !found {
		return
	}
	p := l.readParameters(e)
	if target := e.Attr("targetEndpoint"); !target.Empty() {
		// As in Synapse, the attribute beats the parameter.
		if beaten := p.given[message.TargetEndpoint]; !beaten.Empty() && beaten.Trimmed() != target.Trimmed() {
			beaten.Report(sdk.Ignored, "the attribute targetEndpoint beats this parameter; remove one")
		}
		p.given[message.TargetEndpoint] = target
	}
	values := p.resolve(plugin.Plugin, delivery.Params, &l.Names)
	d := Processor{
		Name: name.Trimmed(), Store: storeName, Plugin: plugin,
		Params: only(values, plugin.Params), CoreParams: only(values, delivery.Params), Key: p.expressions[delivery.ParamOrderingKey],
	}
	d.modeAt = p.position(delivery.ParamRetryMode)
	d.given = config.FingerprintOf(d.Name, d.Store, p.fingerprint(plugin, values))
	for _, param := range plugin.Params {
		if param.Type == sdk.StoreName && storeName != "" && values[param.Name] == storeName {
			p.position(param.Name).Invalid("%s is the store that the processor reads, so a message would go round for ever; name another", param.Name)
		}
	}
	if !p.broken {
		l.makePolicy(&d, p)
	}
	if isNew {
		l.Processors = append(l.Processors, d)
	}
}

var targetKinds = map[sdk.Action]flow.Kind{
	sdk.ActionSend: flow.KindEndpoint, sdk.ActionInject: flow.KindSequence, sdk.ActionMove: flow.KindStore,
}

func (l *loader) makePolicy(d *Processor, p *parameters) {
	policy, err := pool.Get(l.pool, d.given, func() (sdk.Processor, error) { return d.Plugin.NewProcessor(d.Params) })
	if err != nil {
		p.owner.Invalid("%s refuses its parameters: %v", d.Plugin.Name, err)
		return
	}
	d.Policy = policy
	l.checkPlan(*d, p)
}

func (l *loader) checkPlan(d Processor, p *parameters) {
	plan := d.Policy.Plan()
	p.report("", delivery.Check(d.CoreParams, plan))
	kind, refers := targetKinds[plan.First.Action]
	for _, param := range d.Plugin.Params {
		// A declared name is checked already, at its own position.
		refers = refers && (referenceKinds[param.Type] != kind || d.Params[param.Name] != plan.First.Target)
	}
	if refers && kind == flow.KindStore && plan.First.Target == d.Store {
		p.owner.Invalid("%s moves each message to the store that it reads, for ever; give it another store", d.Plugin.Name)
	}
	if refers {
		l.Names.Require(kind, config.Value{Pos: p.owner.Pos, Raw: plan.First.Target})
	}
}
