// Package xmltree reads and writes the XML of messages. It closes the gaps that etree leaves: all
// that it parses is well-formed, and an element taken out of its document keeps its namespaces.
package xmltree

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/beevik/etree"
)

const (
	// MaxDepth is how deep elements may nest.
	MaxDepth = 512
	// MaxAttributes bounds those of an element and its ancestors together, which are searched for each prefix.
	MaxAttributes = 2000
)

// Parse reads a document in UTF-8. It refuses a DOCTYPE, so no entity is ever expanded or fetched.
func Parse(text []byte) (*etree.Document, error) {
	doc := etree.NewDocument()
	// To keep CDATA costs a look ahead at every token, so it is asked for only where there is some.
	doc.ReadSettings = etree.ReadSettings{PreserveCData: bytes.Contains(text, []byte("<![CDATA[")), PreserveDuplicateAttrs: true, MaxDepth: MaxDepth}
	err := doc.ReadFromBytes(text)
	switch {
	// An entity that the DOCTYPE declares is what the parser trips over, but not the cause.
	case slices.ContainsFunc(doc.Child, isDirective):
		return nil, errDoctype
	case errors.Is(err, etree.ErrMaxDepth):
		return nil, fmt.Errorf("elements are nested more than %d deep", MaxDepth)
	case errors.Is(err, etree.ErrXML):
		return nil, errors.New("an element is not closed, or is closed by another name")
	case err != nil:
		return nil, err
	}
	roots := 0
	for i := len(doc.Child) - 1; i >= 0; i-- {
		switch t := doc.Child[i].(type) {
		case *etree.Element:
			roots++
		case *etree.CharData:
			if strings.TrimSpace(t.Data) != "" {
				return nil, errors.New("there is text outside the root element")
			}
			doc.RemoveChildAt(i)
		case *etree.ProcInst:
			// The declaration is no node, and its encoding is not that of what is written.
			if t.Target == "xml" {
				doc.RemoveChildAt(i)
			}
		}
		if len(doc.Child)-i > maxProlog {
			return nil, fmt.Errorf("there are more than %d nodes beside the root element", maxProlog)
		}
	}
	if roots != 1 {
		return nil, fmt.Errorf("there are %d root elements, not one", roots)
	}
	return doc, check(doc.Root(), map[string]int{"": 1, "xml": 1, "xmlns": 1}, MaxAttributes)
}

// maxProlog keeps the removals above from taking quadratic time.
const maxProlog = 1000

var errDoctype = errors.New("a DOCTYPE is not allowed")

func isDirective(t etree.Token) bool {
	_, is := t.(*etree.Directive)
	return is
}

// check refuses repeated attributes and unbound prefixes. bound counts the declarations in scope.
func check(e *etree.Element, bound map[string]int, room int) error {
	if room -= len(e.Attr); room < 0 {
		return fmt.Errorf("<%.100s> and its ancestors have more than %d attributes", e.FullTag(), MaxAttributes)
	}
	declare := func(step int) {
		for _, a := range e.Attr {
			if a.Space == "xmlns" {
				bound[a.Key] += step
			}
		}
	}
	declare(1)
	if e.Space != "" && bound[e.Space] == 0 {
		return fmt.Errorf("the prefix of <%.100s> is not declared", e.FullTag())
	}
	seen := map[xml.Name]struct{}{}
	for _, a := range e.Attr {
		name := xml.Name{Space: a.Space, Local: a.Key}
		if _, again := seen[name]; again {
			return fmt.Errorf("<%.100s> has the attribute %.100s twice", e.FullTag(), a.FullKey())
		}
		if seen[name] = struct{}{}; bound[a.Space] == 0 {
			return fmt.Errorf("the prefix of the attribute %.100s is not declared", a.FullKey())
		}
	}
	for _, t := range e.Child {
		if isDirective(t) {
			return errDoctype
		}
		if child, ok := t.(*etree.Element); ok {
			if err := check(child, bound, room); err != nil {
				return err
			}
		}
	}
	declare(-1)
	return nil
}

// ParseFragment reads any run of elements and text, with the given prefixes in scope, and returns
// an element that holds it. The text may start with an XML declaration.
func ParseFragment(text string, namespaces map[string]string) (*etree.Element, error) {
	if trimmed := strings.TrimSpace(text); strings.HasPrefix(trimmed, "<?xml ") {
		_, text, _ = strings.Cut(trimmed, "?>")
	}
	holder := etree.NewElement("fragment")
	for _, prefix := range slices.Sorted(maps.Keys(namespaces)) {
		Declare(holder, prefix, namespaces[prefix])
	}
	doc, err := Parse([]byte(strings.TrimSuffix(String(holder), "/>") + ">" + text + "</fragment>"))
	if err != nil {
		return nil, err
	}
	return doc.Root(), nil
}

// Markup returns the elements that a text consists of, or nil if it is anything else.
func Markup(text string) []*etree.Element {
	text = strings.TrimSpace(text)
	if !strings.HasPrefix(text, "<") || !strings.HasSuffix(text, ">") {
		return nil
	}
	holder, err := ParseFragment(text, nil)
	if err != nil || strings.TrimSpace(OwnText(holder)) != "" {
		return nil
	}
	return holder.ChildElements()
}
