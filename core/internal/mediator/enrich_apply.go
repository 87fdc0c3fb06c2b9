package mediator

import (
	"errors"
	"fmt"
	"slices"

	"github.com/beevik/etree"

	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xmltree"
)

// This file copies or moves a part of a message to another place in it: as XML where XPath
// names the place, and as JSON where json-eval does. A change is made whole or not at all.

// The types of place. Inline is only a source, and Key, the name of a JSON member, only a target.
const (
	placeCustom   = "custom"
	placeBody     = "body"
	placeEnvelope = "envelope"
	placeProperty = "property"
	placeInline   = "inline"
	placeKey      = "key"
)

// The actions.
const (
	enrichReplace = "replace"
	enrichChild   = "child"
	enrichSibling = "sibling"
	enrichRemove  = "remove"
)

// enrichPlace is a source or a target.
type enrichPlace struct {
	Type     string
	Path     *expr.Expr
	Property string
}

// inJSON reports whether the place is found in a JSON tree, rather than among nodes.
func (p enrichPlace) inJSON() bool { return p.Path.Places() != nil }

// enrichment is an <enrich>.
type enrichment struct {
	Source, Target enrichPlace
	Inline         func(expr.Input) (message.Value, error)
	Action         string
	// Move takes the source out of the body, except for XML that goes to a property.
	Move bool
}

// Check refuses the pairs that Synapse refuses.
func (c enrichment) Check() error {
	from, to := c.Source.Type, c.Target.Type
	switch {
	case from == placeEnvelope && to != placeProperty, to == placeEnvelope && from != placeProperty && from != placeInline, from == placeBody && to == placeBody:
		return fmt.Errorf("a source of type %s cannot go to a target of type %s; go by way of a property", from, to)
	case c.Action == enrichRemove && (!c.Source.inJSON() || to != placeBody && to != placeProperty):
		return errors.New(`action="remove" needs a json-eval(…) source, and a target of type body or property`)
	case to == placeKey && !c.Target.inJSON(), c.Target.inJSON() && !c.Target.Path.Places().InBody():
		return errors.New("this target needs a json-eval(…) path into the body")
	case (to == placeEnvelope || to == placeKey) && c.Action != enrichReplace:
		return fmt.Errorf("a target of type %s can only be replaced; remove action", to)
	}
	return nil
}

// enrichContent is what a source gives. elements or json is set for what was selected, or has a type that
// says so. As in Synapse, a STRING goes into an element as text, even one that is XML or JSON.
type enrichContent struct {
	elements []*etree.Element
	json     *jsontree.Value
	// value is set unless the content was selected.
	value message.Value
}

// asValue is the content as a property keeps it.
func (c enrichContent) asValue(memory *budget.Claim) (message.Value, error) {
	switch {
	case c.value.Type == message.XMLType:
		return c.value, nil
	case c.elements != nil:
		return message.WriteElements(memory, c.elements...)
	case c.json != nil:
		return message.WriteJSON(memory, c.json)
	}
	return c.value.WithType(""), nil
}

// Apply makes the change.
func (c enrichment) Apply(m expr.Input) error {
	if c.Action == enrichRemove {
		return c.remove(m)
	}
	from, err := c.read(m)
	if err != nil {
		return err
	}
	switch {
	case c.Target.Type == placeProperty:
		return c.toProperty(m, from)
	case c.restores(m, from):
		body, _ := from.value.Body()
		m.PutBack(body)
		return nil
	case c.Target.Type == placeEnvelope:
		return toEnvelope(m, from)
	case c.Target.inJSON():
		return c.toJSONPath(m, from)
	case c.Target.Type == placeBody && c.Action == enrichReplace:
		return replaceBody(m, from)
	case c.Target.Type == placeBody && m.Payload.Kind() == payload.JSON && from.elements == nil:
		return errors.New(`a JSON body can only be replaced; to add to it, give the target xpath="json-eval($)"`)
	}
	return m.Edit(func(envelope *etree.Element) error { return c.toXML(m, envelope, from) })
}

// restores reports whether a saved body goes back to where it came from. The content of a Body that
// goes into a SOAP message keeps that message's envelope.
func (c enrichment) restores(m expr.Input, from enrichContent) bool {
	body, whole := from.value.Body()
	if !whole || c.Action != enrichReplace {
		return false
	}
	if len(from.elements) == 1 && payload.IsEnvelope(from.elements[0]) {
		return c.Target.Type == placeEnvelope
	}
	return c.Target.Type == placeBody && !body.Kind().IsSOAP() && !m.Payload.Kind().IsSOAP()
}

