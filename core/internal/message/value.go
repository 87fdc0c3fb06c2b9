package message

import (
	"encoding/json"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/beevik/etree"

	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xmltree"
)

// Value is a property, a local entry or a template's argument. It is XML or JSON only if it was so
// at its source, never because its text looks like it, which keeps a caller's text from becoming
// structure. A literal such as Value{Text: s} is therefore text.
//
// A value never changes: make a new one with the functions below, and assign to no field. Its copies
// share one parse of its text, and any number of goroutines may use them.
type Value struct {
	// Type is a Synapse type such as INTEGER; empty is STRING. A STRING may be of any [Kind].
	Type string
	Text string

	// kind is that of a STRING. Any other type says what the value is.
	kind Kind
	// written marks text that the configuration wrote, which [Concat] may take for syntax.
	written bool
	// content is nil for text that cannot be parsed, so that an ordinary property allocates nothing.
	content *content
}

// The Synapse types whose text is one or more elements, and any JSON value.
const (
	XMLType  = "OM"
	JSONType = "JSON"
)

// Kind is what a value is.
type Kind uint8

// The kinds. A scalar is a number or a boolean.
const (
	TextKind Kind = iota
	ScalarKind
	XMLKind
	JSONKind
)

// content is what the copies of a value share.
type content struct {
	// body is the body that the value is all of. It is not stored.
	body *payload.Payload
	// pieces are those of a text that [Concat] has left unfinished.
	pieces []Value
	// notes are those of XML that stands for JSON. Its text lacks them, so a store keeps them apart.
	notes []string

	// ofTree says that the value was made from elements or from JSON, and refers to them.
	ofTree bool
	// treeSize is the memory that has been taken for the value's own tree.
	treeSize atomic.Int64

	// Until xmlOnce has run, elements are the ones that the value was made from, if any.
	xmlOnce  sync.Once
	elements []*etree.Element

	jsonOnce sync.Once
	json     *jsontree.Value
	notJSON  error

	memo sync.Map
}

// Plain returns text that stays text, whatever it looks like. All that comes from outside is that.
func Plain(text string) Value {
	if resembles(text) == TextKind {
		return Value{Text: text}
	}
	return Value{Text: text, content: &content{}}
}

// Written returns text that the configuration wrote, which is XML or JSON if it is well-formed.
func Written(text string) Value {
	v := guess(text)
	v.written = true
	return v
}

// Setting returns a value from the environment or a file of settings. It is XML or JSON if it is
// well-formed, as the configuration's own text is, but it is never syntax to [Concat], since a
// password may hold a quote.
func Setting(text string) Value { return guess(text) }

// guess returns text as elements, an object or an array if it parses as that.
func guess(text string) Value {
	v := Plain(text)
	switch kind := resembles(text); {
	case kind == XMLKind && v.ParseXML() != nil, kind == JSONKind && json.Valid([]byte(text)):
		v.kind = kind
	}
	return v
}

// resembles returns the kind that text could be, going by its two ends alone.
func resembles(text string) Kind {
	text = strings.TrimSpace(text)
	if text == "" {
		return TextKind
	}
	switch [2]byte{text[0], text[len(text)-1]} {
	case [2]byte{'<', '>'}:
		return XMLKind
	case [2]byte{'{', '}'}, [2]byte{'[', ']'}:
		return JSONKind
	}
	return TextKind
}

// Integer returns a value of the type INTEGER.
func Integer(n int) Value { return Value{Type: "INTEGER", Text: strconv.Itoa(n)} }

// OfElements returns elements as a value of the type OM. Nobody may change them afterwards.
func OfElements(elements ...*etree.Element) Value {
	c := &content{ofTree: true, elements: elements, notes: xmltree.ListNotes(elements)}
	return Value{Type: XMLType, Text: xmltree.String(elements...), content: c}
}

