package config

import (
	"encoding/xml"
	"maps"
	"slices"
	"strings"

	"github.com/esb/esb/internal/near"
	"github.com/esb/esb/sdk"
)

// Element is an XML element that remembers which of its parts a builder has asked for.
type Element struct {
	Pos
	Name  string
	Space string

	prefix       string
	parent       *Element
	namespaces   map[string]string
	attrs        []Value
	children     []*Element
	text, inner  []byte
	contentStart int
	// path is zero until it is asked for.
	path Path

	askedAttrs, askedChildren  []string
	claimed, skipped, textRead bool
	// strictAdvice is set by Strict.
	strictAdvice string
}

// IsSynapse reports whether the element is in Synapse's namespace, or in none.
func (e *Element) IsSynapse() bool { return e.Space == "" || e.Space == Namespace }

// Attr returns an attribute. If it is absent, its position is the element's.
func (e *Element) Attr(name string) Value {
	if !slices.Contains(e.askedAttrs, name) {
		e.askedAttrs = append(e.askedAttrs, name)
	}
	for _, a := range e.attrs {
		if a.Name == name {
			return a
		}
	}
	return Value{Pos: e.Pos, Name: name}
}

// Need returns an attribute, and reports it if it is absent or empty.
func (e *Element) Need(name string) Value {
	a := e.Attr(name)
	if a.Empty() {
		a.Invalid(`<%s> needs the attribute %s="…"`, e.Name, name)
	}
	return a
}

// Text returns the element's own text.
func (e *Element) Text() Value {
	e.textRead = true
	return Value{Pos: e.Pos, Name: "<" + e.Name + ">", Raw: string(e.text), Set: true}
}

// ChildText returns the text of a child that may be absent.
func (e *Element) ChildText(name string) Value {
	if child := e.Child(name); child != nil {
		return child.Text()
	}
	return Value{Pos: e.Pos, Name: "<" + name + ">"}
}

// Child returns the one child with a name, or nil.
func (e *Element) Child(name string) *Element {
	all := e.Children(name)
	if len(all) == 0 {
		return nil
	}
	for _, extra := range all[1:] {
		extra.Invalid("<%s> takes one <%s>; remove this one, or merge the two", e.Name, name)
		extra.Skip()
	}
	return all[0]
}

// Children returns the Synapse children with a name.
func (e *Element) Children(name string) []*Element {
	e.askedChildren = append(e.askedChildren, name)
	return e.claim(func(c *Element) bool { return c.Name == name })
}

// Rest returns the Synapse children that nobody has asked for yet.
func (e *Element) Rest() []*Element {
	return e.claim(func(c *Element) bool { return !c.claimed && c.Name != "description" })
}

// Inline returns the element's content as XML source, which nothing else is then asked of.
func (e *Element) Inline() Value {
	e.textRead = true
	for _, c := range e.children {
		c.claimed, c.skipped = true, true
	}
	return Value{Pos: e.Pos, Name: "<" + e.Name + ">", Raw: string(e.inner), Set: true}
}

// Namespaces returns the prefixes in scope. Synapse's default namespace is left out, so that inline
// XML means the same whether the configuration uses it, a prefix, or no namespace.
func (e *Element) Namespaces() map[string]string {
	all := map[string]string{}
	if e.parent != nil {
		all = e.parent.Namespaces()
	}
	maps.Copy(all, e.namespaces)
	if all[""] == Namespace {
		delete(all, "")
	}
	return all
}

// HasChildren reports whether the element holds any element.
func (e *Element) HasChildren() bool { return len(e.children) > 0 }

func (e *Element) claim(wanted func(*Element) bool) []*Element {
	var found []*Element
	for _, c := range e.children {
		if c.IsSynapse() && wanted(c) {
			c.claimed = true
			found = append(found, c)
		}
	}
	return found
}

// Skip passes over all that the element holds, once a finding has covered it.
func (e *Element) Skip() { e.skipped = true }

// Strict makes an error, with some advice, of the attributes and the text that are otherwise warned of as having no effect.
func (e *Element) Strict(advice string) { e.strictAdvice = advice }

// Refuse reports the element as something that esb lacks, with what to do instead.
func (e *Element) Refuse(instead string) {
	e.Unsupported("<%s> is not supported; %s", e.Name, instead)
	e.Skip()
}

// Unknown reports an element that is no Synapse word in its place.
func (e *Element) Unknown(what string, known []string) {
	hint := near.Hint(e.Name, known)
	if hint == "" {
		hint = "; remove it, or see docs/compatibility.md for what esb runs"
	}
	e.Invalid("<%s> is no %s%s", e.tag(), what, hint)
	e.Skip()
}

// NamespaceOf returns the namespace that a prefix has at this element.
func (e *Element) NamespaceOf(prefix string) (string, bool) {
	for ; e != nil; e = e.parent {
		if uri, ok := e.namespaces[prefix]; ok {
			return uri, true
		}
	}
	return "", false
}

func (e *Element) declare(prefix, uri string) {
	if e.namespaces == nil {
		e.namespaces = map[string]string{}
	}
	e.namespaces[prefix] = strings.TrimSpace(uri)
}

func (e *Element) tag() string { return qualified(xml.Name{Space: e.prefix, Local: e.Name}) }

func (e *Element) reportUnread() {
	if e.skipped {
		return
	}
	for _, a := range e.attrs {
		if !slices.Contains(e.askedAttrs, a.Name) {
			e.reportUnreadAttr(a)
		}
	}
	hasUnreadText := !e.textRead && strings.TrimSpace(string(e.text)) != ""
	if hasUnreadText && e.strictAdvice != "" {
		e.Invalid("the text directly inside <%s> has no meaning; %s", e.Name, e.strictAdvice)
	} else if hasUnreadText {
		e.Report(sdk.Ignored, "the text directly inside <%s> has no effect; remove it, or make it a comment", e.Name)
	}
	for _, c := range e.children {
		switch {
		case c.claimed:
			c.reportUnread()
		case strings.Contains(c.Space, "//wso2.org/"):
			c.Refuse("it is an extension of WSO2's that needs a JVM; move that step into an HTTP service, and <call> it")
		case !c.IsSynapse():
			c.Invalid("<%s> is in the namespace %q, which has no meaning inside <%s>; use %s", c.tag(), c.Space, e.Name, Namespace)
		case c.Name != "description":
			c.Unknown("part of <"+e.Name+">", e.askedChildren)
		}
	}
}

func (e *Element) reportUnreadAttr(a Value) {
	switch a.Name {
	case "description":
		return
	case "trace", "statistics":
		if a.Is("enable") {
			a.Report(sdk.Ignored, "%s has no effect: esb does not trace or count single mediators; add a <log> where you need one", a.Name)
		}
		return
	}
	absent := slices.DeleteFunc(slices.Clone(e.askedAttrs), func(name string) bool { return e.Attr(name).Set })
	// A slip of the pen leaves out something that was meant to act. Synapse passes over all others.
	if hint := near.Hint(a.Name, absent); hint != "" && len(a.Name) > 3 {
		a.Invalid("<%s> has no attribute %s%s", e.Name, a.Name, hint)
	} else if e.strictAdvice != "" {
		a.Invalid("<%s> has no attribute %s; %s", e.Name, a.Name, e.strictAdvice)
	} else {
		a.Report(sdk.Ignored, "<%s> has no attribute %s, so it has no effect; remove it", e.Name, a.Name)
	}
}