func (c enrichment) read(m expr.Input) (enrichContent, error) {
	switch c.Source.Type {
	case placeInline:
		v, err := c.Inline(m)
		if err != nil {
			return enrichContent{}, err
		}
		return contentOf(m, v)
	case placeProperty:
		v, set := m.Property(message.Default, c.Source.Property)
		if !set {
			return enrichContent{}, fmt.Errorf("the source, the property %q, is not set", c.Source.Property)
		}
		return contentOf(m, v)
	case placeCustom:
		r, err := c.Source.Path.Eval(m)
		if err == nil && (r.Missing || r.Null) {
			err = errors.New("the source matches nothing")
		}
		if err != nil {
			return enrichContent{}, err
		}
		if elements := r.Elements(); elements != nil {
			return enrichContent{elements: elements}, nil
		}
		if r.JSON != nil {
			return enrichContent{json: r.JSON}, nil
		}
		v, err := r.Value()
		if err != nil {
			return enrichContent{}, err
		}
		return contentOf(m, v)
	}
	if c.Source.Type == placeBody && m.Payload.Kind() == payload.JSON {
		v, err := m.Payload.JSON()
		return enrichContent{json: v}, err
	}
	e, err := m.Payload.Envelope()
	if c.Source.Type == placeBody {
		e = xmltree.First(payload.Body(e))
	}
	if e == nil {
		return enrichContent{}, err
	}
	return enrichContent{elements: []*etree.Element{e}}, nil
}

func contentOf(m expr.Input, v message.Value) (enrichContent, error) {
	if v.Kind() != message.TextKind {
		if err := v.TakeForTree(m.Memory()); err != nil {
			return enrichContent{}, err
		}
	}
	switch v.Type {
	case message.XMLType:
		return enrichContent{elements: v.Elements(), value: v}, nil
	case "":
		return enrichContent{value: v}, nil
	}
	// Numbers, booleans and JSON keep their type in a JSON body.
	return enrichContent{json: v.JSON(), value: v}, nil
}

// tree returns the content if it is JSON, in a STRING too.
func (c enrichContent) tree() *jsontree.Value {
	if c.json != nil {
		return c.json
	}
	return c.value.JSON()
}

// markup returns the content if it is XML, in a STRING too.
func (c enrichContent) markup() []*etree.Element {
	if c.elements != nil {
		return c.elements
	}
	return c.value.Elements()
}

func (c enrichment) toProperty(m expr.Input, from enrichContent) error {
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
func (c enrichment) newProperty(m expr.Input, from enrichContent) (message.Value, error) {
	memory := m.Memory()
	if c.Action == enrichReplace {
		v, err := from.asValue(memory)
		if c.Source.Type == placeBody || c.Source.Type == placeEnvelope {
			v = v.WithBody(m.Payload)
		}
		return v, err
	}
	old, _ := m.Property(message.Default, c.Target.Property)
	to, err := contentOf(m, old)
	switch {
	case err != nil:
		return message.Value{}, err
	case old.JSON() != nil:
		return c.addToJSON(memory, old, from)
	case from.elements == nil || to.elements == nil:
		return from.asValue(memory)
	case c.Action != enrichChild:
		return message.WriteElements(memory, slices.Concat(to.elements, from.elements)...)
	}
	if err := xmltree.TakeCopies(memory, slices.Concat(to.elements[:1], from.elements)...); err != nil {
		return message.Value{}, err
	}
	elements := slices.Clone(to.elements)
	elements[0] = xmltree.Copy(elements[0])
	xmltree.Append(elements[0], from.elements...)
	return message.WriteElements(memory, elements...)
}

// addToJSON returns a value that is JSON, with the content added.
func (c enrichment) addToJSON(memory *budget.Claim, old message.Value, from enrichContent) (message.Value, error) {
	added, err := c.asJSON(memory, from)
	if err != nil {
		return message.Value{}, err
	}
	tree, err := old.JSON().CopyWithin(memory)
	if err == nil {
		err = addTo(tree, added)
	}
	if err != nil {
		return message.Value{}, err
	}
	v, err := message.WriteJSON(memory, tree)
	return v.WithType(old.Type), err
}
