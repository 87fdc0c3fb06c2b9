package mediator

import "github.com/esb/esb/core/internal/config"

// leavesBodyAlone reports whether a mediator is sure to neither read nor change the body. Those
// inside it are asked about in their turn.
func leavesBodyAlone(e *config.Element) bool {
	switch e.Name {
	case "send", "call", "respond", "loopback", "drop", "sequence", "in", "out":
		return true
	case "header":
		return e.Mentions([]string{"transport"}) && isConstant(e)
	case "log", "property", "propertyGroup":
		return isConstant(e)
	}
	return false
}

// isConstant reports whether an element has no expression, and no word that converts or logs the body.
func isConstant(e *config.Element) bool {
	return !e.HasAttrWithin("expression", "logFullPayload") && !e.Has("message") && !e.Mentions([]string{"messageType", "Content-Encoding", "full"})
}
