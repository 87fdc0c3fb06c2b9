package expr

import (
	"slices"
	"strings"

	"github.com/beevik/etree"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/query"
	"github.com/esb/esb/internal/xmltree"
	"github.com/esb/esb/internal/xpath"
)

// Result is what an expression of any language gives: the nodes or the JSON that it selected, or
// else a value.
type Result struct {
	// Null is an unset property. Missing is a path that matches nothing.
	Null, Missing bool
	Nodes         xpath.NodeSet
	JSON          *jsontree.Value

	// value is set if nothing was selected, or if all of a variable was.
	value    message.Value
	hasValue bool
	// memory is charged for the text of what was selected.
	memory *budget.Claim
}

func resultOf(v message.Value) Result { return Result{value: v, hasValue: true} }

// Text is Synapse's string value.
func (r Result) Text() (string, error) {
	switch {
	case r.hasValue:
		v, err := r.Value()
		return v.Text, err
	case r.JSON != nil:
		return query.JSONText(r.memory, r.JSON)
	}
	return query.NodesText(r.memory, r.Nodes)
}

// stringValueKey is where the memo of a value of the type OM has its string value.
type stringValueKey struct{}

// Value is the string value as a STRING that knows whether it is XML or JSON.
func (r Result) Value() (message.Value, error) {
	switch {
	case r.hasValue && r.value.Type == message.XMLType:
		memo := r.value.Memo()
		if known, ok := memo.Load(stringValueKey{}); ok {
			return known.(message.Value), nil
		}
		v, err := r.valueOfNodes()
		if err == nil {
			memo.Store(stringValueKey{}, v)
		}
		return v, err
	case r.hasValue:
		return r.value.WithType(""), nil
	case r.JSON != nil:
		return message.WriteJSON(r.memory, r.JSON)
	}
	return r.valueOfNodes()
}

// valueOfNodes is XML if the string value of the nodes is their markup and nothing else.
func (r Result) valueOfNodes() (message.Value, error) {
	elements := r.Elements()
	hasText := slices.ContainsFunc(r.Nodes, func(n xpath.Node) bool {
		return query.Element(n) == nil && strings.TrimSpace(n.StringValue()) != ""
	})
	if hasText || elements == nil || len(r.Nodes) == 1 && strings.TrimSpace(xmltree.OwnText(elements[0])) != "" {
		text, err := query.NodesText(r.memory, r.Nodes)
		return message.Plain(text), err
	}
	v, err := message.WriteElements(r.memory, elements...)
	return v.WithType(""), err
}

// XML returns the elements among the matches as a value of the type OM, or else [Result.Value].
func (r Result) XML() (message.Value, error) {
	if r.hasValue && r.value.Kind() == message.XMLKind {
		return r.value.WithType(message.XMLType), nil
	}
	if elements := r.Elements(); elements != nil {
		return message.WriteElements(r.memory, elements...)
	}
	return r.Value()
}

// Elements returns the matches that are elements.
func (r Result) Elements() []*etree.Element {
	var elements []*etree.Element
	for _, n := range r.Nodes {
		if e := query.Element(n); e != nil {
			elements = append(elements, e)
		}
	}
	return elements
}
