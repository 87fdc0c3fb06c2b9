package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Fill returns a copy of an element, as if nobody had read it, with a value in place of each $name
// in its attributes and texts. A value stays text, and is not searched in its turn.
func (e *Element) Fill(values map[string]string) *Element {
	var pairs []string
	// The longest comes first, or $uri would be found in $uri2.
	for _, name := range slices.SortedFunc(maps.Keys(values), func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) }) {
		pairs = append(pairs, "$"+name, values[name])
	}
	filled := e.fill(strings.NewReplacer(pairs...), e.parent)
	e.file.report.roots = append(e.file.report.roots, filled)
	return filled
}

func (e *Element) fill(values *strings.Replacer, parent *Element) *Element {
	c := &Element{
		Pos: e.Pos, Name: e.Name, Space: e.Space, prefix: e.prefix, parent: parent, namespaces: e.namespaces,
		attrs: slices.Clone(e.attrs), text: []byte(values.Replace(string(e.text))), inner: e.inner, contentStart: e.contentStart,
	}
	for i, a := range c.attrs {
		c.attrs[i].Raw = values.Replace(a.Raw)
	}
	for _, child := range e.children {
		c.children = append(c.children, child.fill(values, c))
	}
	return c
}
