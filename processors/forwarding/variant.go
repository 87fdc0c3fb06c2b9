package forwarding

import (
	"slices"

	"github.com/esb/esb/processors/internal/policy"
	"github.com/esb/esb/sdk"
)

// Variant is a processor of your own that forwards, and has its own way to set a message aside. It
// takes all the parameters of forwarding, but refuses a fail store and max.delivery.drop, which ask
// for another end.
type Variant struct {
	Name, Version, Summary string
	// Params are the variant's own, and Check, which is optional, finds what is wrong with them.
	Params []sdk.Param
	Check  func(sdk.Params) []sdk.Finding
	// SetAside returns the [sdk.MoveTo] or [sdk.Inject] for a message whose attempts have run out, or
	// that got one of fail.status.codes. It is tried as a move to a fail store is: if it fails five
	// times, the processor deactivates and the message stays.
	SetAside func(sdk.Params) sdk.Decision
}

// Plugin returns the processor, for [sdk.Serve].
func (v Variant) Plugin() sdk.Plugin {
	c := class()
	c.Name, c.Summary = v.Name, v.Summary
	c.Classes = nil // WSO2's names stay with forwarding
	c.Check = v.Check
	c.SetAside = v.SetAside
	c.Params = slices.Concat(v.Params, c.Params)
	for i, p := range c.Params {
		if p.Name == policy.FailStore.Name {
			c.Params[i].Help = "refused, since " + v.Name + " sets a message aside itself"
		}
	}
	plugin := c.Plugin()
	plugin.Version = v.Version
	return plugin
}
