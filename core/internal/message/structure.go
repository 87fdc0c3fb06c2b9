package message

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/esb/esb/sdk"
)

// structureMark names the property by which a record says which of its STRING properties are XML or
// JSON. A record has it only if some STRING looks like either, so most have none.
//
// A record that has such a STRING and no mark is from the first release, which took all well-formed
// text for structure. It is read that way, and so delivers as it would have.
const (
	structureMark    = "structure"
	structureVersion = 1
)

// structure is the mark's value, as JSON. Another version is read as naming no property.
type structure struct {
	Version int `json:"version"`
	// Properties has the scope, a colon and the name of each.
	Properties []string `json:"properties"`
}

func markName(p sdk.Property) string { return p.Scope + ":" + p.Name }

// IsBookkeeping reports whether a record's property only describes the others, and so means nothing to an operator.
func IsBookkeeping(p sdk.Property) bool { return p.Scope == OwnScope && p.Name == structureMark }

// marker gathers the mark while a record is written. Its version is 0 until one is needed.
type marker struct{ structure }

func (k *marker) note(p sdk.Property, v Value) {
	if v.Type != "" || resembles(v.Text) == TextKind && !v.isStructure() {
		return
	}
	k.Version = structureVersion
	if v.isStructure() {
		k.Properties = append(k.Properties, markName(p))
	}
}

func (k *marker) appendTo(properties []sdk.Property) []sdk.Property {
	if k.Version == 0 {
		return properties
	}
	slices.Sort(k.Properties)
	text, _ := json.Marshal(structure{k.Version, append([]string{}, k.Properties...)}) // strings cannot fail
	return append(properties, sdk.Property{Scope: OwnScope, Name: structureMark, Value: string(text)})
}

// marked returns the names in a record's mark, or nil if it has no mark.
func marked(r *sdk.Record) map[string]bool {
	at := slices.IndexFunc(r.Properties, IsBookkeeping)
	if at < 0 {
		return nil
	}
	names := map[string]bool{}
	var mark structure
	if json.Unmarshal([]byte(r.Properties[at].Value), &mark) == nil && mark.Version == structureVersion {
		for _, name := range mark.Properties {
			names[name] = true
		}
	}
	return names
}

// storedValue returns a record's property, given what [marked] returned.
func storedValue(r *sdk.Record, p sdk.Property, marked map[string]bool) Value {
	v := Plain(p.Value)
	v.Type = p.Type
	switch {
	case p.Type != "":
	case marked != nil && marked[markName(p)]:
		v.kind = JSONKind
		if resembles(p.Value) == XMLKind {
			v.kind = XMLKind
		}
	case marked == nil && resembles(p.Value) != TextKind && !isFromProducer(r, p):
		return guess(p.Value)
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
