package xmltree

import (
	"slices"
	"strconv"
	"strings"

	"github.com/beevik/etree"
)

// A note is a remark among an element's children that copies keep, XPath does not see, and [Bytes]
// does not write. It is held as a directive, which [Parse] refuses, so no input can forge one.

// AddNote appends a note.
func AddNote(e *etree.Element, text string) { e.CreateDirective(text) }

// Note returns the text of a token that is a note, and "" for any other.
func Note(t etree.Token) string {
	if note, is := t.(*etree.Directive); is {
		return note.Data
	}
	return ""
}

// ListNotes returns the notes within elements, for [RestoreNotes], or nil if there are none. Each is
// a number, a space and the note. The number counts the start and end tags before it, which unlike
// text nodes are the same once the elements have been written and parsed. Stores keep such lists.
func ListNotes(elements []*etree.Element) []string {
	var list []string
	tags := 0
	var visit func(e *etree.Element)
	visit = func(e *etree.Element) {
		tags++
		for _, t := range e.Child {
			if child, is := t.(*etree.Element); is {
				visit(child)
			} else if note := Note(t); note != "" {
				list = append(list, strconv.Itoa(tags)+" "+note)
			}
		}
		tags++
	}
	for _, e := range elements {
		visit(e)
	}
	return list
}

// RestoreNotes puts notes back into elements that were written without them.
func RestoreNotes(elements []*etree.Element, list []string) {
	tags := 0
	passTag := func(inside *etree.Element) {
		tags++
		for place := strconv.Itoa(tags) + " "; len(list) > 0 && strings.HasPrefix(list[0], place); list = list[1:] {
			if inside != nil {
				AddNote(inside, list[0][len(place):])
			}
		}
	}
	var visit func(e, parent *etree.Element)
	visit = func(e, parent *etree.Element) {
		// Children are added only at the end, since etree renumbers all that follow an insertion.
		children := slices.Clone(e.Child)
		Clear(e)
		passTag(e)
		for _, t := range children {
			e.AddChild(t)
			if child, is := t.(*etree.Element); is {
				visit(child, e)
			}
		}
		passTag(parent)
	}
	for _, e := range elements {
		if len(list) > 0 {
			visit(e, nil)
		}
	}
}

// withoutNotes returns an element that is fit only to be written. It shares all that has no notes.
func withoutNotes(e *etree.Element) *etree.Element {
	var kept []etree.Token
	changed := false
	for i, t := range e.Child {
		clean := t
		if child, is := t.(*etree.Element); is {
			clean = withoutNotes(child)
		}
		if !changed && (clean != t || isDirective(t)) {
			changed = true
			kept = slices.Clone(e.Child[:i])
		}
		if changed && !isDirective(t) {
			kept = append(kept, clean)
		}
	}
	if !changed {
		return e
	}
	return &etree.Element{Space: e.Space, Tag: e.Tag, Attr: e.Attr, Child: kept}
}
