package message

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xmltree"
)

// Concat joins values. If the text that the configuration wrote among them makes XML or JSON, the
// result is that, and each of the others is escaped to fill its own place in it. The decision is
// made on a skeleton, with a stand-in for each of the others, so their content has no say in it.
// Any other result is the texts as they are.
func Concat(values ...Value) (Value, error) {
	if filled := withoutEmpty(values); len(filled) == 1 && filled[0].isStructure() {
		return filled[0].WithType(""), nil
	}
	text := join(values)
	if !slices.ContainsFunc(values, Value.mayShape) {
		return Plain(text), nil
	}
	if resembles(text) == TextKind || onlyExtends(values) {
		return unfinished(text, values), nil
	}
	pieces := flatten(nil, values)
	filled := withoutEmpty(pieces)
	switch {
	case xmltree.Markup(skeletonOfXML(filled)) != nil:
		return assembleXML(filled)
	// An empty value is left out where JSON can do without it, and is "" elsewhere.
	case makesJSON(filled):
		return assembleJSON(filled)
	case len(filled) < len(pieces) && makesJSON(pieces):
		return assembleJSON(pieces)
	}
	return unfinished(text, values), nil
}

// unfinished returns text that keeps its pieces, since a later concat may complete it, or it may
// be used as a URL.
func unfinished(text string, values []Value) Value {
	pieces := slices.Clone(values)
	for i, p := range pieces {
		if p.isUnfinished() {
			// Its pieces are enough. With its text, a loop would keep that of every round.
			pieces[i] = Value{content: p.content}
		}
	}
	return Value{Text: text, content: &content{pieces: pieces}}
}

func (v Value) isUnfinished() bool {
	return v.Kind() == TextKind && v.content != nil && v.content.pieces != nil
}

// onlyExtends reports whether whole elements, items or members are added to an unfinished text. That
// cannot complete it, so a loop that gathers them need not look at the earlier ones again.
func onlyExtends(values []Value) bool {
	if !values[0].isUnfinished() {
		return false
	}
	added := withoutEmpty(flatten(nil, values[1:]))
	list := strings.Trim(skeletonOfJSON(added), ", \t\r\n")
	return xmltree.Markup(skeletonOfXML(added)) != nil || json.Valid([]byte("["+list+"]")) || json.Valid([]byte("{"+list+"}"))
}

// flatten appends the values to pieces, with the pieces of each unfinished one in its place.
func flatten(pieces, values []Value) []Value {
	for _, v := range values {
		switch {
		case v.isUnfinished():
			pieces = flatten(pieces, v.content.pieces)
		case v.Text != "" || !v.written:
			pieces = append(pieces, v)
		}
	}
	return pieces
}

func withoutEmpty(values []Value) []Value {
	isEmpty := func(v Value) bool { return v.Text == "" }
	if !slices.ContainsFunc(values, isEmpty) {
		return values
	}
	return slices.DeleteFunc(slices.Clone(values), isEmpty)
}

func join(pieces []Value) string {
	var text strings.Builder
	for _, p := range pieces {
		text.WriteString(p.Text)
	}
	return text.String()
}

// isSyntax reports whether a piece goes in as it is, wherever it stands. All others fill a place.
func (v Value) isSyntax() bool { return v.written && v.Kind() == TextKind }

func (v Value) isStructure() bool { return v.Kind() == XMLKind || v.Kind() == JSONKind }

// mayShape reports whether a piece could ever be a part of the syntax of XML, JSON or a URL.
func (v Value) mayShape() bool {
	return v.isStructure() || v.isUnfinished() || v.shapesURL() || v.isSyntax() && strings.ContainsAny(v.Text, `<>{}[]",:`)
}

// xmlPlace is where in XML a text ends.
type xmlPlace uint8

const (
	inContent xmlPlace = iota
	inTag
	inQuotes
	inApostrophes
	inCDATA
	inComment
)

// xmlMoves has, for each place, the tokens that leave it. The first that fits counts.
var xmlMoves = [...][]struct {
	token string
	to    xmlPlace
}{
	inContent:     {{"<![CDATA[", inCDATA}, {"<!--", inComment}, {"<", inTag}},
	inTag:         {{`"`, inQuotes}, {"'", inApostrophes}, {">", inContent}},
	inQuotes:      {{`"`, inTag}},
	inApostrophes: {{"'", inTag}},
	inCDATA:       {{"]]>", inContent}},
	inComment:     {{"-->", inContent}},
}

func (at xmlPlace) after(text string) xmlPlace {
	for text != "" {
		length := 1
		for _, move := range xmlMoves[at] {
			if strings.HasPrefix(text, move.token) {
				at, length = move.to, len(move.token)
				break
			}
		}
		text = text[length:]
	}
	return at
}

