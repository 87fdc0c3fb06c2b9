package core

import (
	"github.com/esb/esb/core/internal/action"
	"github.com/esb/esb/core/internal/class"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/plugins"
	"github.com/esb/esb/sdk"
)

// stores is what the set of open stores needs to know of a configuration.
func (c *Config) stores() store.Config {
	made := map[string]string{}
	for _, d := range c.set.Stores {
		if d.IsMessageStore() {
			made[d.Name+store.FailedSuffix] = d.Name
		}
	}
	for _, p := range c.set.Processors {
		made[p.FailStore()] = p.Store
		made[p.Name+action.RepliesSuffix] = p.Store
	}
	return store.Config{Stores: c.set.Stores, Made: made, Find: storeClasses(c.host)}
}

func storeClasses(host *plugins.Host) store.FindClass {
	return func(name string) (class.Class, bool) { return classes{host}.Find(sdk.KindStore, name) }
}
