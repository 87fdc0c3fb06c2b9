package store

import (
	"github.com/esb/esb/sdk"
)

// Capabilities is what an open store offers beyond [sdk.Store]. Each is nil or false if it does not.
type Capabilities struct {
	Counter      sdk.Counter
	Browser      sdk.Browser
	StateKeeper  sdk.StateKeeper
	Deferrer     sdk.Deferrer
	AcksAnyOrder bool
}

// capabilitiesOf goes by the description, because a store in another process has every method.
func capabilitiesOf(store sdk.Store, plugin sdk.Description) Capabilities {
	var c Capabilities
	for _, declared := range plugin.Capabilities {
		switch declared {
		case sdk.CanCount:
			c.Counter, _ = store.(sdk.Counter)
		case sdk.CanBrowse:
			c.Browser, _ = store.(sdk.Browser)
		case sdk.KeepsState:
			c.StateKeeper, _ = store.(sdk.StateKeeper)
		case sdk.CanDefer:
			c.Deferrer, _ = store.(sdk.Deferrer)
		case sdk.AcksAnyOrder:
			c.AcksAnyOrder = true
		default:
			// The others are known before a store opens: see Definition.
		}
	}
	return c
}
