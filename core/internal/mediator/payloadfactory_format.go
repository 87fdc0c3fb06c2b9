package mediator

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/beevik/etree"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xmltree"
)

// This file fills $1, $2 and so on in the format of a payloadFactory. A format is taken apart
// before any value is known, so a value can only ever fill its own place.

// formatArg is the value of an <arg>.
type formatArg struct {
	message.Value
	Null bool
	// Literal turns off all that would insert the value as structure.
	Literal bool
	// Selected marks JSON that a path has just selected. As in Synapse, only that is converted to
	// elements, while JSON in a property goes into XML as text.
	Selected bool

	// elements is the value as XML markup, or nil if it is text. It is set for an XML format.
	elements []*etree.Element
	// json is the value as one JSON value. It is set for a JSON format that has it outside any string.
	json string
}

// prepareXML sets elements, and takes the memory for so many uses of the value.
func (a *formatArg) prepareXML(memory *budget.Claim, uses int) error {
	switch {
	case a.Literal:
	case a.Selected && a.Kind() == message.JSONKind:
		view, err := payload.ConvertFromJSON(memory, a.JSON())
		if err != nil {
			return err
		}
		a.elements = append([]*etree.Element{}, view.ChildElements()...)
	case a.Kind() == message.XMLKind:
		if err := a.TakeForTree(memory); err != nil {
			return err
		}
		a.elements = a.Elements()
	}
	for range uses {
		if err := xmltree.TakeCopies(memory, a.elements...); err != nil {
			return err
		}
	}
	return memory.Take(int64(uses * len(a.Text)))
}

// prepareJSON sets json.
func (a *formatArg) prepareJSON(memory *budget.Claim) error {
	switch {
	case a.Null:
		a.json = "null"
		return nil
	case a.Literal:
	case a.Kind() == message.JSONKind:
		a.json = strings.TrimSpace(a.Text)
		return nil
	case a.Kind() == message.XMLKind:
		if err := a.TakeForTree(memory); err != nil {
			return err
		}
		if a.Elements() == nil {
			break
		}
		tree, err := payload.ConvertToJSON(memory, a.Elements())
		if err != nil {
			return err
		}
		text, err := tree.Write(memory)
		a.json = string(text)
		return err
	}
	if err := memory.Take(2 * jsontree.EscapedSize(a.Text)); err != nil {
		return err
	}
	a.json = payload.ScalarJSON(a.Text)
	return nil
}

// formatPiece is literal text, and then the index of an argument or -1.
type formatPiece struct {
	literal string
	arg     int
	// quoted is set inside a JSON string.
	quoted bool
}

var argPlaceholder = regexp.MustCompile(`\$[0-9]+`)

// splitFormat leaves a $ whose number names no argument, such as a price, as text.
func splitFormat(text string, args int) []formatPiece {
	var pieces []formatPiece
	done := 0
	for _, at := range argPlaceholder.FindAllStringIndex(text, -1) {
		if n, err := strconv.Atoi(text[at[0]+1 : at[1]]); err == nil && n >= 1 && n <= args {
			pieces, done = append(pieces, formatPiece{literal: text[done:at[0]], arg: n - 1}), at[1]
		}
	}
	return append(pieces, formatPiece{literal: text[done:], arg: -1})
}

func joinPieces(pieces []formatPiece, value func(formatPiece) string) string {
	var out strings.Builder
	for _, p := range pieces {
		if out.WriteString(p.literal); p.arg >= 0 {
			out.WriteString(value(p))
		}
	}
	return out.String()
}

// payloadFormat is a compiled format. It is safe for concurrent use.
type payloadFormat struct {
	kind   payload.Kind
	pieces []formatPiece
	holder *etree.Element
	// uses counts the places of each argument in an XML format. size is the length of the format.
	uses []int
	size int
}

// compileFormat compiles a format of the kind XML, JSON or Text that has so many arguments.
func compileFormat(kind payload.Kind, text string, args int) (*payloadFormat, error) {
	f := &payloadFormat{kind: kind, size: len(text), uses: make([]int, args)}
	var err error
	switch kind {
	case payload.XML:
		if f.holder, err = xmltree.ParseFragment(text, nil); err != nil {
			return nil, fmt.Errorf("the format is broken XML: %w", err)
		}
		for _, p := range splitFormat(xmltree.String(f.holder), args) {
			if p.arg >= 0 {
				f.uses[p.arg]++
			}
		}
		if stray := joinPieces(splitFormat(xmltree.OwnText(f.holder), args), func(formatPiece) string { return "" }); strings.TrimSpace(stray) != "" {
			return nil, errors.New(`the format has text outside any element; wrap it in one, or set media-type to "json" or "text"`)
		}
	case payload.JSON:
		f.pieces = splitFormat(text, args)
		markStrings(f.pieces)
		// A place outside any string is a whole value or key, or else some of a number's digits.
		if _, err = f.fillJSON(func(formatPiece) string { return "1" }); err != nil {
			if _, again := f.fillJSON(emptyString); again != nil {
				return nil, fmt.Errorf("the format is no JSON: %w", err)
			}
		}
	default:
		f.pieces = splitFormat(text, args)
	}
	return f, nil
}

