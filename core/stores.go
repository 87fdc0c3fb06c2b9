package core

import (
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/plugins/host"
	"github.com/esb/esb/sdk"
)

// stores is what the set of open stores needs to know of a configuration.
func (c *Config) stores() store.Config {
	stores := store.Config{Stores: c.set.Stores, Made: map[string]string{}, Find: storeClasses(c.plugins)}
	for _, d := range c.set.Stores {
		stores.Made[d.Name+store.FailedSuffix] = d.Name
	}
	for name, onNode := range stores.DefersOnNode() {
		if onNode {
			stores.Made[name+store.DeferredSuffix] = name
		}
	}
	for _, p := range c.set.Processors {
		stores.Made[p.FailStore()] = p.Store
		stores.Made[p.Name+delivery.RepliesSuffix] = p.Store
	}
	for _, s := range c.set.Sources {
		stores.Made[s.FailStore()] = ""
		stores.Inbounds = append(stores.Inbounds, store.Definition{Name: s.Name, Plugin: s.Plugin, Params: s.Params, Files: s.Files, Inbound: true})
	}
	return stores
}

func storeClasses(plugins *host.Plugins) store.FindClass {
	return func(name string) (config.Class, bool) { return classes{plugins}.Find(sdk.KindStore, name) }
}
