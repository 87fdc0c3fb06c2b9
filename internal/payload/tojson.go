package payload

import (
	"slices"
	"strings"

	"github.com/beevik/etree"

	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/xmltree"
)

// ToJSON converts the elements of a body. Repeated elements become arrays, text that looks like a
// number or a boolean becomes one, an empty element becomes null, and namespaces are dropped. What
// came from [FromJSON] goes back to what it was instead.
func ToJSON(elements []*etree.Element) *jsontree.Value {
	if len(elements) != 1 || !isJSONWrapper(elements[0]) {
		var o object
		for _, e := range elements {
			o.addElement(e)
		}
		return o.value()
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
	if slices.ContainsFunc(e.Attr, func(a etree.Attr) bool { return a.Key == "nil" && a.Space != "" && a.Value == "true" }) {
		return &jsontree.Value{Kind: jsontree.Null}
	}
	text := xmltree.OwnText(e)
	o := object{placed: placedMembers(e)}
	for _, a := range e.Attr {
		if !xmltree.IsDeclaration(a) {
			o.addUnplaced("@"+jsonName(a.Key), a.Value)
		}
	}
	_, isMember := o.placed["$"]
	if isMember || strings.TrimSpace(text) != "" && (len(o.members)+len(o.placed) > 0 || xmltree.First(e) != nil) {
		o.addUnplaced("$", text)
	}
	var was byte
	for _, t := range e.Child {
		if child, is := t.(*etree.Element); is {
			o.addElement(child)
		} else if note := xmltree.Note(t); len(note) == 1 {
			was = note[0]
		} else if note != "" {
			o.addNote(note[0], note[1:])
		}
	}
	switch {
	case len(o.members) == 0:
		return leaf(text, was)
	case len(o.members) > 1 || o.members[0].Name != jsonElement || was == wasObject:
		return o.value()
	case o.groups[jsonElement].isArray:
		return o.members[0].Value
	}
	return arrayOf(o.members[0].Value)
}

// leaf is the value of an element with nothing in it but text. was is its note, or 0.
func leaf(text string, was byte) *jsontree.Value {
	switch {
	case was == wasString:
		return &jsontree.Value{Kind: jsontree.String, Text: text}
	case text != "":
		return Scalar(text)
	case was == wasObject:
		return &jsontree.Value{Kind: jsontree.Object}
	case was == wasArray:
		return arrayOf()
	}
	return &jsontree.Value{Kind: jsontree.Null}
}

func arrayOf(items ...*jsontree.Value) *jsontree.Value {
	return &jsontree.Value{Kind: jsontree.Array, Items: items}
}

// placedMembers returns the names of the attributes and the text that have a note, or nil.
func placedMembers(e *etree.Element) map[string]*string {
	var placed map[string]*string
	for _, t := range e.Child {
		if note := xmltree.Note(t); len(note) > 1 && (note[0] == scalarHere || note[0] == stringHere) {
			if placed == nil {
				placed = map[string]*string{}
			}
			placed[note[1:]] = nil
		}
	}
	return placed
}

// object gathers the members of a JSON object from an element's content.
type object struct {
	members []jsontree.Member
	// groups has, by tag, the member that elements go to.
	groups map[string]group
	// placed has the text of each member that waits for its note, or nil while there is none.
	placed map[string]*string
}

type group struct {
	// exists is set once the member is at index. A note may set isArray before that.
	exists, isArray bool
	index           int
}

func (o *object) value() *jsontree.Value {
	return &jsontree.Value{Kind: jsontree.Object, Members: o.members}
}

func (o *object) add(name string, v *jsontree.Value) {
	o.members = append(o.members, jsontree.Member{Name: name, Value: v})
}

func (o *object) setGroup(tag string, g group) {
	if o.groups == nil {
		o.groups = map[string]group{}
	}
	o.groups[tag] = g
}

// addUnplaced adds an attribute or the text, unless a note says where it belongs.
func (o *object) addUnplaced(name, text string) {
	if _, waits := o.placed[name]; waits {
		o.placed[name] = &text
		return
	}
	o.add(name, Scalar(text))
}

func (o *object) addElement(e *etree.Element) {
	v, g := valueOf(e), o.groups[e.Tag]
	switch {
	case !g.exists:
		if g.isArray {
			v = arrayOf(v)
		}
		o.setGroup(e.Tag, group{exists: true, isArray: g.isArray, index: len(o.members)})
		o.add(jsonName(e.Tag), v)
	case g.isArray:
		array := o.members[g.index].Value
		array.Items = append(array.Items, v)
	default:
		o.members[g.index].Value = arrayOf(o.members[g.index].Value, v)
		o.setGroup(e.Tag, group{exists: true, isArray: true, index: g.index})
	}
}

func (o *object) addNote(kind byte, name string) {
	switch text := o.placed[name]; {
	case kind == keyAgain:
		delete(o.groups, name)
	case kind == scalarHere && text != nil:
		o.add(name, Scalar(*text))
	case kind == stringHere && text != nil:
		o.add(name, leaf(*text, wasString))
	case o.groups[name].exists:
		// Elements of that name have been put before the array, and its items join them.
	case kind == arrayHere:
		o.setGroup(name, group{isArray: true})
	case kind == emptyArrayHere:
		o.setGroup(name, group{exists: true, isArray: true, index: len(o.members)})
		o.add(jsonName(name), arrayOf())
	}
}
