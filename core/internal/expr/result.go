package expr

import (
	"strings"

	"github.com/beevik/etree"

	"github.com/esb/esb/core/internal/message"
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
}

func resultOf(v message.Value) Result { return Result{value: v, hasValue: true} }

// String is Synapse's string value.
func (r Result) String() string {
	switch {
	case r.hasValue:
		return r.Value().Text
	case r.JSON != nil:
		return query.JSONText(r.JSON)
	}
	return query.NodesText(r.Nodes)
}

// stringValueKey is where the memo of a value of the type OM has its string value.
type stringValueKey struct{}

// Value is the string value as a STRING that knows whether it is XML or JSON.
func (r Result) Value() message.Value {
	switch {
	case r.hasValue && r.value.Type == message.XMLType:
		memo := r.value.Memo()
		known, ok := memo.Load(stringValueKey{})
		if !ok {
			known, _ = memo.LoadOrStore(stringValueKey{}, valueOfNodes(r.Nodes))
		}
		return known.(message.Value)
	case r.hasValue:
		return r.value.WithType("")
	case r.JSON != nil:
		return message.OfJSON(r.JSON)
	}
	return valueOfNodes(r.Nodes)
}

// valueOfNodes is XML if the string value of the nodes is their markup and nothing else.
func valueOfNodes(nodes xpath.NodeSet) message.Value {
	var elements []*etree.Element
	for _, n := range nodes {
		if e := query.Element(n); e != nil {
			elements = append(elements, e)
		} else if strings.TrimSpace(n.StringValue()) != "" {
			return message.Plain(query.NodesText(nodes))
		}
	}
	if elements == nil || len(nodes) == 1 && strings.TrimSpace(xmltree.OwnText(elements[0])) != "" {
		return message.Plain(query.NodesText(nodes))
	}
	return message.OfElements(elements...).WithType("")
}

// XML returns the elements among the matches as a value of the type OM, if there are any.
func (r Result) XML() (message.Value, bool) {
	if r.hasValue && r.value.Kind() == message.XMLKind {
		return r.value.WithType(message.XMLType), true
	}
	elements := r.Elements()
	if elements == nil {
		return message.Value{}, false
	}
	return message.OfElements(elements...), true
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
