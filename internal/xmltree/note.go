package xmltree

import (
	"slices"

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
