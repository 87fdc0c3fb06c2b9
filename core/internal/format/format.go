// Package format fills $1, $2 and so on in the format of a payloadFactory. A format is taken apart
// before any value is known, so a value can only ever fill its own place.
package format

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/beevik/etree"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xmltree"
)

// Arg is the value of an <arg>.
type Arg struct {
	message.Value
	Null bool
	// Literal turns off all that would insert the value as structure.
	Literal bool
	// Selected marks JSON that a path has just selected. As in Synapse, only that is converted to
	// elements, while JSON in a property goes into XML as text.
	Selected bool
}

// elements returns the value as XML markup, or nil if it is text.
func (a Arg) elements() []*etree.Element {
	switch {
	case a.Literal:
		return nil
	case a.Selected && a.Kind() == message.JSONKind:
		return append([]*etree.Element{}, payload.FromJSON(a.JSON()).ChildElements()...)
	}
	return a.Elements()
}

// asJSON returns the value as one JSON value, for a place outside any string.
func (a Arg) asJSON() string {
	switch {
	case a.Null:
		return "null"
	case a.Literal:
	case a.Kind() == message.JSONKind:
		return strings.TrimSpace(a.Text)
	case a.Elements() != nil:
		return payload.ToJSON(a.Elements()).String()
	}
	return payload.ScalarJSON(a.Text)
}

// piece is literal text, and then the index of an argument or -1.
type piece struct {
	literal string
	arg     int
	// quoted is set inside a JSON string.
	quoted bool
}

var placeholder = regexp.MustCompile(`\$[0-9]+`)

// split leaves a $ whose number names no argument, such as a price, as text.
func split(text string, args int) []piece {
	var pieces []piece
	done := 0
	for _, at := range placeholder.FindAllStringIndex(text, -1) {
		if n, err := strconv.Atoi(text[at[0]+1 : at[1]]); err == nil && n >= 1 && n <= args {
			pieces, done = append(pieces, piece{literal: text[done:at[0]], arg: n - 1}), at[1]
		}
	}
	return append(pieces, piece{literal: text[done:], arg: -1})
}

func join(pieces []piece, value func(piece) string) string {
	var out strings.Builder
	for _, p := range pieces {
		if out.WriteString(p.literal); p.arg >= 0 {
			out.WriteString(value(p))
		}
	}
	return out.String()
}

// Format is a compiled format. It is safe for concurrent use.
type Format struct {
	kind   payload.Kind
	pieces []piece
	holder *etree.Element
}

// Compile compiles a format of the kind XML, JSON or Text that has so many arguments.
func Compile(kind payload.Kind, text string, args int) (*Format, error) {
	f := &Format{kind: kind}
	var err error
	switch kind {
	case payload.XML:
		if f.holder, err = xmltree.ParseFragment(text, nil); err != nil {
			return nil, fmt.Errorf("the format is broken XML: %w", err)
		}
		if stray := join(split(xmltree.OwnText(f.holder), args), func(piece) string { return "" }); strings.TrimSpace(stray) != "" {
			return nil, errors.New(`the format has text outside any element; wrap it in one, or set media-type to "json" or "text"`)
		}
	case payload.JSON:
		f.pieces = split(text, args)
		markStrings(f.pieces)
		// A place outside any string is a whole value or key, or else some of a number's digits.
		if _, err = f.fillJSON(func(piece) string { return "1" }); err != nil {
			if _, again := f.fillJSON(emptyString); again != nil {
				return nil, fmt.Errorf("the format is no JSON: %w", err)
			}
		}
	default:
		f.pieces = split(text, args)
	}
	return f, nil
}

func emptyString(p piece) string {
	if p.quoted {
		return ""
	}
	return `""`
}

func markStrings(pieces []piece) {
	quoted := false
	for i, p := range pieces {
		quoted = jsontree.EndsInString(p.literal, quoted)
		pieces[i].quoted = quoted
	}
}

func (f *Format) fillJSON(value func(piece) string) ([]byte, error) {
	text := []byte(join(f.pieces, value))
	if len(text) == 0 || json.Valid(text) {
		return text, nil
	}
	_, err := jsontree.Parse(text)
	return nil, err
}

// Text fills a JSON or text format.
func (f *Format) Text(args []Arg) (payload.Payload, error) {
	if f.kind == payload.Text {
		return payload.OfText(f.kind, []byte(join(f.pieces, func(p piece) string { return args[p.arg].Text }))), nil
	}
	text, err := f.fillJSON(func(p piece) string {
		if p.quoted {
			return jsontree.Escape(args[p.arg].Text)
		}
		return args[p.arg].asJSON()
	})
	if err != nil {
		return payload.Payload{}, fmt.Errorf("the filled format is no JSON: %w", err)
	}
	return payload.OfText(f.kind, text), nil
}

// Elements fills an XML format.
func (f *Format) Elements(args []Arg) ([]*etree.Element, error) {
	holder := f.holder.Copy()
	fill(holder, args)
	if strings.TrimSpace(xmltree.OwnText(holder)) != "" {
		return nil, errors.New("an argument outside any element of the format is text, not XML")
	}
	return holder.ChildElements(), nil
}

func fill(e *etree.Element, args []Arg) {
	asText := func(text string) string {
		if !strings.Contains(text, "$") {
			return text
		}
		return join(split(text, len(args)), func(p piece) string { return args[p.arg].Text })
	}
	for i := range e.Attr {
		e.Attr[i].Value = asText(e.Attr[i].Value)
	}
	children := append([]etree.Token(nil), e.Child...)
	xmltree.Clear(e)
	for _, t := range children {
		switch t := t.(type) {
		case *etree.Element:
			e.AddChild(t)
			fill(t, args)
		case *etree.CharData:
			if t.IsCData() || !strings.Contains(t.Data, "$") {
				t.SetData(asText(t.Data))
				e.AddChild(t)
			} else {
				fillText(e, split(t.Data, len(args)), args)
			}
		default:
			e.AddChild(t)
		}
	}
}

func fillText(e *etree.Element, pieces []piece, args []Arg) {
	add := func(text string) {
		if text != "" {
			e.CreateText(text)
		}
	}
	for _, p := range pieces {
		if add(p.literal); p.arg < 0 {
			break
		}
		if elements := args[p.arg].elements(); elements != nil {
			xmltree.Append(e, elements...)
		} else {
			add(args[p.arg].Text)
		}
	}
}
