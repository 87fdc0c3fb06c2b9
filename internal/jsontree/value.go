// Package jsontree holds a JSON document as a tree that can be searched,
// edited and written back. It keeps what a map and a float64 would lose: the
// order of keys, repeated keys and the digits of numbers.
package jsontree

import "unicode/utf8"

// Kind says which of JSON's six sorts of value a Value is.
type Kind uint8

// The kinds of value. The zero Value is null.
const (
	Null Kind = iota
	Bool
	Number
	String
	Array
	Object
)

// Value is one JSON value.
type Value struct {
	Kind    Kind
	Text    string   // a string's decoded text, a number's digits, "true" or "false"
	Items   []*Value // of an Array
	Members []Member // of an Object, in the order written
}

// Member is one name of an object with its value.
type Member struct {
	Name  string
	Value *Value
}

// Append appends v to dst as compact JSON.
func (v *Value) Append(dst []byte) []byte {
	switch v.Kind {
	case Bool, Number:
		return append(dst, v.Text...)
	case String:
		return append(appendEscaped(append(dst, '"'), v.Text), '"')
	case Array:
		dst = append(dst, '[')
		for i, item := range v.Items {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = item.Append(dst)
		}
		return append(dst, ']')
	case Object:
		dst = append(dst, '{')
		for i, m := range v.Members {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = append(appendEscaped(append(dst, '"'), m.Name), '"', ':')
			dst = m.Value.Append(dst)
		}
		return append(dst, '}')
	default:
		return append(dst, "null"...)
	}
}

// String returns v as compact JSON.
func (v *Value) String() string { return string(v.Append(make([]byte, 0, v.WrittenSize()))) }

// Copy returns a tree equal to v that shares no Value with it.
func (v *Value) Copy() *Value {
	c := &Value{Kind: v.Kind, Text: v.Text}
	if v.Items != nil {
		c.Items = make([]*Value, len(v.Items))
		for i, item := range v.Items {
			c.Items[i] = item.Copy()
		}
	}
	if v.Members != nil {
		c.Members = make([]Member, len(v.Members))
		for i, m := range v.Members {
			c.Members[i] = Member{m.Name, m.Value.Copy()}
		}
	}
	return c
}

// Escape returns text as the inside of a JSON string, without the quotes.
// Bytes that are not UTF-8 become U+FFFD, because JSON cannot hold them.
func Escape(text string) string { return string(appendEscaped(nil, text)) }

func appendEscaped(dst []byte, text string) []byte {
	const hex = "0123456789abcdef"
	for _, r := range text {
		switch {
		case r >= utf8.RuneSelf:
			dst = utf8.AppendRune(dst, r)
		case r == '"' || r == '\\':
			dst = append(dst, '\\', byte(r))
		case r >= ' ':
			dst = append(dst, byte(r))
		case r == '\n':
			dst = append(dst, `\n`...)
		case r == '\r':
			dst = append(dst, `\r`...)
		case r == '\t':
			dst = append(dst, `\t`...)
		default:
			dst = append(dst, '\\', 'u', '0', '0', hex[r>>4], hex[r&15])
		}
	}
	return dst
}

// EndsInString reports whether a run of JSON ends inside a string, given whether it starts in one.
func EndsInString(text string, quoted bool) bool {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			quoted = !quoted
		}
	}
	return quoted
}
