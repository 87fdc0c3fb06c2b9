package mediator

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

// partJoiner makes one body of an expression's matches in several messages.
type partJoiner struct {
	Expression *expr.Expr
	// Enclosing names a property with an element, or a JSON object, to put the result in.
	Enclosing string
	// Merge makes one JSON object of the matches' members, in place of an array.
	Merge bool
}

type part struct {
	body     payload.Payload
	elements []*etree.Element
	value    *jsontree.Value
}

// Part returns what [partJoiner.Join] needs of a message.
func (j partJoiner) Part(m expr.Input) (any, error) {
	r, err := j.Expression.Eval(m)
	return part{m.Payload, r.Elements(), r.JSON}, err
}

// Join makes the parts a message's body.
func (j partJoiner) Join(m expr.Input, parts []any) error {
	enclosing, set := m.Property(message.Default, j.Enclosing)
	if j.Enclosing != "" && !set {
		return fmt.Errorf("the property %q, which is to enclose the result, is not set", j.Enclosing)
	}
	if err := enclosing.TakeForTree(m.Memory()); err != nil {
		return err
	}
	if j.Expression.Places() != nil || slices.ContainsFunc(parts, func(p any) bool { return p.(part).value != nil }) {
		return j.joinJSON(m, parts, enclosing)
	}
	// As in Synapse, the first message with a match keeps its shape, and the others' matches join its own.
	var first *part
	var later []*etree.Element
	for _, p := range parts {
		if p := p.(part); first != nil {
			later = append(later, p.elements...)
		} else if p.elements != nil {
			first = &p
		}
	}
	if first == nil {
		return errors.New("the expression of <onComplete> matches nothing in any of the messages")
	}
	m.PutBack(first.body)
	return m.Edit(func(envelope *etree.Element) error {
		if err := xmltree.TakeCopies(m.Memory(), slices.Concat(first.elements, later)...); err != nil {
			return err
		}
		body := payload.Body(envelope)
		if matches, err := inDraft(m, j.Expression, envelope); err == nil && isInside(matches[0], body) {
			xmltree.Append(matches[0].Parent(), later...)
		} else {
			xmltree.Clear(body)
			xmltree.Append(body, append(first.elements, later...)...)
		}
		if j.Enclosing == "" {
			return nil
		}
		around := enclosing.Elements()
		if len(around) != 1 {
			return fmt.Errorf("the property %q, which is to enclose the result, is not one element", j.Enclosing)
		}
		content := body.ChildElements()
		if err := xmltree.TakeCopies(m.Memory(), slices.Concat(around, content)...); err != nil {
			return err
		}
		xmltree.Append(body, around[0])
		xmltree.Append(body.ChildElements()[len(content)], content...)
		xmltree.Remove(content...)
		return nil
	})
}

func (j partJoiner) joinJSON(m expr.Input, parts []any, enclosing message.Value) error {
	joined, at := &jsontree.Value{Kind: jsontree.Array}, map[string]int{}
	if j.Merge {
		joined.Kind = jsontree.Object
	}
	for _, p := range parts {
		switch v := p.(part).value; {
		case v == nil:
		case !j.Merge:
			joined.Items = append(joined.Items, v)
		case v.Kind != jsontree.Object:
			return errors.New(`aggregateElementType="child" merges objects, and a match is none`)
		default:
			for _, member := range v.Members {
				if i, again := at[member.Name]; again {
					joined.Members[i] = member
				} else {
					at[member.Name], joined.Members = len(joined.Members), append(joined.Members, member)
				}
			}
		}
	}
	if j.Enclosing != "" {
		// The result becomes the value of the object's one member, or of one named as the element.
		var name string
		if around := enclosing.JSON(); around != nil && len(around.Members) == 1 {
			name = around.Members[0].Name
		} else if elements := enclosing.Elements(); len(elements) == 1 {
			name = elements[0].Tag
		} else {
			return fmt.Errorf("the property %q, which is to enclose the result, is neither an object with one member nor an element", j.Enclosing)
		}
		joined = &jsontree.Value{Kind: jsontree.Object, Members: []jsontree.Member{{Name: name, Value: joined}}}
	}
	m.Replace(payload.OfJSON(joined))
	return nil
}
