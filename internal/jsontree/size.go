package jsontree

import (
	"bytes"
	"strings"

	"github.com/esb/esb/internal/budget"
)

// The bytes of memory for a value, and for its place in an array or an object.
const (
	valueSize  = 80
	itemSize   = 8
	memberSize = 24
)

// exactAbove is the length up to which Count does not tell punctuation from the text of strings. That
// is several times faster, and in a short text the error is small.
const exactAbove = 32 << 10

// Count returns about how many values a text has, without parsing it, and how much memory [Parse]
// needs for it.
func Count[T string | []byte](text T) (values int, size int64) {
	var members int
	if len(text) <= exactAbove {
		values = occurrences(text, ',') + occurrences(text, '[') + occurrences(text, '{')
		members = occurrences(text, ':')
	} else {
		values, members = countOutsideStrings(text)
	}
	// A container's children are gathered first, and then copied to a slice of their own.
	size = int64(values+1)*(valueSize+2*itemSize) + int64(members)*2*(memberSize-itemSize) + int64(len(text))
	if occurrences(text, '\\') > 0 {
		// A string with escapes is a copy.
		size += int64(len(text))
	}
	return values, size
}

func occurrences[T string | []byte](text T, c byte) int {
	if data, is := any(text).([]byte); is {
		return bytes.Count(data, []byte{c})
	}
	return strings.Count(string(text), string(rune(c)))
}

func countOutsideStrings[T string | []byte](text T) (values, members int) {
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == ',' || c == '[' || c == '{':
			values++
		case c == ':':
			members++
		}
	}
	return values, members
}

// Size returns the memory of a tree's values, which a copy needs again, and of its names and texts,
// which a copy shares.
func (v *Value) Size() (values, text int64) {
	values = valueSize + itemSize*int64(len(v.Items)) + memberSize*int64(len(v.Members))
	text = int64(len(v.Text))
	for _, item := range v.Items {
		itemValues, itemText := item.Size()
		values += itemValues
		text += itemText
	}
	for _, m := range v.Members {
		memberValues, memberText := m.Value.Size()
		values += memberValues
		text += memberText + int64(len(m.Name))
	}
	return values, text
}

// CopyWithin is [Value.Copy], once it has taken the memory.
func (v *Value) CopyWithin(memory *budget.Claim) (*Value, error) {
	values, _ := v.Size()
	if err := memory.Take(values); err != nil {
		return nil, err
	}
	return v.Copy(), nil
}

// Write returns v as compact JSON, once it has taken the memory.
func (v *Value) Write(memory *budget.Claim) ([]byte, error) {
	size := v.WrittenSize()
	if err := memory.Take(size); err != nil {
		return nil, err
	}
	return v.Append(make([]byte, 0, size)), nil
}

// WrittenSize is about the length of v as JSON.
func (v *Value) WrittenSize() int64 {
	size := EscapedSize(v.Text) + int64(len("null"))
	for _, item := range v.Items {
		size += item.WrittenSize() + int64(len(","))
	}
	for _, m := range v.Members {
		size += EscapedSize(m.Name) + m.Value.WrittenSize() + int64(len(`"":,`))
	}
	return size
}

// EscapedSize is the length of what [Escape] returns for text in UTF-8.
func EscapedSize(text string) int64 {
	size := int64(len(text))
	for i := range len(text) {
		switch c := text[i]; {
		case c == '"' || c == '\\' || c == '\n' || c == '\r' || c == '\t':
			size++
		case c < ' ':
			size += int64(len(`u0000`))
		}
	}
	return size
}
