package xmltree

import (
	"bytes"
	"slices"
	"strings"

	"github.com/beevik/etree"
)

var writing = etree.WriteSettings{CanonicalText: true, CanonicalAttrVal: true}

// Bytes writes an element as a document of its own, in UTF-8.
func Bytes(e *etree.Element) []byte {
	text, _ := Write(nil, e) // only a claim can refuse
	return text
}

// String writes elements one after another, each as [Bytes] does.
func String(elements ...*etree.Element) string {
	var out strings.Builder
	for _, e := range elements {
		out.Write(Bytes(e))
	}
	return out.String()
}

// Copy returns a deep copy that declares the namespaces which it inherited.
func Copy(e *etree.Element) *etree.Element {
	c := e.Copy()
	for _, a := range inherited(e) {
		c.CreateAttr(a.FullKey(), a.Value)
	}
	return c
}

// inherited returns the declarations of e's ancestors that it uses, in a name or, as xsi:type and
// faultcode do, at the start of a value.
func inherited(e *etree.Element) []etree.Attr {
	var used map[string]bool
	var found []etree.Attr
	for p := e.Parent(); p != nil; p = p.Parent() {
		for _, a := range p.Attr {
			prefix, declares := declared(a)
			if !declares {
				continue
			}
			if used == nil {
				used = map[string]bool{}
				collectPrefixes(e, used, true)
				for _, own := range e.Attr {
					if prefix, declares := declared(own); declares {
						delete(used, prefix)
					}
				}
			}
			if used[prefix] && a.Value != "" {
				found = append(found, a)
			}
			delete(used, prefix)
		}
	}
	return found
}

func collectPrefixes(e *etree.Element, used map[string]bool, inheritsDefault bool) {
	value := func(text string) {
		if prefix, _, ok := strings.Cut(strings.TrimSpace(text[:min(len(text), 128)]), ":"); ok && prefix != "" {
			used[prefix] = true
		}
	}
	for _, a := range e.Attr {
		if a.Space != "" {
			used[a.Space] = true
		}
		inheritsDefault = inheritsDefault && (a.Space != "" || a.Key != "xmlns")
		value(a.Value)
	}
	if e.Space != "" || inheritsDefault {
		used[e.Space] = true
	}
	for _, t := range e.Child {
		switch t := t.(type) {
		case *etree.Element:
			collectPrefixes(t, used, inheritsDefault)
		case *etree.CharData:
			value(t.Data)
		}
	}
}

func declared(a etree.Attr) (prefix string, declares bool) {
	if a.Space == "xmlns" {
		return a.Key, true
	}
	return "", a.Space == "" && a.Key == "xmlns"
}

// IsDeclaration reports whether an attribute declares a namespace.
func IsDeclaration(a etree.Attr) bool {
	_, declares := declared(a)
	return declares
}

// Declare binds a prefix, or the default namespace, on an element.
func Declare(e *etree.Element, prefix, uri string) {
	e.CreateAttr(strings.TrimSuffix("xmlns:"+prefix, ":"), uri)
}

// Namespace returns what a prefix, or "" for the default, is bound to at an element.
func Namespace(e *etree.Element, prefix string) string {
	for ; e != nil; e = e.Parent() {
		for _, a := range e.Attr {
			if p, declares := declared(a); declares && p == prefix {
				return a.Value
			}
		}
	}
	return ""
}

// Insert puts copies of elements and notes among a parent's children, where they keep their namespaces.
func Insert[T etree.Token](parent *etree.Element, index int, content ...T) {
	// Children are added only at the end, since etree renumbers all that follow an insertion.
	tail := slices.Clone(parent.Child[index:])
	for i := len(parent.Child) - 1; i >= index; i-- {
		parent.RemoveChildAt(i)
	}
	underDefault := Namespace(parent, "") != ""
	for _, t := range content {
		e, isElement := etree.Token(t).(*etree.Element)
		if !isElement {
			AddNote(parent, Note(t))
			continue
		}
		c := Copy(e)
		if underDefault && !slices.ContainsFunc(c.Attr, func(a etree.Attr) bool { return a.Space == "" && a.Key == "xmlns" }) {
			Declare(c, "", "")
		}
		parent.AddChild(c)
	}
	for _, t := range tail {
		parent.AddChild(t)
	}
}

// Append is Insert at the end.
func Append(parent *etree.Element, elements ...*etree.Element) {
	Insert(parent, len(parent.Child), elements...)
}

// Clear removes all of an element's children.
func Clear(e *etree.Element) {
	for i := len(e.Child) - 1; i >= 0; i-- {
		e.RemoveChildAt(i)
	}
}

// First returns the first child element, or nil. e may be nil.
func First(e *etree.Element) *etree.Element {
	return Child(e, "")
}

// Child returns the first child element with a local name, or nil. e may be nil.
func Child(e *etree.Element, name string) *etree.Element {
	if e == nil {
		return nil
	}
	for _, t := range e.Child {
		if child, ok := t.(*etree.Element); ok && (name == "" || child.Tag == name) {
			return child
		}
	}
	return nil
}

// OwnText is the text directly inside an element. e may be nil.
func OwnText(e *etree.Element) string {
	if e == nil {
		return ""
	}
	if len(e.Child) == 1 {
		if data, ok := e.Child[0].(*etree.CharData); ok {
			return data.Data
		}
	}
	var text strings.Builder
	for _, t := range e.Child {
		if data, ok := t.(*etree.CharData); ok {
			text.WriteString(data.Data)
		}
	}
	return text.String()
}

// Inner writes an element's child elements and text.
func Inner(e *etree.Element) string {
	var out bytes.Buffer
	for _, t := range e.Child {
		switch t := t.(type) {
		case *etree.Element:
			out.Write(Bytes(t))
		case *etree.CharData:
			t.WriteTo(&out, &writing)
		}
	}
	return out.String()
}

// Remove takes elements out of their parents, in one pass over each parent.
func Remove[T etree.Token](elements ...T) {
	doomed, parents := map[etree.Token]bool{}, map[*etree.Element]bool{}
	for _, e := range elements {
		doomed[e], parents[e.Parent()] = true, true
	}
	delete(parents, nil)
	for parent := range parents {
		children := slices.Clone(parent.Child)
		Clear(parent)
		for _, t := range children {
			if !doomed[t] {
				parent.AddChild(t)
			}
		}
	}
}

// Replace puts copies of other elements in the place of each, in one pass over each parent.
func Replace(with map[*etree.Element][]*etree.Element) {
	parents := map[*etree.Element]bool{}
	for e := range with {
		parents[e.Parent()] = true
	}
	delete(parents, nil)
	for parent := range parents {
		children := slices.Clone(parent.Child)
		Clear(parent)
		for _, t := range children {
			if e, _ := t.(*etree.Element); with[e] != nil {
				Append(parent, with[e]...)
			} else {
				parent.AddChild(t)
			}
		}
	}
}
