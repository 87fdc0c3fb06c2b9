package mediator

import (
	"errors"
	"slices"

	"github.com/beevik/etree"

	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/query"
	"github.com/esb/esb/internal/xmltree"
	"github.com/esb/esb/internal/xpath"
)

func toEnvelope(m expr.Input, from enrichContent) error {
	from.elements = from.markup()
	if len(from.elements) != 1 || !payload.IsEnvelope(from.elements[0]) {
		return errors.New("the source is no SOAP envelope")
	}
	envelope := from.elements[0]
	if err := xmltree.TakeCopies(m.Memory(), envelope); err != nil {
		return err
	}
	kind := payload.KindOfContent(xmltree.First(payload.Body(envelope)))
	if current := m.Payload.Kind(); kind == payload.XML && (current.IsSOAP() || !current.IsXML() && m.ArrivedAs.IsSOAP()) {
		kind = payload.VersionOf(envelope)
	}
	m.Replace(payload.OfEnvelope(kind, payload.Document(envelope)))
	return nil
}

func replaceBody(m expr.Input, from enrichContent) error {
	if v := from.tree(); v != nil && from.elements == nil {
		m.Replace(payload.OfJSON(v))
		return nil
	}
	from.elements = from.markup()
	var body payload.Payload
	var err error
	switch {
	case from.elements == nil && from.value.Text == "":
		body, err = m.WithContent(nil)
	case from.elements == nil:
		return errors.New("the source is text, and a body takes XML or JSON; if it is one of them, say so with parse-xml(…) or parse-json(…)")
	case payload.KindOfContent(from.elements[0]) != payload.XML && !m.Payload.Kind().IsSOAP():
		body, err = bodyOf(m, payload.KindOfContent(from.elements[0]), from.elements)
	default:
		body, err = m.WithContent(slices.Concat(from.elements, laterElements(m)))
	}
	if err == nil {
		m.Replace(body)
	}
	return err
}

// bodyOf returns a body, of a kind that is not SOAP, whose XML view has copies of some elements.
func bodyOf(m expr.Input, kind payload.Kind, elements []*etree.Element) (payload.Payload, error) {
	if err := xmltree.TakeCopies(m.Memory(), elements...); err != nil {
		return payload.Payload{}, err
	}
	envelope := payload.NewEnvelope(kind)
	xmltree.Append(payload.Body(envelope), elements...)
	return payload.OfEnvelope(kind, envelope), nil
}

// laterElements are those of a SOAP Body after the first, which alone is what "body" means.
func laterElements(m expr.Input) []*etree.Element {
	if !m.Payload.Kind().IsSOAP() {
		return nil
	}
	envelope, err := m.Payload.Envelope()
	if err != nil || xmltree.First(payload.Body(envelope)) == nil {
		return nil
	}
	return payload.Body(envelope).ChildElements()[1:]
}

// toXML changes a draft, which is what expressions see meanwhile.
func (c enrichment) toXML(m expr.Input, envelope *etree.Element, from enrichContent) error {
	var moved []*etree.Element
	if c.Move && (c.Source.Type == placeBody || c.Source.Type == placeCustom) {
		inDraft, err := c.read(m)
		if err != nil {
			return err
		}
		moved = inDraft.elements
	}
	target, action := xpath.Node{Token: xmltree.First(payload.Body(envelope))}, c.Action
	if c.Target.Type == placeCustom {
		r, err := c.Target.Path.Eval(m)
		if err != nil {
			return err
		}
		if len(r.Nodes) == 0 || !isWithin(r.Nodes[0].Token, envelope) {
			return errors.New("the target matches nothing in the message")
		}
		target = r.Nodes[0]
	} else if xmltree.First(payload.Body(envelope)) == nil {
		target, action = xpath.Node{Token: payload.Body(envelope)}, enrichChild
	}
	nodes, err := c.asNodes(m.Memory(), from)
	if err != nil {
		return err
	}
	if err := putNodes(m.Memory(), target, action, nodes, from); err != nil {
		return err
	}
	// An element that now holds its own copy stays, or the copy would go with it.
	xmltree.Remove(slices.DeleteFunc(moved, func(e *etree.Element) bool { return !isWithin(e, envelope) || isWithin(target.Token, e) })...)
	if !payload.IsEnvelope(envelope) {
		return errors.New("the change would leave the envelope without its Body")
	}
	return nil
}

func isWithin(t etree.Token, ancestor *etree.Element) bool {
	for t != etree.Token(ancestor) {
		if t.Parent() == nil {
			return false
		}
		t = t.Parent()
	}
	return true
}

// asNodes returns what to insert among an element's children, or nil if the content is text.
func (c enrichment) asNodes(memory *budget.Claim, from enrichContent) ([]etree.Token, error) {
	var nodes []etree.Token
	if from.json != nil && c.Target.Type == placeCustom {
		view, err := payload.ConvertFromJSON(memory, from.json)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, payload.Members(view)...)
	}
	for _, e := range from.elements {
		nodes = append(nodes, e)
	}
	return nodes, nil
}

func elementsAmong(nodes []etree.Token) []*etree.Element {
	var elements []*etree.Element
	for _, t := range nodes {
		if e, is := t.(*etree.Element); is {
			elements = append(elements, e)
		}
	}
	return elements
}

// asText returns what to put where only text can go.
func asText(memory *budget.Claim, nodes []etree.Token, from enrichContent) (string, error) {
	elements := elementsAmong(nodes)
	switch {
	case elements == nil:
		v, err := from.asValue(memory)
		return v.Text, err
	case len(elements) == 1 && xmltree.First(elements[0]) == nil:
		return xmltree.OwnText(elements[0]), nil
	}
	v, err := message.WriteElements(memory, elements...)
	return v.Text, err
}

func putNodes(memory *budget.Claim, target xpath.Node, action string, nodes []etree.Token, from enrichContent) error {
	e := query.Element(target)
	var text string
	var err error
	if e == nil || nodes == nil {
		text, err = asText(memory, nodes, from)
	} else {
		err = xmltree.TakeCopies(memory, elementsAmong(nodes)...)
	}
	if err != nil {
		return err
	}
	switch data, isText := target.Token.(*etree.CharData); {
	case target.IsNamespace():
		return errors.New("the target is a namespace, which cannot be changed")
	case target.Attr != nil:
		target.Attr.Value = text
	case isText:
		// XPath takes the text and CDATA that follow for the same node.
		parent := data.Parent()
		for next := data.Index() + 1; next < len(parent.Child); {
			if _, more := parent.Child[next].(*etree.CharData); !more {
				break
			}
			parent.RemoveChildAt(next)
		}
		data.SetData(text)
	case e == nil:
		return errors.New("the target is no element, attribute or text")
	case action == enrichChild && nodes == nil:
		e.CreateText(text)
	case action == enrichChild:
		xmltree.Insert(e, len(e.Child), nodes...)
	case nodes == nil && action == enrichReplace:
		xmltree.Clear(e)
		e.CreateText(text)
	case e.Parent().Tag == "":
		return errors.New(`the target is the envelope; write type="envelope"`)
	case nodes == nil:
		e.Parent().InsertChildAt(e.Index()+1, etree.NewText(text))
	default:
		xmltree.Insert(e.Parent(), e.Index()+1, nodes...)
		if action == enrichReplace {
			e.Parent().RemoveChild(e)
		}
	}
	return nil
}
