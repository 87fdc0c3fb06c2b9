// Package enrich copies or moves a part of a message to another place in it: as XML where XPath
// names the place, and as JSON where json-eval does. A change is made whole or not at all.
package enrich

import (
	"errors"
	"fmt"
	"strings"

	"github.com/beevik/etree"

	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/query"
	"github.com/esb/esb/internal/xmltree"
)

// The types of place. Inline is only a source, and Key, the name of a JSON member, only a target.
const (
	Custom   = "custom"
	Body     = "body"
	Envelope = "envelope"
	Property = "property"
	Inline   = "inline"
	Key      = "key"
)

// The actions.
const (
	Replace = "replace"
	Child   = "child"
	Sibling = "sibling"
	Remove  = "remove"
)

// Place is a source or a target.
type Place struct {
	Type     string
	Path     *expr.Expr
	Property string
}

func (p Place) isJSONPath() bool { return p.Path != nil && p.Path.IsJSON() }

// Change is an <enrich>.
type Change struct {
	Source, Target Place
	Inline         func(expr.Input) (message.Value, error)
	Action         string
	// Move takes the source out of the body, except for XML that goes to a property.
	Move bool
}

// Check refuses the pairs that Synapse refuses.
func (c Change) Check() error {
	from, to := c.Source.Type, c.Target.Type
	switch {
	case from == Envelope && to != Property, to == Envelope && from != Property && from != Inline, from == Body && to == Body:
		return fmt.Errorf("a source of type %s cannot go to a target of type %s; go by way of a property", from, to)
	case c.Action == Remove && (!c.Source.isJSONPath() || to != Body && to != Property):
		return errors.New(`action="remove" needs a json-eval(…) source, and a target of type body or property`)
	case to == Key && !c.Target.isJSONPath(), c.Target.isJSONPath() && !c.Target.Path.ReadsBody():
		return errors.New("this target needs a json-eval(…) path into the body")
	case (to == Envelope || to == Key) && c.Action != Replace:
		return fmt.Errorf("a target of type %s can only be replaced; remove action", to)
	}
	return nil
}

// content is what a source gives: elements, or JSON, or else text.
type content struct {
	elements []*etree.Element
	json     *jsontree.Value
	text     string
	// whole is the body that the content is all of.
	whole *payload.Payload
}

func (c content) String() string {
	switch {
	case c.elements != nil:
		return xmltree.String(c.elements...)
	case c.json != nil:
		return query.JSONText(c.json)
	}
	return c.text
}

// Apply makes the change.
func (c Change) Apply(m expr.Input) error {
	if c.Action == Remove {
		return c.remove(m)
	}
	from, err := c.read(m)
	if err != nil {
		return err
	}
	switch {
	case c.Target.Type == Property:
		return c.toProperty(m, from)
	case from.whole != nil && c.Action == Replace && c.restores(m, from):
		m.PutBack(*from.whole)
		return nil
	case c.Target.Type == Envelope:
		return toEnvelope(m, from)
	case c.Target.isJSONPath():
		return c.toJSONPath(m, from)
	case c.Target.Type == Body && c.Action == Replace:
		return replaceBody(m, from)
	case c.Target.Type == Body && m.Payload.Kind() == payload.JSON && from.elements == nil:
		return errors.New(`a JSON body can only be replaced; to add to it, give the target xpath="json-eval($)"`)
	}
	return m.Edit(func(envelope *etree.Element) error { return c.toXML(m, envelope, from) })
}

// restores reports whether a saved body goes back to where it came from. The content of a Body that
// goes into a SOAP message keeps that message's envelope.
func (c Change) restores(m expr.Input, from content) bool {
	if len(from.elements) == 1 && payload.IsEnvelope(from.elements[0]) {
		return c.Target.Type == Envelope
	}
	return c.Target.Type == Body && !from.whole.Kind().IsSOAP() && !m.Payload.Kind().IsSOAP()
}

func (c Change) read(m expr.Input) (content, error) {
	switch c.Source.Type {
	case Inline:
		v, err := c.Inline(m)
		return contentOf(v), err
	case Property:
		v, set := m.Property(message.Default, c.Source.Property)
		if !set {
			return content{}, fmt.Errorf("the source, the property %q, is not set", c.Source.Property)
		}
		from := contentOf(v)
		if body, whole := v.Body(); whole {
			from.whole = &body
		}
		return from, nil
	case Custom:
		r, err := c.Source.Path.Eval(m)
		if err == nil && (r.Missing || r.Null) {
			err = errors.New("the source matches nothing")
		}
		if elements := r.Elements(); elements != nil {
			return content{elements: elements}, err
		}
		return content{json: r.JSON, text: r.String()}, err
	}
	if c.Source.Type == Body && m.Payload.Kind() == payload.JSON {
		v, err := m.Payload.JSON()
		return content{json: v}, err
	}
	e, err := m.Payload.Envelope()
	if c.Source.Type == Body {
		e = xmltree.First(payload.Body(e))
	}
	if e == nil {
		return content{}, err
	}
	return content{elements: []*etree.Element{e}}, nil
}

func contentOf(v message.Value) content {
	switch v.Type {
	case message.XMLType:
		return content{elements: xmltree.Markup(v.Text)}
	case "":
		return content{text: v.Text}
	}
	// Numbers, booleans and JSON keep their type in a JSON body.
	parsed, _ := jsontree.Parse([]byte(v.Text))
	return content{json: parsed, text: v.Text}
}

// structured returns text that is a JSON object or array as that, since a property holds JSON as text.
func (c content) structured() *jsontree.Value {
	if text := strings.TrimSpace(c.text); c.json == nil && (strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[")) {
		v, _ := jsontree.Parse([]byte(text))
		return v
	}
	return c.json
}

func (c Change) toProperty(m expr.Input, from content) error {
	value := message.Value{Text: from.String()}
	old, _ := m.Property(message.Default, c.Target.Property)
	switch had, tree := contentOf(old).elements, contentOf(old).structured(); {
	case c.Action != Replace && had == nil && tree != nil:
		if err := addTo(tree, c.asJSON(from)); err != nil {
			return err
		}
		value = message.Value{Type: old.Type, Text: tree.String()}
	case from.elements == nil:
	case c.Action == Child && had != nil:
		xmltree.Append(had[0], from.elements...)
		value = message.Value{Type: message.XMLType, Text: xmltree.String(had...)}
	case c.Action == Sibling && had != nil:
		value = message.Value{Type: message.XMLType, Text: old.Text + value.Text}
	default:
		value.Type = message.XMLType
	}
	if c.Action == Replace && (c.Source.Type == Body || c.Source.Type == Envelope) {
		value = value.WithBody(m.Payload)
	}
	if c.movesJSON() {
		if err := editJSON(m, func(root *jsontree.Value) (*jsontree.Value, error) { return root, c.deleteSource(m, root) }); err != nil {
			return err
		}
	}
	m.SetProperty(message.Default, c.Target.Property, value)
	return nil
}
