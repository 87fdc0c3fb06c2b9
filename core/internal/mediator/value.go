package mediator

import (
	"strings"

	"github.com/esb/esb/core/internal/config"
)

// literal reads the value of an element that takes value or expression.
func literal(e *config.Element) config.Value {
	value := e.Attr("value")
	if expression := e.Attr("expression"); expression.Set {
		expression.Unsupported("expressions are not supported; write a fixed value")
	} else if !value.Set {
		e.Invalid(`<%s> needs value="…"`, e.Name)
	}
	return value
}

// fixedKey refuses a name that is given as {expression}.
func fixedKey(key config.Value) config.Value {
	if strings.HasPrefix(key.Trimmed(), "{") {
		key.Unsupported("%s from an expression is not supported; write a name", key.Name)
		key.Raw = ""
	}
	return key
}
