package store

import (
	"cmp"
	"slices"
	"time"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/sdk"
)

// Definition is a <messageStore>.
type Definition struct {
	Name   string
	Plugin config.Class
	Params sdk.Params
	// Failover takes the store mediator's message when this store cannot.
	Failover string
	// Beside names the configured store that this one was made next to, or with Inbound, the inbound
	// endpoint. Params are then that one's.
	Beside  string
	Inbound bool
	// DeferredOf names the store whose deferred messages wait in this one, which esb has made for them.
	DeferredOf string
	// Files is what [DigestFiles] gave for Params.
	Files string
	// TTL is how old a message may be when it is delivered, or 0 for any age.
	TTL time.Duration
	// Expressions are the parameters that each message gives a value.
	Expressions map[string]*expr.Expr
	// TrackKey gives a message's business key. It may be nil.
	TrackKey *expr.Expr
	// IgnoresChanges is idempotency.compare set to false: a repeat with another body is not parked.
	IgnoresChanges bool
}

// ChecksRepeats reports whether the store has an idempotency key.
func (d Definition) ChecksRepeats() bool { return d.Expressions[sdk.ParamIdempotencyKey] != nil }

// KeepsData reports whether the store's messages are in the data directory.
func (d Definition) KeepsData() bool { return has(d.Plugin, sdk.KeepsData) }

// IsDurable reports whether the store keeps its messages when esb stops.
func (d Definition) IsDurable() bool { return has(d.Plugin, sdk.Durable) }

func has(plugin config.Class, c sdk.Capability) bool { return slices.Contains(plugin.Capabilities, c) }

// Config is what a configuration says of stores.
type Config struct {
	Stores []Definition
	// Inbounds has the plugin and the parameters of each inbound endpoint on a broker, from which its
	// fail store is made. The endpoint itself is no store.
	Inbounds []Definition
	// Made maps the name of each store that may be made on first need to the one that it is made
	// beside, or to "" for an inbound endpoint's.
	Made map[string]string
	Find FindClass
}

// FindClass returns the store plugin that answers to a class. Nil finds none.
type FindClass func(name string) (config.Class, bool)

// named passes over a plugin that only answers to the name, since that has another folder.
func (find FindClass) named(name string) (config.Class, bool) {
	if find == nil {
		return config.Class{}, false
	}
	plugin, found := find(name)
	if !found || plugin.Name != name {
		return config.Class{}, false
	}
	return plugin, true
}

// replaces reports whether the configuration has another version of a plugin, or none.
func (c Config) replaces(plugin config.Class) bool {
	now, installed := c.Find.named(plugin.Name)
	return !installed || now.Revision != plugin.Revision
}

// fingerprint covers what the store is opened with. The rest of a definition changes under an open store.
func (d Definition) fingerprint() config.Fingerprint {
	return config.FingerprintOf(d.Plugin.Revision, d.Beside, d.Inbound, d.DeferredOf, d.Params, d.Files)
}

// derive returns the definition of a store that is made beside d.
func (d Definition) derive(name string) Definition {
	return Definition{Name: name, Plugin: d.Plugin, Params: d.Params, Files: d.Files, Inbound: d.Inbound, Beside: cmp.Or(d.Beside, d.Name)}
}

// index is a configuration's definitions by name.
type index struct {
	stores, inbounds map[string]Definition
	// deferredPlugin is the zero value if [DeferredClass] is not installed.
	deferredPlugin config.Class
}

func (c Config) index() index {
	plugin, _ := c.Find.named(DeferredClass)
	return index{stores: byName(c.Stores), inbounds: byName(c.Inbounds), deferredPlugin: plugin}
}

func byName(definitions []Definition) map[string]Definition {
	named := make(map[string]Definition, len(definitions))
	for _, d := range definitions {
		named[d.Name] = d
	}
	return named
}

// parent returns the store or inbound endpoint that d was made beside, if that is configured.
func (x index) parent(d Definition) (Definition, bool) {
	parents := x.stores
	if d.Inbound {
		parents = x.inbounds
	}
	parent, found := parents[d.Beside]
	return parent, found
}

// has reports whether the configuration has a store, or what it was made beside.
func (x index) has(d Definition) bool {
	_, itself := x.stores[d.Name]
	if _, stillDefers := x.deferredOf(d.DeferredOf); stillDefers {
		return true
	}
	parent, hasParent := x.parent(d)
	// A durable one stays behind when its parent changes its class. Any other is carried over by Need.
	return itself || hasParent && (parent.Plugin.Name == d.Plugin.Name || !d.IsDurable())
}

// successor is what an open store becomes under the configuration.
func (x index) successor(d Definition, find FindClass) Definition {
	if configured, ok := x.stores[d.Name]; ok {
		return configured
	}
	if deferred, ok := x.deferredOf(d.DeferredOf); ok {
		return deferred
	}
	if parent, ok := x.parent(d); ok && parent.Plugin.Name == d.Plugin.Name {
		return parent.derive(d.Name)
	}
	// One process serves all the stores of a class, those that wait to be pruned included.
	if plugin, installed := find.named(d.Plugin.Name); installed {
		d.Plugin.OpenStore = plugin.OpenStore
		d.Plugin.Revision = plugin.Revision
	}
	return d
}
