package payload

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/beevik/etree"

	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/xmltree"
)

// The names by which Synapse shows JSON as XML.
const (
	jsonObject  = "jsonObject"
	jsonArray   = "jsonArray"
	jsonElement = "jsonElement"
	jsonValue   = "jsonValue"
	escapeMark  = "_JsonReader_"
)

func isJSONWrapper(e *etree.Element) bool {
	return e.Space == "" && (e.Tag == jsonObject || e.Tag == jsonArray || e.Tag == jsonValue)
}

// FromJSON returns the element that stands for a JSON value.
func FromJSON(v *jsontree.Value) *etree.Element {
	name := jsonValue
	switch v.Kind {
	case jsontree.Object:
		name = jsonObject
	case jsontree.Array:
		name = jsonArray
	}
	e := etree.NewElement(name)
	fill(e, v)
	return e
}

// XML has no place for some of what JSON says, so the view keeps that in notes, by which [ToJSON]
// gives back exactly what no mediator has changed. These are whole notes, on their own element.
const (
	wasString = '"'
	wasObject = '{'
	wasArray  = '['
)

// These start a note that stands where a member of an object was.
const (
	// A tag follows. The elements with it are an array, or an array that was empty, or another member
	// with the key of an earlier one.
	arrayHere      = 'a'
	emptyArrayHere = 'e'
	keyAgain       = 'k'
	// The member's name follows, which is "$" for the text, or "@" and an attribute's.
	scalarHere = 'v'
	stringHere = 's'
)

func fill(e *etree.Element, v *jsontree.Value) {
	switch v.Kind {
	case jsontree.Null:
	case jsontree.Array:
		if len(v.Items) == 0 {
			xmltree.AddNote(e, string(wasArray))
		}
		for _, item := range v.Items {
			fill(e.CreateElement(jsonElement), item)
		}
	case jsontree.Object:
		if len(v.Members) == 0 || v.Members[0].Name == jsonElement {
			xmltree.AddNote(e, string(wasObject))
		}
		fillMembers(e, v.Members)
	default:
		if v.Kind == jsontree.String && (v.Text == "" || scalarKind(v.Text) != jsontree.String) {
			xmltree.AddNote(e, string(wasString))
		}
		if v.Text != "" {
			e.CreateText(v.Text)
		}
	}
}

func fillMembers(e *etree.Element, members []jsontree.Member) {
	seen := map[string]bool{}
	for _, m := range members {
		again := seen[m.Name]
		seen[m.Name] = true
		scalar := m.Value.Kind != jsontree.Object && m.Value.Kind != jsontree.Array && m.Value.Kind != jsontree.Null
		if scalar && !again && (m.Name == "$" || strings.HasPrefix(m.Name, "@") && m.Name != "@xmlns") {
			fillScalar(e, m)
			continue
		}
		tag := xmlName(m.Name)
		if again {
			xmltree.AddNote(e, string(keyAgain)+tag)
		}
		switch {
		case m.Value.Kind != jsontree.Array:
			fill(e.CreateElement(tag), m.Value)
		case len(m.Value.Items) == 0:
			xmltree.AddNote(e, string(emptyArrayHere)+tag)
		default:
			xmltree.AddNote(e, string(arrayHere)+tag)
			for _, item := range m.Value.Items {
				fill(e.CreateElement(tag), item)
			}
		}
	}
}

// fillScalar makes a member the element's text, or an attribute.
func fillScalar(e *etree.Element, m jsontree.Member) {
	if m.Value.Kind == jsontree.String {
		xmltree.AddNote(e, string(stringHere)+m.Name)
	} else {
		xmltree.AddNote(e, string(scalarHere)+m.Name)
	}
	if m.Name == "$" {
		e.CreateText(m.Value.Text)
	} else {
		e.Attr = append(e.Attr, etree.Attr{Key: xmlName(m.Name[1:]), Value: m.Value.Text})
	}
}

