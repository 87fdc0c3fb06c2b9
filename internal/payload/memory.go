package payload

import (
	"bytes"
	"strings"

	"github.com/beevik/etree"

	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/xmltree"
)

// This file works out what trees will cost, so that their memory is taken before they are built.

// MaxNodes bounds a tree, and so the time that an expression takes over it.
const MaxNodes = 1_000_000

// EnvelopeSize is the memory of what [NewEnvelope] returns.
const EnvelopeSize = 5 * xmltree.ElementSize

var errTooManyNodes = budget.TooLargef("the body has more than %d elements or values, which is too many to look into", MaxNodes)

// countElements counts, without parsing, the elements of XML.
func countElements(text []byte) int {
	if len(text) <= MaxNodes {
		return 0
	}
	// An element has one start tag, and at most one end tag.
	tags := bytes.Count(text, []byte("<"))
	return tags - min(bytes.Count(text, []byte("</")), tags/2)
}

// ParseElements returns the elements that a text consists of, or nil if it is anything else or
// has more than [MaxNodes]. The caller has taken [ElementsSize].
func ParseElements(text string) []*etree.Element {
	if len(text) > MaxNodes && countElements([]byte(text)) > MaxNodes {
		return nil
	}
	return xmltree.Markup(text)
}

// ElementsSize is the memory that [ParseElements] needs.
func ElementsSize(text string) int64 {
	if !strings.HasPrefix(strings.TrimSpace(text), "<") {
		return 0
	}
	// The text is copied into an element that holds it.
	return xmltree.ParsedSize(text) + 2*int64(len(text))
}

// ParseJSON reads JSON of at most [MaxNodes] values, once it has taken the memory.
func ParseJSON[T string | []byte](memory *budget.Claim, text T) (*jsontree.Value, error) {
	values, size := jsontree.Count(text)
	if values > MaxNodes {
		return nil, errTooManyNodes
	}
	if err := memory.Take(size); err != nil {
		return nil, err
	}
	return jsontree.Parse(text)
}

// ConvertToJSON is [ToJSON], once it has taken the memory.
func ConvertToJSON(memory *budget.Claim, elements []*etree.Element) (*jsontree.Value, error) {
	var size int64
	for i := 0; i < len(elements) && !memory.Exceeds(size); i++ {
		nodes, text := xmltree.Size(elements[i])
		// An attribute becomes a member, which is twice its size.
		size += nodes + text + nodes/2
	}
	if err := memory.Take(size); err != nil {
		return nil, err
	}
	return ToJSON(elements), nil
}

// ConvertFromJSON is [FromJSON], once it has taken the memory.
func ConvertFromJSON(memory *budget.Claim, v *jsontree.Value) (*etree.Element, error) {
	if err := memory.Take(viewSize(v)); err != nil {
		return nil, err
	}
	return FromJSON(v), nil
}

// viewSize is the memory of the element that stands for a JSON value.
func viewSize(v *jsontree.Value) int64 {
	size := int64(xmltree.ElementSize + xmltree.LeafSize)
	for _, item := range v.Items {
		size += viewSize(item)
	}
	for _, m := range v.Members {
		size += nameSize(m.Name) + viewSize(m.Value)
	}
	return size
}

// nameSize is at least the length of a key as an XML name, in which one byte can become sixteen.
func nameSize[T string | []byte](key T) int64 {
	size := int64(len(key))
	for i := range len(key) {
		c := key[i]
		plain := c|0x20 >= 'a' && c|0x20 <= 'z' || c >= '0' && c <= '9' || c == '_'
		if !plain {
			size += int64(len(escapeMark + "000_"))
		}
	}
	return size
}

// formSize returns the number of a form's fields, and the memory of the element that stands for it.
func formSize(text []byte) (fields int, size int64) {
	for pair := range bytes.SplitSeq(text, []byte("&")) {
		name, _, _ := bytes.Cut(pair, []byte("="))
		fields++
		size += xmltree.ElementSize + xmltree.LeafSize + nameSize(name) + 2*int64(len(pair))
	}
	return fields, size
}

// Size is about the memory that the body and its trees keep.
func (p *Payload) Size() int64 {
	if p.envelope != nil && p.envelopeSize == 0 {
		nodes, text := xmltree.Size(p.envelope)
		p.envelopeSize = nodes + text
	}
	if p.json != nil && p.jsonSize == 0 {
		values, text := p.json.Size()
		p.jsonSize = values + text
	}
	return int64(cap(p.raw)) + p.envelopeSize + p.jsonSize
}