// OfJSON returns a STRING that is an object or an array, or else the text of a string, a number, a
// boolean or null. Nobody may change the tree afterwards.
func OfJSON(tree *jsontree.Value) Value {
	switch tree.Kind {
	case jsontree.Object, jsontree.Array:
		return Value{Text: tree.String(), kind: JSONKind, content: &content{ofTree: true, json: tree}}
	case jsontree.String:
		return Plain(tree.Text)
	}
	return Value{Text: tree.String()}
}

// Kind returns what the value is.
func (v Value) Kind() Kind {
	switch v.Type {
	case XMLType:
		return XMLKind
	case JSONType:
		return JSONKind
	case "BOOLEAN", "SHORT", "INTEGER", "LONG", "FLOAT", "DOUBLE":
		return ScalarKind
	}
	return v.kind
}

// IsOnlyText reports whether [Plain] would make all of the value again from its text, but for its type.
func (v Value) IsOnlyText() bool { return v.content == nil && !v.written && !v.isStructure() }

// Elements returns the elements of a value that is XML, and nil for any other.
func (v Value) Elements() []*etree.Element {
	if v.Kind() != XMLKind {
		return nil
	}
	return v.ParseXML()
}

// JSON returns the tree of a value that is JSON or a scalar, and nil for any other.
func (v Value) JSON() *jsontree.Value {
	if kind := v.Kind(); kind != JSONKind && kind != ScalarKind {
		return nil
	}
	tree, _ := v.ParseJSON() // a DOUBLE such as NaN has none
	return tree
}

// ParseXML reads a value of any kind as XML, and returns nil if it is none. It is for where the
// configuration says that the value is XML. Each element is the root of a document of its own, and
// must not be changed.
func (v Value) ParseXML() []*etree.Element {
	c := v.shared()
	c.xmlOnce.Do(func() {
		source := c.elements
		if source == nil {
			source = payload.ParseElements(v.Text)
			xmltree.RestoreNotes(source, c.notes)
		}
		c.elements = nil
		for _, e := range source {
			c.elements = append(c.elements, payload.Document(e))
		}
	})
	return c.elements[:len(c.elements):len(c.elements)]
}

// ParseJSON reads a value of any kind as JSON. It is for where the configuration says that the value
// is JSON. The tree must not be changed.
func (v Value) ParseJSON() (*jsontree.Value, error) {
	c := v.shared()
	c.jsonOnce.Do(func() {
		if c.json == nil {
			c.json, c.notJSON = payload.ParseJSON(nil, v.Text)
		}
	})
	return c.json, c.notJSON
}

func (v Value) shared() *content {
	if v.content == nil {
		return &content{}
	}
	return v.content
}

// Memo is where expressions keep what they have found in the value, so that the branches of a split
// do not each search it again.
func (v Value) Memo() *sync.Map { return &v.shared().memo }

// WithType returns the same text and trees under a Synapse type. The caller has checked that it fits.
func (v Value) WithType(synapseType string) Value {
	if synapseType == v.Type {
		return v
	}
	if v.isStructure() {
		v.kind = v.Kind()
	}
	if synapseType != "" {
		v.Text = strings.TrimSpace(v.Text)
	}
	v.Type = synapseType
	return v
}

// AsParsed returns the STRING that stands for the tree which [Value.ParseJSON] has given.
func (v Value) AsParsed(tree *jsontree.Value) Value {
	if resembles(v.Text) != JSONKind {
		return OfJSON(tree)
	}
	return v.WithType(JSONType).WithType("")
}

// WithBody returns a new value that is all of a body, which can then be put back byte for byte.
// Call it before the value is shared.
func (v Value) WithBody(body payload.Payload) Value {
	v.content = v.shared()
	v.content.body = &body
	return v
}

// Body returns the body that the value is all of, if it is.
func (v Value) Body() (payload.Payload, bool) {
	if v.content == nil || v.content.body == nil {
		return payload.Payload{}, false
	}
	return *v.content.body, true
}