// Members returns the elements inside one that stands for JSON, with the notes that they need if
// they are to be the same members of another object.
func Members(e *etree.Element) []etree.Token {
	return slices.DeleteFunc(slices.Clone(e.Child), func(t etree.Token) bool {
		_, isElement := t.(*etree.Element)
		note := xmltree.Note(t)
		return !isElement && (note == "" || note[0] != arrayHere && note[0] != emptyArrayHere && note[0] != keyAgain)
	})
}

// StartsArray reports whether a token is the note that makes an array of the elements after it.
func StartsArray(t etree.Token) bool { return strings.HasPrefix(xmltree.Note(t), string(arrayHere)) }

// AsMember returns what takes the place of an element of a JSON body, once that element has been a
// body of its own and become content. As JSON it was an object with one key, its tag. That key is
// taken off again, and any other JSON becomes the element's value.
func AsMember(tag string, content []*etree.Element) []*etree.Element {
	if len(content) != 1 || !isJSONWrapper(content[0]) || content[0].Tag == tag {
		return content
	}
	inside := content[0].ChildElements()
	if len(inside) > 0 && len(content[0].Attr) == 0 && !slices.ContainsFunc(inside, func(e *etree.Element) bool { return e.Tag != tag }) {
		return inside
	}
	renamed := xmltree.Copy(content[0])
	renamed.Tag = tag
	return []*etree.Element{renamed}
}

var number = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?$`)

// Scalar returns text as a number or a boolean if it is written as one, and else as a string.
func Scalar(text string) *jsontree.Value { return &jsontree.Value{Kind: scalarKind(text), Text: text} }

func scalarKind(text string) jsontree.Kind {
	switch {
	case text == "true" || text == "false":
		return jsontree.Bool
	case text != "" && (text[0] == '-' || text[0] >= '0' && text[0] <= '9') && number.MatchString(text):
		return jsontree.Number
	}
	return jsontree.String
}

// ScalarJSON writes text as one JSON value: a number, true, false or null if it is that, and else a string.
func ScalarJSON(text string) string {
	if word := strings.TrimSpace(text); word == "null" || scalarKind(word) != jsontree.String {
		return word
	}
	return `"` + jsontree.Escape(text) + `"`
}

// xmlName makes a key an XML name, in Synapse's way.
func xmlName(key string) string {
	if key == "" {
		return escapeMark + "PD_"
	}
	var name strings.Builder
	for i, r := range key {
		digit := r >= '0' && r <= '9'
		switch {
		case i == 0 && digit:
			name.WriteString(escapeMark + "PD_" + string(r))
		case i == 0 && r == '$':
			name.WriteString(escapeMark + "PS_")
		case strings.HasPrefix(key[i:], escapeMark):
			// A key that holds the mark itself must not be read back as an escape.
			name.WriteString(escapeMark + "95_")
		case r == '_' || isNameLetter(r) || i > 0 && (digit || r == '-' || r == '.'):
			name.WriteRune(r)
		default:
			fmt.Fprintf(&name, "%s%d_", escapeMark, r)
		}
	}
	return name.String()
}

// isNameLetter leaves out ª, µ and º, which are letters to Unicode and not to XML.
func isNameLetter(r rune) bool { return unicode.IsLetter(r) && (r < 0x80 || r >= 0xc0) }

var escaped = regexp.MustCompile(escapeMark + `(PD|PS|[0-9]{1,7})_`)

func jsonName(name string) string {
	if !strings.Contains(name, escapeMark) {
		return name
	}
	return escaped.ReplaceAllStringFunc(name, func(mark string) string {
		switch code := mark[len(escapeMark) : len(mark)-1]; code {
		case "PD":
			return ""
		case "PS":
			return "$"
		default:
			r, _ := strconv.ParseInt(code, 10, 32)
			return string(rune(r))
		}
	})
}