// fillXML joins the pieces, with what fill returns for each that is not syntax.
func fillXML(pieces []Value, fill func(Value, xmlPlace) string) string {
	var text strings.Builder
	at, scanned := inContent, 0
	for _, p := range pieces {
		if p.isSyntax() {
			text.WriteString(p.Text)
			continue
		}
		at = at.after(text.String()[scanned:])
		text.WriteString(fill(p, at))
		scanned = text.Len()
	}
	return text.String()
}

func skeletonOfXML(pieces []Value) string {
	return fillXML(pieces, func(p Value, at xmlPlace) string {
		if at == inContent && p.Kind() == XMLKind {
			return "<x/>"
		}
		return "x"
	})
}

var nameCharacters = regexp.MustCompile(`^[\pL\pN_.-]+$`)

func assembleXML(pieces []Value) (Value, error) {
	var notName error
	hasName := false
	text := fillXML(pieces, func(p Value, at xmlPlace) string {
		switch {
		case at == inContent && p.Kind() == XMLKind:
			return p.Text
		case at == inTag:
			hasName = true
			if !nameCharacters.MatchString(p.Text) {
				notName = fmt.Errorf("%.40q stands for a name in XML, and is none", p.Text)
			}
			return p.Text
		case at == inCDATA && fitsCDATA(p.Text):
			return p.Text
		case at == inCDATA:
			return "]]>" + escapeXML(p.Text) + "<![CDATA["
		case at == inComment:
			return strings.ReplaceAll(escapeXML(p.Text), "-", "&#45;")
		case at == inContent:
			return needlessInContent.Replace(escapeXML(p.Text))
		}
		return escapeXML(p.Text)
	})
	v := Value{Text: text, kind: XMLKind, content: &content{}}
	// The skeleton has shown that it is well-formed, unless a value is a name.
	if notName == nil && hasName && v.ParseXML() == nil {
		notName = errors.New("the names that the values give make the XML broken")
	}
	return v, notName
}

// fitsCDATA reports whether text has only characters of XML, and can be no part of a "]]>".
func fitsCDATA(text string) bool {
	return !strings.Contains(text, "]]>") && !strings.HasSuffix(text, "]") &&
		!strings.HasPrefix(strings.TrimPrefix(text, "]"), ">") &&
		!strings.Contains(escapeXML(text), "\uFFFD")
}

var needlessInContent = strings.NewReplacer("&#34;", `"`, "&#39;", "'", "&#x9;", "\t", "&#xA;", "\n")

// escapeXML replaces the characters that XML cannot hold, too.
func escapeXML(text string) string {
	var out bytes.Buffer
	_ = xml.EscapeText(&out, []byte(text)) // a buffer takes all
	return out.String()
}

// fillJSON joins the pieces, with what fill returns for each that is not syntax.
func fillJSON(pieces []Value, fill func(p Value, quoted bool) string) string {
	var text strings.Builder
	quoted, scanned := false, 0
	for _, p := range pieces {
		if p.isSyntax() {
			text.WriteString(p.Text)
			continue
		}
		quoted = jsontree.EndsInString(text.String()[scanned:], quoted)
		text.WriteString(fill(p, quoted))
		scanned = text.Len()
	}
	return text.String()
}

func skeletonOfJSON(pieces []Value) string {
	return fillJSON(pieces, func(p Value, quoted bool) string {
		switch {
		case quoted:
			return "x"
		case p.Kind() == JSONKind:
			return "{}"
		}
		return "1"
	})
}

func makesJSON(pieces []Value) bool {
	skeleton := skeletonOfJSON(pieces)
	// Brackets alone around a value, as in concat('[', $ctx:id, ']'), are a label and no array.
	isLabel := !strings.ContainsAny(skeleton, `{"`) && slices.ContainsFunc(pieces, func(p Value) bool { return !p.isSyntax() })
	return resembles(skeleton) == JSONKind && !isLabel && json.Valid([]byte(skeleton))
}

func assembleJSON(pieces []Value) (Value, error) {
	text := fillJSON(pieces, func(p Value, quoted bool) string {
		switch {
		case quoted:
			return jsontree.Escape(p.Text)
		case p.Kind() == JSONKind:
			return p.Text
		}
		return payload.ScalarJSON(p.Text)
	})
	if !json.Valid([]byte(text)) {
		return Value{}, errors.New("a value stands for some digits of a number in JSON, and is none")
	}
	return Value{Text: text, kind: JSONKind, content: &content{}}, nil
}
