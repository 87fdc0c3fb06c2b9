package mediator

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/beevik/etree"

	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/internal/jsonpath"
	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xmltree"
)

// This file takes a body apart at the matches of an expression, and puts bodies together. Each
// costs time in proportion to its parts.

// messageParts is the matches of an expression in one message: elements, or else JSON values.
type messageParts struct {
	expression *expr.Expr
	elements   []*etree.Element
	values     []*jsontree.Value
	// wrap, if set, puts a part into what is left of the whole.
	wrap func(m expr.Input, i int) (payload.Payload, error)
	// results has what Update has been given for each element.
	results [][]*etree.Element
}

// partsOf evaluates an expression. A JSON array has its items as parts, and any other value is one.
func partsOf(m expr.Input, x *expr.Expr) (*messageParts, error) {
	r, err := x.Eval(m)
	p := &messageParts{expression: x, elements: r.Elements()}
	switch {
	case err != nil:
		return nil, err
	case r.Missing && x.Places() != nil:
		return nil, errors.New("the expression matches nothing in the message")
	case r.JSON != nil && r.JSON.Kind == jsontree.Array:
		p.values = slices.Clone(r.JSON.Items)
	case r.JSON != nil:
		p.values = []*jsontree.Value{r.JSON}
	case len(p.elements) != len(r.Nodes) || r.Nodes == nil && !r.Missing:
		return nil, errors.New("the expression must select elements")
	}
	return p, nil
}

// Len is the number of parts.
func (p *messageParts) Len() int { return len(p.elements) + len(p.values) }

// Become makes one part a message's body.
func (p *messageParts) Become(m expr.Input, i int) (err error) {
	var body payload.Payload
	switch {
	case p.wrap != nil:
		body, err = p.wrap(m, i)
	case p.values != nil:
		body = payload.OfJSON(p.values[i])
	case m.Payload.Kind() == payload.JSON:
		// A JSON message stays JSON, though XPath has cut it.
		body, err = bodyOf(m, payload.JSON, p.elements[i:i+1])
	default:
		body, err = m.WithContent(p.elements[i : i+1])
	}
	if err == nil {
		m.Replace(body)
	}
	return err
}

var errNoAttach = errors.New("attachPath matches nothing in the message, once the parts are taken out")

// canAttach reports whether attach names the same sort of place as the expression that splits.
func canAttach(expression, attach *expr.Expr) bool {
	return (expression.Places() == nil) == (attach.Places() == nil)
}

// Preserve has each part come inside the rest of the body, at attach. For XML that may be nil,
// which means where the first part was.
func (p *messageParts) Preserve(m expr.Input, attach *expr.Expr) error {
	if p.Len() == 0 {
		return nil
	}
	if p.values != nil {
		return p.preserveJSON(m, attach)
	}
	rest := m.With(m.Copy())
	var parent *etree.Element
	err := rest.Edit(func(envelope *etree.Element) error {
		matches, err := inDraft(rest, p.expression, envelope)
		if err != nil {
			return err
		}
		parent = matches[0].Parent()
		if takeOut(matches); attach != nil {
			if matches, err = inDraft(rest, attach, envelope); err != nil {
				return errNoAttach
			}
			parent = matches[0]
		}
		return nil
	})
	if err != nil {
		return err
	}
	var way []int
	for e := parent; e.Parent() != nil && e.Parent().Tag != ""; e = e.Parent() {
		way = append(way, e.Index())
	}
	template, err := rest.Payload.Envelope()
	if err != nil {
		return err
	}
	p.wrap = func(m expr.Input, i int) (payload.Payload, error) {
		if err := xmltree.TakeCopies(m.Memory(), template, p.elements[i]); err != nil {
			return payload.Payload{}, err
		}
		envelope := payload.Document(template)
		at := envelope
		for _, index := range slices.Backward(way) {
			at = at.Child[index].(*etree.Element)
		}
		xmltree.Append(at, p.elements[i])
		return payload.OfEnvelope(rest.Payload.Kind(), envelope), nil
	}
	return nil
}

// takeOut removes elements with the indentation and comments before each, of which every part would get a copy.
// An array of JSON goes with its items, so that one part takes its place, as with json-eval.
func takeOut(elements []*etree.Element) {
	var doomed []etree.Token
	for _, e := range elements {
		doomed = append(doomed, e)
		for _, t := range slices.Backward(e.Parent().Child[:e.Index()]) {
			text, isText := t.(*etree.CharData)
			if _, isComment := t.(*etree.Comment); !isComment && !payload.StartsArray(t) && (!isText || strings.TrimSpace(text.Data) != "") {
				break
			}
			doomed = append(doomed, t)
		}
	}
	xmltree.Remove(doomed...)
}

