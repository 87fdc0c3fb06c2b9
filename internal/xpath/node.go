package xpath

import (
	"strings"

	"github.com/beevik/etree"
)

const xmlNamespace = "http://www.w3.org/XML/1998/namespace"

// Node is a node of XPath's data model.
//
// The root is the Element embedded in a Document. A tree without a document
// has a virtual root, whose Token is the tree's top. A run of adjacent CharData
// is one text node, represented by the first. For an attribute, Token is the
// owner and Attr points into its Attr slice; for a namespace node, Attr is the
// declaration, which may be an ancestor's.
type Node struct {
	Token etree.Token
	Attr  *etree.Attr

	namespace, virtual bool
}

// IsNamespace tells a namespace node from an attribute.
func (n Node) IsNamespace() bool { return n.namespace }

// StringValue returns the node's string-value as XPath defines it.
func (n Node) StringValue() string {
	if n.Attr != nil {
		return n.Attr.Value
	}
	var text joiner
	switch t := n.Token.(type) {
	case *etree.Element:
		text.addElement(t)
	case *etree.CharData:
		if t.Parent() == nil {
			return t.Data
		}
		for _, next := range t.Parent().Child[t.Index():] {
			data, ok := next.(*etree.CharData)
			if !ok {
				break
			}
			text.add(data.Data)
		}
	case *etree.Comment:
		return t.Data
	case *etree.ProcInst:
		return t.Inst
	}
	if text.all.Len() > 0 {
		return text.all.String()
	}
	return text.first
}

// joiner concatenates without copying in the usual case of a single piece.
type joiner struct {
	first string
	all   strings.Builder
}

func (j *joiner) add(s string) {
	if j.first == "" {
		j.first = s
		return
	}
	if j.all.Len() == 0 {
		j.all.WriteString(j.first)
	}
	j.all.WriteString(s)
}

func (j *joiner) addElement(e *etree.Element) {
	for _, child := range e.Child {
		switch t := child.(type) {
		case *etree.Element:
			j.addElement(t)
		case *etree.CharData:
			if !isDocument(e) {
				j.add(t.Data)
			}
		}
	}
}

func isDocument(e *etree.Element) bool { return e.Tag == "" }

// isNode reports whether a child token is a node. The XML declaration, a
// DOCTYPE, space around the top element and text that continues a run are not.
func isNode(parent *etree.Element, i int) bool {
	switch t := parent.Child[i].(type) {
	case *etree.Element, *etree.Comment:
		return true
	case *etree.ProcInst:
		return t.Target != "xml"
	case *etree.CharData:
		if isDocument(parent) {
			return false
		}
		if i > 0 {
			if _, continues := parent.Child[i-1].(*etree.CharData); continues {
				return false
			}
		}
		return t.Data != "" || Node{Token: t}.StringValue() != ""
	}
	return false
}

// container returns the element or document that n is, or nil.
func (n Node) container() *etree.Element {
	if n.Attr != nil || n.virtual {
		return nil
	}
	e, _ := n.Token.(*etree.Element)
	return e
}

// element returns the element that n is, or nil.
func (n Node) element() *etree.Element {
	if e := n.container(); e != nil && !isDocument(e) {
		return e
	}
	return nil
}

func (n Node) parent() (Node, bool) {
	switch {
	case n.virtual:
		return Node{}, false
	case n.Attr != nil:
		return Node{Token: n.Token}, true
	}
	if p := n.Token.Parent(); p != nil {
		return Node{Token: p}, true
	}
	root := rootOver(n.Token)
	return root, root.virtual
}

// rootOver returns the root of the tree whose parentless token is top.
func rootOver(top etree.Token) Node {
	e, ok := top.(*etree.Element)
	return Node{Token: top, virtual: !ok || !isDocument(e)}
}

func (n Node) name() (prefix, local string) {
	switch {
	case n.virtual:
		return "", ""
	case n.namespace:
		declared, _ := declaredPrefix(n.Attr)
		return "", declared
	case n.Attr != nil:
		return n.Attr.Space, n.Attr.Key
	}
	switch t := n.Token.(type) {
	case *etree.Element:
		return t.Space, t.Tag
	case *etree.ProcInst:
		return "", t.Target
	}
	return "", ""
}

// declaredPrefix reports whether a is an xmlns declaration, and of which prefix.
func declaredPrefix(a *etree.Attr) (string, bool) {
	if a.Space == "xmlns" {
		return a.Key, true
	}
	return "", a.Space == "" && a.Key == "xmlns"
}

func (ev *evaluation) namespaceURI(n Node) string {
	prefix, _ := n.name()
	if prefix == "" && n.element() == nil {
		return ""
	}
	owner, _ := n.Token.(*etree.Element)
	space, key := "xmlns", prefix
	switch prefix {
	case "xml":
		return xmlNamespace
	case "":
		space, key = "", "xmlns"
	}
	if declaration := ev.inherit(owner, space, key); declaration != nil {
		return declaration.Value
	}
	return ""
}

// rememberAfter spares small documents the cost of maps, and large ones the
// cost of climbing from every node to the top.
const rememberAfter = 1024

type inheritance struct {
	element    *etree.Element
	space, key string
}

// inherit finds an attribute on e or on its nearest ancestor that has it.
func (ev *evaluation) inherit(e *etree.Element, space, key string) *etree.Attr {
	if e == nil {
		return nil
	}
	ev.climbed += 1 + len(e.Attr)
	for i := range e.Attr {
		if a := &e.Attr[i]; a.Key == key && a.Space == space {
			return a
		}
	}
	if ev.climbed < rememberAfter {
		return ev.inherit(e.Parent(), space, key)
	}
	above := inheritance{e.Parent(), space, key}
	found, known := ev.inherited[above]
	if !known {
		found = ev.inherit(e.Parent(), space, key)
		if ev.inherited == nil {
			ev.inherited = map[inheritance]*etree.Attr{}
		}
		ev.inherited[above] = found
	}
	return found
}
