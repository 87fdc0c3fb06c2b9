package store

import (
	"slices"
	"strings"

	"github.com/beevik/etree"

	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xmltree"
	"github.com/esb/esb/sdk"
)

// Enter returns the configuration that is current, which lasts until leave is called.
type Enter func() (env *flow.Env, leave func())

// OrderingKey returns the function that evaluates a processor's ordering.key on a stored message,
// or nil if the processor has none.
func OrderingKey(enter Enter, x *expr.Expr) func(*sdk.Record) (string, error) {
	if x == nil {
		return nil
	}
	return func(r *sdk.Record) (string, error) {
		env, leave := enter()
		defer leave()
		return keyOf(env, x, message.FromRecord(r, env.Replies.MaxBody()))
	}
}

// keyOf evaluates an expression for a key. It gives "" if the value is missing, empty or null, since
// a text such as "null" would be one key for all the messages that have none.
func keyOf(env *flow.Env, x *expr.Expr, m *message.Message) (string, error) {
	key, err := x.Text(env.Input(m))
	if err != nil || isNoKey(key) {
		return "", err
	}
	return key, nil
}

// isNoKey goes by the text, because a JSON null that has passed through a property or a header is
// no more than that.
func isNoKey(text string) bool {
	text = strings.TrimSpace(text)
	if text == "" || text == "null" {
		return true
	}
	// The string value of an element with no text is its markup, such as <id/>.
	if elements := payload.ParseElements(text); elements != nil {
		return !slices.ContainsFunc(elements, hasContent)
	}
	if text[0] != '[' && text[0] != '{' {
		return false
	}
	v, err := jsontree.Parse([]byte(text))
	return err == nil && isEmpty(v)
}

// hasContent reports whether an element has text or an attribute, at any depth. xsi:nil does not count.
func hasContent(e *etree.Element) bool {
	isContent := func(a etree.Attr) bool { return !xmltree.IsDeclaration(a) && a.Key != "nil" }
	return strings.TrimSpace(xmltree.OwnText(e)) != "" ||
		slices.ContainsFunc(e.Attr, isContent) || slices.ContainsFunc(e.ChildElements(), hasContent)
}

// isEmpty looks into arrays because a path such as $..id gives a list of its matches, even of none.
func isEmpty(v *jsontree.Value) bool {
	switch v.Kind {
	case jsontree.Null:
		return true
	case jsontree.String:
		return strings.TrimSpace(v.Text) == ""
	case jsontree.Object:
		return len(v.Members) == 0
	case jsontree.Array:
		return !slices.ContainsFunc(v.Items, func(item *jsontree.Value) bool { return !isEmpty(item) })
	}
	return false
}

// evaluate gives the value of one of a store's expression parameters for a record. If that fails, it
// logs why and gives "", which is no key: the message is stored all the same.
func (s *Set) evaluate(d Definition, parameter string, r *sdk.Record) string {
	env, leave := s.env()
	defer leave()
	var value string
	err := s.guard.Run(s.logger, func() (err error) {
		value, err = keyOf(env, d.Expressions[parameter], message.FromRecord(r, env.Replies.MaxBody()))
		return err
	})
	if err != nil {
		s.statsOf(d.Name).keyLog.Warn(s.logger, "a store's expression cannot be evaluated, so the message is stored without its value",
			"store", d.Name, "parameter", parameter, "id", r.ID, "error", err)
	}
	return value
}

// withValues returns a record with the values of a store's expression parameters, such as a Kafka
// key, in place of any that an earlier store kept. The idempotency key is left to [Set.storeOnce].
func (s *Set) withValues(d Definition, r *sdk.Record) *sdk.Record {
	if len(d.Expressions) == 0 {
		return r
	}
	out := *r
	out.Properties = slices.DeleteFunc(slices.Clone(r.Properties), func(p sdk.Property) bool { return p.Scope == sdk.ParamScope })
	for parameter := range d.Expressions {
		if parameter != sdk.ParamIdempotencyKey {
			value := s.evaluate(d, parameter, r)
			out.Properties = append(out.Properties, sdk.Property{Scope: sdk.ParamScope, Name: parameter, Value: value})
		}
	}
	return &out
}