func emptyString(p formatPiece) string {
	if p.quoted {
		return ""
	}
	return `""`
}

func markStrings(pieces []formatPiece) {
	quoted := false
	for i, p := range pieces {
		quoted = jsontree.EndsInString(p.literal, quoted)
		pieces[i].quoted = quoted
	}
}

func (f *payloadFormat) fillJSON(value func(formatPiece) string) ([]byte, error) {
	text := []byte(joinPieces(f.pieces, value))
	if len(text) == 0 || json.Valid(text) {
		return text, nil
	}
	_, err := jsontree.Parse(text)
	return nil, err
}

// body fills the format, as the next body of a message.
func (f *payloadFormat) body(m *message.Message, args []formatArg) (payload.Payload, error) {
	if f.kind != payload.XML {
		if err := f.prepareText(m.Memory(), args); err != nil {
			return payload.Payload{}, err
		}
		return f.Text(args)
	}
	for i, uses := range f.uses {
		if uses == 0 {
			continue
		}
		if err := args[i].prepareXML(m.Memory(), uses); err != nil {
			return payload.Payload{}, err
		}
	}
	elements, err := f.Elements(args)
	if err != nil {
		return payload.Payload{}, err
	}
	return m.WithContent(elements)
}

// prepareText prepares the arguments of a JSON or text format, and takes the memory for filling it.
func (f *payloadFormat) prepareText(memory *budget.Claim, args []formatArg) error {
	size := int64(f.size)
	for _, p := range f.pieces {
		switch {
		case p.arg < 0:
		case f.kind == payload.Text:
			size += int64(len(args[p.arg].Text))
		case p.quoted:
			size += jsontree.EscapedSize(args[p.arg].Text)
		default:
			if err := args[p.arg].prepareJSON(memory); err != nil {
				return err
			}
			size += int64(len(args[p.arg].json))
		}
	}
	// The text is put together in a buffer, and then copied.
	return memory.Take(2 * size)
}

// Text fills a JSON or text format.
func (f *payloadFormat) Text(args []formatArg) (payload.Payload, error) {
	if f.kind == payload.Text {
		return payload.OfText(f.kind, []byte(joinPieces(f.pieces, func(p formatPiece) string { return args[p.arg].Text }))), nil
	}
	text, err := f.fillJSON(func(p formatPiece) string {
		if p.quoted {
			return jsontree.Escape(args[p.arg].Text)
		}
		return args[p.arg].json
	})
	if err != nil {
		return payload.Payload{}, fmt.Errorf("the filled format is no JSON: %w", err)
	}
	return payload.OfText(f.kind, text), nil
}

// Elements fills an XML format.
func (f *payloadFormat) Elements(args []formatArg) ([]*etree.Element, error) {
	holder := f.holder.Copy()
	fillElement(holder, args)
	if strings.TrimSpace(xmltree.OwnText(holder)) != "" {
		return nil, errors.New("an argument outside any element of the format is text, not XML")
	}
	return holder.ChildElements(), nil
}

func fillElement(e *etree.Element, args []formatArg) {
	asText := func(text string) string {
		if !strings.Contains(text, "$") {
			return text
		}
		return joinPieces(splitFormat(text, len(args)), func(p formatPiece) string { return args[p.arg].Text })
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
			fillElement(t, args)
		case *etree.CharData:
			if t.IsCData() || !strings.Contains(t.Data, "$") {
				t.SetData(asText(t.Data))
				e.AddChild(t)
			} else {
				fillText(e, splitFormat(t.Data, len(args)), args)
			}
		default:
			e.AddChild(t)
		}
	}
}

func fillText(e *etree.Element, pieces []formatPiece, args []formatArg) {
	add := func(text string) {
		if text != "" {
			e.CreateText(text)
		}
	}
	for _, p := range pieces {
		if add(p.literal); p.arg < 0 {
			break
		}
		if elements := args[p.arg].elements; elements != nil {
			xmltree.Append(e, elements...)
		} else {
			add(args[p.arg].Text)
		}
	}
}
