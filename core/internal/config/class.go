package config

import "github.com/esb/esb/sdk"

// Class is the plugin that a class name led to.
type Class struct {
	sdk.Plugin
	// Origin says where the plugin was found.
	Origin string
	// Revision differs once the plugin has been replaced.
	Revision uint64
}
