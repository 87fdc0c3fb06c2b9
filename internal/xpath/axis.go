package xpath

import (
	"maps"
	"slices"

	"github.com/beevik/etree"
)

type axis uint8

const (
	axisChild axis = iota
	axisAttribute
	axisNamespace
	axisSelf
	axisDescendant
	axisDescendantOrSelf
	axisFollowing
	axisFollowingSibling
	axisParent // from here on, axes run against document order
	axisAncestor
	axisAncestorOrSelf
	axisPreceding
	axisPrecedingSibling
)

var axes = map[string]axis{
	"child": axisChild, "attribute": axisAttribute, "namespace": axisNamespace, "self": axisSelf,
	"descendant": axisDescendant, "descendant-or-self": axisDescendantOrSelf,
	"following": axisFollowing, "following-sibling": axisFollowingSibling,
	"parent": axisParent, "ancestor": axisAncestor, "ancestor-or-self": axisAncestorOrSelf,
	"preceding": axisPreceding, "preceding-sibling": axisPrecedingSibling,
}

func (a axis) reverse() bool { return a >= axisParent }

// visitor returns false to end a walk, as do the walks that it ended.
type visitor func(Node) bool

// walk visits the nodes on the axis from n, nearest first.
func (a axis) walk(n Node, visit visitor) bool {
	switch a {
	case axisSelf:
		return visit(n)
	case axisChild, axisDescendant:
		deep := a == axisDescendant
		if n.virtual {
			top := Node{Token: n.Token}
			return visit(top) && (!deep || a.walk(top, visit))
		}
		return forwards(n.container(), 0, deep, visit)
	case axisDescendantOrSelf:
		return visit(n) && axisDescendant.walk(n, visit)
	case axisParent:
		p, ok := n.parent()
		return !ok || visit(p)
	case axisAncestor:
		p, ok := n.parent()
		return !ok || axisAncestorOrSelf.walk(p, visit)
	case axisAncestorOrSelf:
		return visit(n) && axisAncestor.walk(n, visit)
	case axisFollowingSibling:
		return n.Attr != nil || forwards(n.Token.Parent(), n.Token.Index()+1, false, visit)
	case axisPrecedingSibling:
		return n.Attr != nil || backwards(n.Token.Parent(), n.Token.Index()-1, false, visit)
	case axisFollowing:
		if n.Attr != nil && !axisDescendant.walk(Node{Token: n.Token}, visit) {
			return false
		}
		for t := n.Token; t.Parent() != nil; t = t.Parent() {
			if !forwards(t.Parent(), t.Index()+1, true, visit) {
				return false
			}
		}
	case axisPreceding:
		for t := n.Token; t.Parent() != nil; t = t.Parent() {
			if !backwards(t.Parent(), t.Index()-1, true, visit) {
				return false
			}
		}
	case axisAttribute:
		return attributes(n.element(), visit)
	case axisNamespace:
		return namespaces(n.element(), visit)
	}
	return true
}

func forwards(parent *etree.Element, from int, deep bool, visit visitor) bool {
	for i := from; parent != nil && i < len(parent.Child); i++ {
		t := parent.Child[i]
		if e, ok := t.(*etree.Element); ok {
			if !visit(Node{Token: t}) || deep && !forwards(e, 0, true, visit) {
				return false
			}
		} else if isNode(parent, i) && !visit(Node{Token: t}) {
			return false
		}
	}
	return true
}

func backwards(parent *etree.Element, from int, deep bool, visit visitor) bool {
	for i := from; parent != nil && i >= 0; i-- {
		t := parent.Child[i]
		if e, ok := t.(*etree.Element); ok && deep && !backwards(e, len(e.Child)-1, true, visit) {
			return false
		}
		if isNode(parent, i) && !visit(Node{Token: t}) {
			return false
		}
	}
	return true
}

func attributes(e *etree.Element, visit visitor) bool {
	for i := 0; e != nil && i < len(e.Attr); i++ {
		if _, declares := declaredPrefix(&e.Attr[i]); !declares && !visit(Node{Token: e, Attr: &e.Attr[i]}) {
			return false
		}
	}
	return true
}

// namespaces visits the namespaces in scope, in the order of their prefixes.
func namespaces(e *etree.Element, visit visitor) bool {
	if e == nil {
		return true
	}
	inScope := map[string]*etree.Attr{"xml": {Space: "xmlns", Key: "xml", Value: xmlNamespace}}
	for holder := e; holder != nil; holder = holder.Parent() {
		for i := range holder.Attr {
			if prefix, declares := declaredPrefix(&holder.Attr[i]); declares && inScope[prefix] == nil {
				inScope[prefix] = &holder.Attr[i]
			}
		}
	}
	for _, prefix := range slices.Sorted(maps.Keys(inScope)) {
		if a := inScope[prefix]; a.Value != "" && !visit(Node{Token: e, Attr: a, namespace: true}) {
			return false
		}
	}
	return true
}

type testKind uint8

const (
	testNode testKind = iota
	testText
	testComment
	testInstruction
	testNamedInstruction
	testWildcard // *
	testName     // name or prefix:name, or prefix:* if local is empty
)

var nodeTypes = map[string]testKind{
	"node": testNode, "text": testText, "comment": testComment, "processing-instruction": testInstruction,
}

type nodeTest struct {
	kind       testKind
	uri, local string
}

func (t *nodeTest) matches(ev *evaluation, a axis, n Node) bool {
	if t.kind == testNode || n.virtual {
		return t.kind == testNode
	}
	switch token := n.Token.(type) {
	case *etree.CharData:
		return t.kind == testText
	case *etree.Comment:
		return t.kind == testComment
	case *etree.ProcInst:
		return t.kind == testInstruction || t.kind == testNamedInstruction && token.Target == t.local
	case *etree.Element:
		local := token.Tag
		if n.Attr != nil {
			if a != axisAttribute && a != axisNamespace {
				return false
			}
			_, local = n.name()
		} else if isDocument(token) {
			return false
		}
		return t.kind == testWildcard ||
			t.kind == testName && (t.local == "" || t.local == local) && ev.namespaceURI(n) == t.uri
	}
	return false
}
