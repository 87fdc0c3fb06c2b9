package endpoint

import (
	"fmt"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
)

// maxSetting bounds a credential that is taken from a message.
const maxSetting = 16 << 10

// setting is a value in <authentication> or <sign>: a text that is known at load, or an {expression}.
type setting struct {
	name string
	// text is empty for an expression, and for a value that could not be had.
	text       string
	expression *expr.Expr
}

func (s setting) isFixed() bool { return s.expression == nil }

// readSetting reads a value that must be given. Its expression may use the prefixes of e.
func readSetting(written config.Value, e *config.Element) setting {
	s := setting{name: written.Name}
	if written.Empty() {
		written.Invalid("<%s> needs a value for %s", e.Name, written.Name)
		return s
	}
	injected, found := written.Injected()
	text := injected.Trimmed()
	// What came from a variable or a secret's file is never an expression, whatever it looks like.
	mayBeExpression := injected.Raw == written.Raw && strings.HasSuffix(text, "}")
	switch {
	case !found:
	case text == "":
		written.Invalid("%s is empty; give it a value", written.Name)
	case mayBeExpression && strings.HasPrefix(text, "${"):
		written.Unsupported("${…} expressions are not supported; write {XPATH} or {json-eval(…)}")
	case mayBeExpression && strings.HasPrefix(text, "{"):
		s.expression = expr.Key(written, e)
	default:
		s.text = text
	}
	return s
}

// readSecret is readSetting for a value that esb must never show.
func readSecret(written config.Value, e *config.Element) setting {
	s := readSetting(written, e)
	if !s.isFixed() {
		expr.NeedSecrets(written)
	} else if s.text != "" {
		written.Secret() // has it masked
	}
	return s
}

// settingReader gives the values of settings for one message, and keeps the first error.
type settingReader struct {
	// mc may be nil if all the settings are fixed.
	mc  *flow.Context
	err error
}

func (r *settingReader) read(s setting) string {
	if s.isFixed() || r.err != nil {
		return s.text
	}
	text, err := s.expression.Name(r.mc.Input)
	switch {
	case err != nil:
		r.err = fmt.Errorf("%s: %w", s.name, err)
	case text == "":
		r.err = fmt.Errorf("the expression of %s gives nothing for this message", s.name)
	case len(text) > maxSetting:
		r.err = fmt.Errorf("the expression of %s gives over %d KiB", s.name, maxSetting>>10)
	default:
		// It may be a part of the body, all of which a token request would then keep in memory.
		return strings.Clone(text)
	}
	return ""
}
