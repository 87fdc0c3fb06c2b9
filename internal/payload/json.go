package payload

import (
	"fmt"
	"regexp"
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

func fill(e *etree.Element, v *jsontree.Value) {
	switch v.Kind {
	case jsontree.Null:
	case jsontree.Array:
		for _, item := range v.Items {
			fill(e.CreateElement(jsonElement), item)
		}
	case jsontree.Object:
		var attributes map[string]bool
		for _, m := range v.Members {
			scalar := m.Value.Kind != jsontree.Object && m.Value.Kind != jsontree.Array && m.Value.Kind != jsontree.Null
			name, isAttribute := strings.CutPrefix(m.Name, "@")
			switch {
			case scalar && m.Name == "$":
				e.CreateText(m.Value.Text)
			case scalar && isAttribute && name != "xmlns" && !attributes[name]:
				if attributes == nil {
					attributes = map[string]bool{}
				}
				attributes[name] = true
				e.Attr = append(e.Attr, etree.Attr{Key: xmlName(name), Value: m.Value.Text})
			case m.Value.Kind == jsontree.Array:
				for _, item := range m.Value.Items {
					fill(e.CreateElement(xmlName(m.Name)), item)
				}
			default:
				fill(e.CreateElement(xmlName(m.Name)), m.Value)
			}
		}
	default:
		if v.Text != "" {
			e.CreateText(v.Text)
		}
	}
}

// ToJSON converts the elements of a body. Repeated elements become arrays, text that looks like a
// number or a boolean becomes one, an empty element becomes null, and namespaces are dropped.
func ToJSON(elements []*etree.Element) *jsontree.Value {
	if len(elements) != 1 || !isJSONWrapper(elements[0]) {
		object := &jsontree.Value{Kind: jsontree.Object}
		addMembers(object, elements)
		return object
	}
	v := valueOf(elements[0])
	switch {
	case v.Kind == jsontree.Null && elements[0].Tag == jsonObject:
		v.Kind = jsontree.Object
	case v.Kind == jsontree.Null && elements[0].Tag == jsonArray:
		v.Kind = jsontree.Array
	}
	return v
}

func valueOf(e *etree.Element) *jsontree.Value {
	v := &jsontree.Value{Kind: jsontree.Object}
	for _, a := range e.Attr {
		if a.Key == "nil" && a.Space != "" && a.Value == "true" {
			return &jsontree.Value{Kind: jsontree.Null}
		}
		if !xmltree.IsDeclaration(a) {
			v.Members = append(v.Members, jsontree.Member{Name: "@" + jsonName(a.Key), Value: Scalar(a.Value)})
		}
	}
	children, text := e.ChildElements(), xmltree.OwnText(e)
	if len(children)+len(v.Members) == 0 {
		if text == "" {
			return &jsontree.Value{Kind: jsontree.Null}
		}
		return Scalar(text)
	}
	if strings.TrimSpace(text) != "" {
		v.Members = append(v.Members, jsontree.Member{Name: "$", Value: Scalar(text)})
	}
	addMembers(v, children)
	if len(v.Members) == 1 && v.Members[0].Name == jsonElement {
		if len(children) > 1 {
			return v.Members[0].Value
		}
		return &jsontree.Value{Kind: jsontree.Array, Items: []*jsontree.Value{v.Members[0].Value}}
	}
	return v
}

func addMembers(object *jsontree.Value, elements []*etree.Element) {
	count, arrays := map[string]int{}, map[string]*jsontree.Value{}
	for _, e := range elements {
		count[e.Tag]++
	}
	for _, e := range elements {
		v := valueOf(e)
		if array := arrays[e.Tag]; array != nil {
			array.Items = append(array.Items, v)
			continue
		}
		if count[e.Tag] > 1 {
			v = &jsontree.Value{Kind: jsontree.Array, Items: []*jsontree.Value{v}}
			arrays[e.Tag] = v
		}
		object.Members = append(object.Members, jsontree.Member{Name: jsonName(e.Tag), Value: v})
	}
}

var number = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?$`)

// Scalar returns text as a number or a boolean if it is written as one, and else as a string.
func Scalar(text string) *jsontree.Value {
	switch {
	case text == "true" || text == "false":
		return &jsontree.Value{Kind: jsontree.Bool, Text: text}
	case number.MatchString(text):
		return &jsontree.Value{Kind: jsontree.Number, Text: text}
	}
	return &jsontree.Value{Kind: jsontree.String, Text: text}
}

// ScalarJSON writes text as one JSON value: a number, true, false or null if it is that, and else a string.
func ScalarJSON(text string) string {
	if word := strings.TrimSpace(text); word == "null" || Scalar(word).Kind != jsontree.String {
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
