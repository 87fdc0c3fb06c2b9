package message

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/esb/esb/sdk"
)

// structureMark names the property by which a record says which of its STRING properties are XML or
// JSON. A record has it only if some property is more than its type and text say.
//
// A record that has such a STRING and no mark is from the first release, which took all well-formed
// text for structure. It is read that way, and so delivers as it would have.
const (
	structureMark    = "structure"
	structureVersion = 1
)

// structure is the mark's value, as JSON. It names a property by its scope, a colon and its name.
// Another version is read as naming none.
type structure struct {
	// Version is 0 while a record needs no mark.
	Version int `json:"version"`
	// Properties are those that are XML or JSON, in order.
	Properties []string `json:"properties"`
	// Pieces has, for each text that [Concat] has left unfinished or could take for syntax, a letter and
	// a length in bytes for each piece: w for what the configuration wrote, s for XML or JSON, and t for
	// other text.
	Pieces map[string][]string `json:"pieces,omitempty"`
	// Notes has, for XML that stands for JSON, what its text leaves out, as [xmltree.ListNotes] gives it.
	Notes map[string][]string `json:"notes,omitempty"`
}

func markName(p sdk.Property) string { return p.Scope + ":" + p.Name }

func isStructureMark(p sdk.Property) bool { return p.Scope == OwnScope && p.Name == structureMark }

// note takes in a property of a record that is being written.
func (s *structure) note(p sdk.Property, v Value) {
	if v.content != nil && v.content.notes != nil {
		s.Version = structureVersion
		s.Notes = withEntry(s.Notes, markName(p), v.content.notes)
	}
	switch {
	case v.Type != "":
		return
	case v.isStructure():
		s.Properties = append(s.Properties, markName(p))
	case v.mayShape() && !isTypeOfBody(p):
		s.Pieces = withEntry(s.Pieces, markName(p), describe(flatten(nil, []Value{v})))
	case resembles(v.Text) == TextKind:
		return
	}
	s.Version = structureVersion
}

// isTypeOfBody spares the many records whose only such text is a media type from having a mark.
func isTypeOfBody(p sdk.Property) bool {
	return p.Scope == scopeNames[Axis2] && (p.Name == MessageType || p.Name == ContentType)
}

func withEntry(lists map[string][]string, name string, list []string) map[string][]string {
	if lists == nil {
		lists = map[string][]string{}
	}
	lists[name] = list
	return lists
}

func describe(pieces []Value) []string {
	described := make([]string, len(pieces))
	for i, p := range pieces {
		letter := "t"
		if p.isStructure() {
			letter = "s"
		} else if p.written {
			letter = "w"
		}
		described[i] = letter + strconv.Itoa(len(p.Text))
	}
	return described
}

// appendTo adds the mark to a record's properties, if they need one.
func (s structure) appendTo(properties []sdk.Property) []sdk.Property {
	if s.Version == 0 {
		return properties
	}
	s.Properties = append([]string{}, s.Properties...)
	slices.Sort(s.Properties)
	text, _ := json.Marshal(s) // strings cannot fail
	return append(properties, sdk.Property{Scope: OwnScope, Name: structureMark, Value: string(text)})
}

// markOf returns nil if a record has no mark.
func markOf(r *sdk.Record) *structure {
	at := slices.IndexFunc(r.Properties, isStructureMark)
	if at < 0 {
		return nil
	}
	var mark structure
	err := json.Unmarshal([]byte(r.Properties[at].Value), &mark)
	if err != nil || mark.Version != structureVersion {
		return &structure{}
	}
	return &mark
}

// storedValue returns a record's property, given what [markOf] returned.
func storedValue(r *sdk.Record, p sdk.Property, mark *structure) Value {
	if mark != nil {
		return mark.valueOf(p)
	}
	if p.Type == "" && resembles(p.Value) != TextKind && !isFromProducer(r, p) {
		return guess(p.Value)
	}
	v := Plain(p.Value)
	v.Type = p.Type
	return v
}

func (s *structure) valueOf(p sdk.Property) Value {
	var v Value
	switch _, named := slices.BinarySearch(s.Properties, markName(p)); {
	case p.Type != "":
		v = Plain(p.Value)
		v.Type = p.Type
	case named:
		v = asStructure(p.Value)
	default:
		return s.textOf(p)
	}
	if v.content != nil {
		v.content.notes = s.Notes[markName(p)]
	}
	return v
}

// textOf returns a STRING that is neither XML nor JSON, with its pieces if they fit its text.
func (s *structure) textOf(p sdk.Property) Value {
	var pieces []Value
	rest := p.Value
	for _, described := range s.Pieces[markName(p)] {
		length, err := strconv.Atoi(strings.TrimLeft(described, "wst"))
		if err != nil || length < 0 || length > len(rest) {
			return Plain(p.Value)
		}
		piece := Value{Text: rest[:length], written: described[0] == 'w'}
		if described[0] == 's' {
			piece = asStructure(piece.Text)
		}
		pieces = append(pieces, piece)
		rest = rest[length:]
	}
	if pieces == nil || rest != "" {
		return Plain(p.Value)
	}
	if len(pieces) == 1 && pieces[0].written {
		return pieces[0]
	}
	return unfinished(p.Value, pieces)
}

// asStructure returns text that is known to be XML or else JSON.
func asStructure(text string) Value {
	v := Plain(text)
	v.kind = JSONKind
	if resembles(text) == XMLKind {
		v.kind = XMLKind
	}
	return v
}

// isFromProducer reports whether a property of a record with no mark is one that a broker's plugin
// makes of what another program sent: a JMS property that is no HTTP header, an AMQP field in the
// scope axis2, or the key beside a Kafka partition.
func isFromProducer(r *sdk.Record, p sdk.Property) bool {
	if p.Name == "key" {
		return slices.ContainsFunc(r.Properties, func(p sdk.Property) bool { return p.Name == "partitionNo" })
	}
	return strings.HasPrefix(p.Name, "JMS_MSG_P_") || p.Scope == scopeNames[Axis2] && r.To == ""
}