// inDraft returns an expression's matches, which must lie inside the envelope that is being edited.
func inDraft(m expr.Input, x *expr.Expr, envelope *etree.Element) ([]*etree.Element, error) {
	r, err := x.Eval(m)
	matches := r.Elements()
	if err == nil && (matches == nil || slices.ContainsFunc(matches, func(e *etree.Element) bool { return !isInside(e, envelope) })) {
		err = errors.New("the expression must select elements inside the message's envelope")
	}
	return matches, err
}

func isInside(e, envelope *etree.Element) bool {
	for e = e.Parent(); e != nil && e != envelope; e = e.Parent() {
	}
	return e != nil
}

// places returns a copy of a JSON body, and where the expression matches in it.
func (p *messageParts) places(m expr.Input) (*jsontree.Value, []jsonpath.Location, error) {
	path := p.expression.Places()
	if path == nil || !path.InBody() {
		return nil, nil, errors.New("the expression must select from the body")
	}
	root, err := m.Payload.JSON()
	if err != nil {
		return nil, nil, err
	}
	root, err = root.CopyWithin(m.Memory())
	if err != nil {
		return nil, nil, err
	}
	places, err := path.Locate(m, root)
	if err == nil && len(places) == 0 {
		err = errors.New("the expression selects no place in the body")
	}
	return root, places, err
}

func (p *messageParts) preserveJSON(m expr.Input, attach *expr.Expr) error {
	rest, places, err := p.places(m)
	if err != nil {
		return err
	}
	// The parts must go, or each copy would cost as much as all of them.
	for _, at := range places {
		if at.Parent != nil && at.Parent.Kind == jsontree.Array && at.Value.Kind != jsontree.Array {
			at.Parent.Items = nil
		} else {
			*at.Value = jsontree.Value{Kind: jsontree.Array}
		}
	}
	place := attach.Places()
	p.wrap = func(m expr.Input, i int) (payload.Payload, error) {
		root, err := rest.CopyWithin(m.Memory())
		if err != nil {
			return payload.Payload{}, err
		}
		targets, err := place.Locate(m, root)
		if err != nil || len(targets) == 0 {
			return payload.Payload{}, cmp.Or(err, errNoAttach)
		}
		*targets[0].Value = *p.values[i]
		return payload.OfJSON(root), nil
	}
	return nil
}

// Update takes a message's body as what has become of one part.
func (p *messageParts) Update(m expr.Input, i int) error {
	if p.values != nil {
		v, err := m.Payload.JSON()
		p.values[i] = cmp.Or(v, &jsontree.Value{})
		return err
	}
	envelope, err := m.Payload.Envelope()
	if err != nil {
		return err
	}
	if p.results == nil {
		p.results = make([][]*etree.Element, len(p.elements))
	}
	p.results[i] = append([]*etree.Element{}, payload.Body(envelope).ChildElements()...)
	return nil
}

// PutBack puts the updated parts in their places in the whole message.
func (p *messageParts) PutBack(m expr.Input) error {
	if p.values != nil {
		root, places, err := p.places(m)
		if err != nil {
			return err
		}
		whole, err := p.expression.Eval(m)
		if err != nil {
			return err
		}
		if len(places) == 1 && places[0].Value.Kind == jsontree.Array && whole.JSON.Kind == jsontree.Array && (len(p.values) != 1 || len(places[0].Value.Items) == 1) {
			places[0].Value.Items = p.values
		} else {
			for i, at := range places[:min(len(places), len(p.values))] {
				*at.Value = *p.values[i]
			}
		}
		m.Replace(payload.OfJSON(root))
		return nil
	}
	if p.results == nil {
		return nil
	}
	return m.Edit(func(envelope *etree.Element) error {
		matches, err := inDraft(m, p.expression, envelope)
		if err != nil || len(matches) != len(p.results) {
			return cmp.Or(err, errors.New("the expression selects other elements after the loop than before"))
		}
		if err := xmltree.TakeCopies(m.Memory(), slices.Concat(p.results...)...); err != nil {
			return err
		}
		with := map[*etree.Element][]*etree.Element{}
		for i, e := range matches {
			switch {
			case p.results[i] == nil:
			case m.Payload.Kind() == payload.JSON:
				with[e] = payload.AsMember(e.Tag, p.results[i])
			default:
				with[e] = p.results[i]
			}
		}
		xmltree.Replace(with)
		return nil
	})
}
