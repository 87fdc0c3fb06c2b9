// Package enrich copies or moves a part of a message to another place in it: as XML where XPath
// names the place, and as JSON where json-eval does. A change is made whole or not at all.
package enrich

import (
	"errors"
	"fmt"
	"slices"

	"github.com/beevik/etree"

	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/payload"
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

// inJSON reports whether the place is found in a JSON tree, rather than among nodes.
func (p Place) inJSON() bool { return p.Path.Places() != nil }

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
	case c.Action == Remove && (!c.Source.inJSON() || to != Body && to != Property):
		return errors.New(`action="remove" needs a json-eval(…) source, and a target of type body or property`)
	case to == Key && !c.Target.inJSON(), c.Target.inJSON() && !c.Target.Path.Places().InBody():
		return errors.New("this target needs a json-eval(…) path into the body")
	case (to == Envelope || to == Key) && c.Action != Replace:
		return fmt.Errorf("a target of type %s can only be replaced; remove action", to)
	}
	return nil
}

// content is what a source gives. elements or json is set for what was selected, or has a type that
// says so. As in Synapse, a STRING goes into an element as text, even one that is XML or JSON.
type content struct {
	elements []*etree.Element
	json     *jsontree.Value
	// value is set unless the content was selected.
	value message.Value
}

// asValue is the content as a property keeps it.
func (c content) asValue() message.Value {
	switch {
	case c.value.Type == message.XMLType:
		return c.value
	case c.elements != nil:
		return message.OfElements(c.elements...)
	case c.json != nil:
		return message.OfJSON(c.json)
	}
	return c.value.WithType("")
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
	case c.restores(m, from):
		body, _ := from.value.Body()
		m.PutBack(body)
		return nil
	case c.Target.Type == Envelope:
		return toEnvelope(m, from)
	case c.Target.inJSON():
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
	body, whole := from.value.Body()
	if !whole || c.Action != Replace {
		return false
	}
	if len(from.elements) == 1 && payload.IsEnvelope(from.elements[0]) {
		return c.Target.Type == Envelope
	}
	return c.Target.Type == Body && !body.Kind().IsSOAP() && !m.Payload.Kind().IsSOAP()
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
		return contentOf(v), nil
	case Custom:
		r, err := c.Source.Path.Eval(m)
		if err == nil && (r.Missing || r.Null) {
			err = errors.New("the source matches nothing")
		}
		if elements := r.Elements(); elements != nil {
			return content{elements: elements}, err
		}
		if r.JSON != nil {
			return content{json: r.JSON}, err
		}
		return content{value: r.Value()}, err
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
		return content{elements: v.Elements(), value: v}
	case "":
		return content{value: v}
	}
	// Numbers, booleans and JSON keep their type in a JSON body.
	return content{json: v.JSON(), value: v}
}

// tree returns the content if it is JSON, in a STRING too.
func (c content) tree() *jsontree.Value {
	if c.json != nil {
		return c.json
	}
	return c.value.JSON()
}

// markup returns the content if it is XML, in a STRING too.
func (c content) markup() []*etree.Element {
	if c.elements != nil {
		return c.elements
	}
	return c.value.Elements()
}

func (c Change) toProperty(m expr.Input, from content) error {
	value, err := c.newProperty(m, from)
	if err != nil {
		return err
	}
	if c.movesJSON() {
		err := editJSON(m, func(root *jsontree.Value) (*jsontree.Value, error) { return root, c.deleteSource(m, root) })
		if err != nil {
			return err
		}
	}
	m.SetProperty(message.Default, c.Target.Property, value)
	return nil
}

// newProperty changes copies, since other branches may share the old value's trees.
func (c Change) newProperty(m expr.Input, from content) (message.Value, error) {
	if c.Action == Replace && (c.Source.Type == Body || c.Source.Type == Envelope) {
		return from.asValue().WithBody(m.Payload), nil
	}
	old, _ := m.Property(message.Default, c.Target.Property)
	switch {
	case c.Action == Replace:
	case old.JSON() != nil:
		tree := old.JSON().Copy()
		err := addTo(tree, c.asJSON(from))
		return message.OfJSON(tree).WithType(old.Type), err
	case from.elements == nil || old.Type != message.XMLType || old.Elements() == nil:
	case c.Action == Child:
		elements := slices.Clone(old.Elements())
		elements[0] = xmltree.Copy(elements[0])
		xmltree.Append(elements[0], from.elements...)
		return message.OfElements(elements...), nil
	default:
		return message.OfElements(slices.Concat(old.Elements(), from.elements)...), nil
	}
	return from.asValue(), nil
}
