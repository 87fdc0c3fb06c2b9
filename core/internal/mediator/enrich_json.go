package mediator

import (
	"errors"
	"fmt"
	"slices"

	"github.com/esb/esb/core/internal/expr"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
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
	root, err = root.CopyWithin(m.Memory())
	if err == nil {
		root, err = change(root)
	}
	if err == nil {
		m.Replace(payload.OfJSON(root))
	}
	return err
}

func (c enrichment) movesJSON() bool {
	return c.Move && c.Source.inJSON() && c.Source.Path.Places().InBody()
}

func (c enrichment) asJSON(memory *budget.Claim, from enrichContent) (*jsontree.Value, error) {
	switch v := from.tree(); {
	case from.elements != nil:
		return payload.ConvertToJSON(memory, from.elements)
	case v != nil:
		return v, nil
	case c.Source.Type == placeInline:
		// The configuration may write any JSON value. Text from a message stays a string.
		if v, err := from.value.ParseJSON(); err == nil {
			return v, nil
		}
	}
	return &jsontree.Value{Kind: jsontree.String, Text: from.value.Text}, nil
}

func (c enrichment) toJSONPath(m expr.Input, from enrichContent) error {
	value, err := c.asJSON(m.Memory(), from)
	if err != nil {
		return err
	}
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
		size, _ := value.Size()
		if err := m.Memory().Take(size * int64(len(targets))); err != nil {
			return nil, err
		}
		// From the last, so that an insertion does not shift the places that are still to come.
		for _, at := range slices.Backward(targets) {
			if at.Parent == nil && c.Action == enrichReplace && c.Target.Type == placeCustom {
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

func (c enrichment) putJSON(at jsonpath.Location, value *jsontree.Value) error {
	inObject := at.Parent != nil && at.Parent.Kind == jsontree.Object
	switch {
	case c.Target.Type == placeKey && inObject:
		at.Parent.Members[at.Index].Name = value.Text
		if value.Kind == jsontree.Object || value.Kind == jsontree.Array || value.Kind == jsontree.Null {
			return errors.New("the source is no name for a key")
		}
	case c.Target.Type == placeKey:
		return errors.New("the target is no member of an object, so it has no key")
	case c.Action == enrichReplace && inObject:
		at.Parent.Members[at.Index].Value = value
	case c.Action == enrichReplace:
		at.Parent.Items[at.Index] = value
	case c.Action == enrichChild:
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

func (c enrichment) deleteSource(m expr.Input, root *jsontree.Value) error {
	places, err := c.Source.Path.Places().Locate(m, root)
	deleteAll(places)
	return err
}

// remove deletes what the source's path matches from the body, or from the JSON in a property.
func (c enrichment) remove(m expr.Input) error {
	if c.Target.Type == placeBody {
		return editJSON(m, func(root *jsontree.Value) (*jsontree.Value, error) { return root, c.deleteSource(m, root) })
	}
	v, _ := m.Property(message.Default, c.Target.Property)
	if err := v.TakeForTree(m.Memory()); err != nil {
		return err
	}
	root, err := v.ParseJSON()
	if err != nil {
		return fmt.Errorf("the property %q is not JSON: %w", c.Target.Property, err)
	}
	if root.Kind != jsontree.Object && root.Kind != jsontree.Array {
		return nil
	}
	root, err = root.CopyWithin(m.Memory())
	if err == nil {
		err = c.deleteSource(m, root)
	}
	if err != nil {
		return err
	}
	rest, err := message.WriteJSON(m.Memory(), root)
	if err == nil {
		m.SetProperty(message.Default, c.Target.Property, rest.WithType(v.Type))
	}
	return err
}
