package enrich

import (
	"errors"
	"fmt"
	"slices"

	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/jsonpath"
	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/payload"
)

// editJSON lets change work on a copy of the body, and makes what it returns the body.
func editJSON(m expr.Input, change func(root *jsontree.Value) (*jsontree.Value, error)) error {
	root, err := m.Payload.JSON()
	if err != nil {
		return err
	}
	if root == nil {
		root = &jsontree.Value{Kind: jsontree.Object}
	}
	if root, err = change(root.Copy()); err == nil {
		m.Replace(payload.OfJSON(root))
	}
	return err
}

func (c Change) movesJSON() bool {
	return c.Move && c.Source.inJSON() && c.Source.Path.Places().InBody()
}

func (c Change) asJSON(from content) *jsontree.Value {
	switch v := from.tree(); {
	case from.elements != nil:
		return payload.ToJSON(from.elements)
	case v != nil:
		return v
	case c.Source.Type == Inline:
		// The configuration may write any JSON value. Text from a message stays a string.
		if v, err := from.value.ParseJSON(); err == nil {
			return v
		}
	}
	return &jsontree.Value{Kind: jsontree.String, Text: from.value.Text}
}

func (c Change) toJSONPath(m expr.Input, from content) error {
	value := c.asJSON(from)
	return editJSON(m, func(root *jsontree.Value) (*jsontree.Value, error) {
		targets, err := c.Target.Path.Places().Locate(m, root)
		if err != nil {
			return nil, err
		}
		if len(targets) == 0 {
			return nil, errors.New("the target matches nothing in the message")
		}
		var moved []jsonpath.Location
		if c.movesJSON() {
			if moved, err = c.Source.Path.Places().Locate(m, root); err != nil {
				return nil, err
			}
		}
		// From the last, so that an insertion does not shift the places that are still to come.
		for _, at := range slices.Backward(targets) {
			if at.Parent == nil && c.Action == Replace && c.Target.Type == Custom {
				return value, nil
			}
			if err := c.putJSON(at, value.Copy()); err != nil {
				return nil, err
			}
		}
		deleteAll(moved)
		return root, nil
	})
}

func (c Change) putJSON(at jsonpath.Location, value *jsontree.Value) error {
	inObject := at.Parent != nil && at.Parent.Kind == jsontree.Object
	switch {
	case c.Target.Type == Key && inObject:
		at.Parent.Members[at.Index].Name = value.Text
		if value.Kind == jsontree.Object || value.Kind == jsontree.Array || value.Kind == jsontree.Null {
			return errors.New("the source is no name for a key")
		}
	case c.Target.Type == Key:
		return errors.New("the target is no member of an object, so it has no key")
	case c.Action == Replace && inObject:
		at.Parent.Members[at.Index].Value = value
	case c.Action == Replace:
		at.Parent.Items[at.Index] = value
	case c.Action == Child:
		return addTo(at.Value, value)
	case inObject:
		return addTo(at.Parent, value)
	case at.Parent == nil:
		return errors.New("the root of a JSON body has no siblings")
	default:
		at.Parent.Items = slices.Insert(at.Parent.Items, at.Index+1, value)
	}
	return nil
}

// addTo appends to an array, or merges an object's members into another's.
func addTo(parent, value *jsontree.Value) error {
	switch {
	case parent.Kind == jsontree.Array:
		parent.Items = append(parent.Items, value)
	case parent.Kind == jsontree.Object && value.Kind == jsontree.Object:
		index := make(map[string]int, len(parent.Members))
		for i, member := range parent.Members {
			index[member.Name] = i
		}
		for _, member := range value.Members {
			if i, has := index[member.Name]; has {
				parent.Members[i] = member
			} else {
				parent.Members = append(parent.Members, member)
			}
		}
	default:
		return errors.New("anything can be added to an array, an object to an object, and nothing to other values")
	}
	return nil
}

// deleteAll goes by identity rather than by index, since other changes may have come between.
func deleteAll(places []jsonpath.Location) {
	doomed, parents := map[*jsontree.Value]bool{}, map[*jsontree.Value]bool{}
	for _, at := range places {
		if at.Parent != nil {
			doomed[at.Value], parents[at.Parent] = true, true
		}
	}
	for parent := range parents {
		parent.Items = slices.DeleteFunc(parent.Items, func(v *jsontree.Value) bool { return doomed[v] })
		parent.Members = slices.DeleteFunc(parent.Members, func(m jsontree.Member) bool { return doomed[m.Value] })
	}
}

func (c Change) deleteSource(m expr.Input, root *jsontree.Value) error {
	places, err := c.Source.Path.Places().Locate(m, root)
	deleteAll(places)
	return err
}

// remove deletes what the source's path matches from the body, or from the JSON in a property.
func (c Change) remove(m expr.Input) error {
	if c.Target.Type == Body {
		return editJSON(m, func(root *jsontree.Value) (*jsontree.Value, error) { return root, c.deleteSource(m, root) })
	}
	v, _ := m.Property(message.Default, c.Target.Property)
	root, err := v.ParseJSON()
	if err != nil {
		return fmt.Errorf("the property %q is not JSON: %w", c.Target.Property, err)
	}
	if root.Kind != jsontree.Object && root.Kind != jsontree.Array {
		return nil
	}
	root = root.Copy()
	if err := c.deleteSource(m, root); err != nil {
		return err
	}
	m.SetProperty(message.Default, c.Target.Property, message.OfJSON(root).WithType(v.Type))
	return nil
}
