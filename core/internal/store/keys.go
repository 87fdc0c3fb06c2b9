package store

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"slices"
	"strings"

	"github.com/beevik/etree"

	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xmltree"
	"github.com/esb/esb/sdk"
)

// Enter returns the configuration that is current, which lasts until leave is called.
type Enter func() (env *flow.Env, leave func())

// OrderingKey returns the function that evaluates a processor's ordering.key on a stored message,
// or nil if the processor has none. A long key is given as its digest, since it is kept while its
// message waits.
func OrderingKey(enter Enter, x *expr.Expr) func(*budget.Claim, *sdk.Record) (string, error) {
	if x == nil {
		return nil
	}
	return func(memory *budget.Claim, r *sdk.Record) (string, error) {
		env, leave := enter()
		defer leave()
		key, err := keyOf(env, x, memory, env.FromRecord(r))
		if len(key) <= sha256.Size {
			// It may be a piece of the body's text, all of which it would keep.
			return strings.Clone(key), err
		}
		digest := sha256.Sum256([]byte(key))
		return string(digest[:]), nil
	}
}

// keyOf evaluates an expression for a key. It gives "" if the value is missing, empty or null, since
// a text such as "null" would be one key for all the messages that have none.
func keyOf(env *flow.Env, x *expr.Expr, memory *budget.Claim, m *message.Message) (string, error) {
	m.ChargeTo(memory)
	key, err := x.Text(env.Input(m))
	if err == nil {
		err = message.Plain(key).TakeForTree(memory)
	}
	err = cmp.Or(memory.Refusal(), err)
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
// logs why and gives "", which is no key: the message is stored all the same. If memory was only
// busy, the claim remembers that, and [Set.withValues] refuses the write.
func (s *Set) evaluate(d Definition, parameter string, memory *budget.Claim, r *sdk.Record) string {
	env, leave := s.env()
	defer leave()
	var value string
	err := flow.Guard(s.logger, func() (err error) {
		value, err = keyOf(env, d.Expressions[parameter], memory, env.FromRecord(r))
		return err
	})
	if err != nil && !errors.Is(err, budget.ErrBusy) {
		s.logger.Warn("a store's expression cannot be evaluated, so the message is stored without its value",
			"store", d.Name, "parameter", parameter, "id", r.ID, "error", err)
	}
	return value
}

// withValues returns a record with the values of a store's expression parameters, such as a Kafka
// key, in place of any that an earlier store kept. The idempotency key is left to [Set.storeOnce].
// It fails only with [budget.ErrBusy].
func (s *Set) withValues(d Definition, memory *budget.Claim, r *sdk.Record) (*sdk.Record, error) {
	if len(d.Expressions) == 0 {
		return r, nil
	}
	out := *r
	out.Properties = slices.DeleteFunc(slices.Clone(r.Properties), func(p sdk.Property) bool { return p.Scope == sdk.ParamScope })
	for parameter := range d.Expressions {
		if parameter != sdk.ParamIdempotencyKey {
			value := s.evaluate(d, parameter, memory, r)
			out.Properties = append(out.Properties, sdk.Property{Scope: sdk.ParamScope, Name: parameter, Value: value})
		}
	}
	return &out, memory.Refusal()
}

// allWithValues is withValues for records that are moved. One that has no business key gets the store's.
func (s *Set) allWithValues(d Definition, records []*sdk.Record) ([]*sdk.Record, error) {
	if len(d.Expressions) == 0 && d.TrackKey == nil {
		return records, nil
	}
	env, leave := s.env()
	defer leave()
	all := make([]*sdk.Record, len(records))
	for i, r := range records {
		r = s.withBusinessKey(d, flow.Write{Record: r})
		memory := env.Memory.NewClaim()
		var err error
		all[i], err = s.withValues(d, memory, r)
		memory.Release()
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}
