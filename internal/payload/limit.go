package payload

import (
	"bytes"
	"fmt"

	"github.com/beevik/etree"

	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/xmltree"
)

// MaxNodes bounds a tree, which can take a hundred times the bytes that it was read from.
const MaxNodes = 1_000_000

var errTooManyNodes = fmt.Errorf("it has more than %d elements or values, which is too many to look into", MaxNodes)

// countNodes counts, without parsing, the fields of a form or the elements of XML.
func countNodes(text []byte, kind Kind) int {
	switch {
	case len(text) <= MaxNodes:
		return 0
	case kind == Form:
		return bytes.Count(text, []byte("&"))
	}
	// An element has one start tag, and at most one end tag.
	tags := bytes.Count(text, []byte("<"))
	return tags - min(bytes.Count(text, []byte("</")), tags/2)
}

// countValues counts the values of JSON, without parsing.
func countValues(text []byte) (n int) {
	if len(text) <= MaxNodes {
		return 0
	}
	for i, quoted := 0, false; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == ',' || c == '[' || c == '{'):
			n++
		}
	}
	return n
}

// ParseElements returns the elements that a text consists of, or nil if it is anything else or
// has more than [MaxNodes].
func ParseElements(text string) []*etree.Element {
	if len(text) > MaxNodes && countNodes([]byte(text), XML) > MaxNodes {
		return nil
	}
	return xmltree.Markup(text)
}

// ParseJSON reads JSON of at most [MaxNodes] values.
func ParseJSON(text string) (*jsontree.Value, error) {
	data := []byte(text)
	if countValues(data) > MaxNodes {
		return nil, errTooManyNodes
	}
	return jsontree.Parse(data)
}
