// Package decision says which decisions esb can carry out, so that the delivery loop and the test
// kit for processors refuse the same ones in the same words.
package decision

import (
	"errors"
	"fmt"

	"github.com/esb/esb/sdk"
)

// Check returns why a decision cannot be carried out, or nil.
func Check(d sdk.Decision) error {
	switch d.Action {
	case sdk.ActionSend, sdk.ActionDrop, sdk.ActionDeactivate:
		return nil
	case sdk.ActionInject, sdk.ActionMove:
		if d.Target == "" {
			return fmt.Errorf("the decision to %s names no target", d.Action)
		}
		return nil
	case "":
		return errors.New("the decision is empty")
	}
	// A plugin can send an action of any length, and this text goes into logs.
	return fmt.Errorf("esb knows no action %.100q", d.Action)
}
