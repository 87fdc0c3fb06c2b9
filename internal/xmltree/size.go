package xmltree

import (
	"bytes"
	"slices"
	"strings"

	"github.com/beevik/etree"

	"github.com/esb/esb/internal/budget"
)

// The bytes of memory for one node, with its place in its parent. A parser grows its slices step
// by step, so its nodes cost more than those of a copy.
const (
	// ElementSize is an element that is added to a tree, and LeafSize text, a comment or a note.
	ElementSize = 128
	LeafSize    = 80
	attrSize    = 112

	copiedElementSize = 112
	copiedLeafSize    = 64
	copiedAttrSize    = 64
)

// ParsedSize returns about how much memory [Parse] needs for a text, without parsing it.
func ParsedSize[T string | []byte](text T) int64 {
	var nodes int64
	longest := 0
	for at := 0; at < len(text); {
		size, end := scanToken(text, at)
		nodes += size
		longest = max(longest, end-at)
		at = end
	}
	// The parser's buffer doubles until it holds the longest token.
	return nodes + int64(len(text)) + 2*int64(longest)
}

// scanToken returns the size of the nodes of the token that starts at an offset, and where it ends.
func scanToken[T string | []byte](text T, at int) (size int64, end int) {
	rest := text[at:]
	switch {
	case rest[0] != '<':
		return LeafSize, at + index(rest, "<")
	case hasPrefix(rest, "</"):
		return 0, at + index(rest, ">") + 1
	case hasPrefix(rest, "<!--"):
		return LeafSize, at + 4 + index(rest[4:], "-->") + 3
	case hasPrefix(rest, "<![CDATA["):
		return LeafSize, at + index(rest, "]]>") + 3
	case hasPrefix(rest, "<?"):
		return LeafSize, at + index(rest, "?>") + 2
	case hasPrefix(rest, "<!"):
		// A DOCTYPE has quoting rules of its own, and is refused only once all has been read.
		return worstSize(rest), len(text)
	}
	size = ElementSize
	for end = at + 1; end < len(text) && text[end] != '>'; end++ {
		if c := text[end]; c == '"' || c == '\'' {
			size += attrSize
			end += 1 + index(text[end+1:], string(text[end:end+1]))
		}
	}
	return size, end + 1
}

// worstSize takes each character that could start a node for one that does.
func worstSize[T string | []byte](text T) (size int64) {
	for i := range len(text) {
		switch text[i] {
		case '<':
			size += ElementSize + LeafSize
		case '=':
			size += attrSize
		}
	}
	return size
}

func hasPrefix[T string | []byte](text T, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

// index returns the length of text if it does not hold part.
func index[T string | []byte](text T, part string) int {
	for i := range len(text) {
		if text[i] == part[0] && hasPrefix(text[i:], part) {
			return i
		}
	}
	return len(text)
}

// Size returns the memory of an element's nodes, which a copy needs again, and of its names and
// texts, which a copy shares.
func Size(e *etree.Element) (nodes, text int64) {
	nodes = copiedElementSize + copiedAttrSize*int64(len(e.Attr))
	text = int64(len(e.Space) + len(e.Tag))
	for _, a := range e.Attr {
		text += int64(len(a.Space) + len(a.Key) + len(a.Value))
	}
	for _, t := range e.Child {
		if child, is := t.(*etree.Element); is {
			childNodes, childText := Size(child)
			nodes += childNodes
			text += childText
			continue
		}
		nodes += copiedLeafSize
		text += int64(len(leafText(t)))
	}
	return nodes, text
}

func leafText(t etree.Token) string {
	switch t := t.(type) {
	case *etree.CharData:
		return t.Data
	case *etree.Comment:
		return t.Data
	case *etree.ProcInst:
		return t.Inst
	}
	return Note(t)
}

// TakeCopies takes the memory for a copy of each element. One element may lie inside another, so
// that can be hundreds of times the size of their document.
func TakeCopies(memory *budget.Claim, elements ...*etree.Element) error {
	return takeSum(memory, elements, func(e *etree.Element) int64 {
		nodes, _ := Size(e)
		// A copy may have to declare what it inherited.
		return nodes + 2*copiedAttrSize
	})
}

// TakeText takes the memory for writing elements, by [String] or the like.
func TakeText(memory *budget.Claim, elements ...*etree.Element) error {
	return takeSum(memory, elements, func(e *etree.Element) int64 {
		// The text is put together in a buffer, and then copied.
		return 2 * writtenSize(e, inherited(e))
	})
}

func takeSum(memory *budget.Claim, elements []*etree.Element, size func(*etree.Element) int64) error {
	if memory == nil {
		return nil
	}
	var sum int64
	for i := 0; i < len(elements) && !memory.Exceeds(sum); i++ {
		sum += size(elements[i])
	}
	return memory.Take(sum)
}

// Write is [Bytes], once it has taken the memory.
func Write(memory *budget.Claim, e *etree.Element) ([]byte, error) {
	declarations := inherited(e)
	size := writtenSize(e, declarations)
	if err := memory.Take(size); err != nil {
		return nil, err
	}
	standalone := *withoutNotes(e)
	standalone.Attr = slices.Concat(e.Attr, declarations)
	out := bytes.NewBuffer(make([]byte, 0, size))
	standalone.WriteTo(out, &writing)
	return out.Bytes(), nil
}

// writtenSize is at least the length of an element as text, with some more attributes.
func writtenSize(e *etree.Element, more []etree.Attr) int64 {
	size := 2*int64(len(e.Space)+len(e.Tag)+len(":")) + int64(len("<></>"))
	for _, attrs := range [...][]etree.Attr{e.Attr, more} {
		for _, a := range attrs {
			size += int64(len(a.Space)+len(a.Key)+len(` :=""`)) + escapedSize(a.Value, "&<\"\t\n\r")
		}
	}
	for _, t := range e.Child {
		switch t := t.(type) {
		case *etree.Element:
			size += writtenSize(t, nil)
		case *etree.CharData:
			size += escapedSize(t.Data, "&<>\r")
			if t.IsCData() {
				size += int64(len("<![CDATA[]]>"))
			}
		case *etree.ProcInst:
			size += int64(len(t.Target) + len(t.Inst) + len("<? ?>"))
		default:
			// A note is not written, but costs as much to leave out.
			size += int64(len(leafText(t)) + len("<!---->"))
		}
	}
	return size
}

// escapedSize is at least the length of text once the special characters are escaped.
func escapedSize(text, special string) int64 {
	size := int64(len(text))
	for i := range len(text) {
		switch c := text[i]; {
		case c > '>':
		case c < ' ' && c != '\t' && c != '\n', strings.IndexByte(special, c) >= 0:
			size += int64(len("&quot;")) - 1
		}
	}
	return size
}
