package broker

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/esb/esb/sdk"
)

// PropertyPrefix starts the name of a Synapse property that is to be a property of the message.
const PropertyPrefix = "JMS_MSG_P_"

// Format returns a broker's value as text, with its Synapse type. BYTE and BINARY are esb's own.
func Format(value any) (kind, text string) {
	switch v := value.(type) {
	case nil:
		return "NULL", ""
	case string:
		return "", v
	case bool:
		kind = "BOOLEAN"
	case int8:
		kind = "BYTE"
	case int16, uint8:
		kind = "SHORT"
	case int32, uint16:
		kind = "INTEGER"
	case int64, uint32:
		kind = "LONG"
	case float32:
		kind = "FLOAT"
	case float64:
		kind = "DOUBLE"
	case []byte:
		return "BINARY", base64.StdEncoding.EncodeToString(v)
	case time.Time:
		return "", v.UTC().Format(time.RFC3339)
	default:
		if nested, err := json.Marshal(v); err == nil {
			return "", string(nested)
		}
	}
	return kind, fmt.Sprint(value)
}

// Parse undoes [Format]. A text that is not of its type stays text.
func Parse(kind, text string) any {
	var value any
	var err error
	n, notWhole := strconv.ParseInt(text, 10, map[string]int{"BYTE": 8, "SHORT": 16, "INTEGER": 32, "LONG": 64}[kind])
	switch kind {
	case "BYTE":
		value, err = int8(n), notWhole
	case "SHORT":
		value, err = int16(n), notWhole
	case "INTEGER":
		value, err = int32(n), notWhole
	case "LONG":
		value, err = n, notWhole
	case "BOOLEAN":
		value, err = strconv.ParseBool(text)
	case "FLOAT":
		var f float64
		f, err = strconv.ParseFloat(text, 32)
		value = float32(f)
	case "DOUBLE":
		value, err = strconv.ParseFloat(text, 64)
	case "BINARY":
		value, err = base64.StdEncoding.DecodeString(text)
	}
	if err != nil || value == nil && (kind != "NULL" || text != "") {
		// Java cannot read a text that is not UTF-8, and a header need not be.
		return strings.ToValidUTF8(text, "\ufffd")
	}
	return value
}

func isHeader(name, value string) bool {
	return httpguts.ValidHeaderFieldName(name) && httpguts.ValidHeaderFieldValue(value)
}

// addProperties makes transport headers of a message's properties. One that HTTP could not carry
// becomes a Synapse property, which still reaches the next broker.
func addProperties(r *sdk.Record, properties map[string]any) {
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		kind, text := Format(properties[name])
		if !isHeader(name, text) {
			r.Properties = append(r.Properties, sdk.Property{Name: PropertyPrefix + name, Type: kind, Value: text})
			continue
		}
		if r.Headers = append(r.Headers, sdk.Header{Name: name, Value: text}); kind != "" {
			r.Properties = append(r.Properties, sdk.Property{Scope: sdk.HeaderScope, Name: name, Type: kind})
		}
	}
}

// AddHeaders makes properties of a record's transport headers, with their types, for another
// program to read. Rename returns the name to use, or "" to leave one out.
func (m *Message) AddHeaders(r *sdk.Record, rename func(string) string) {
	kinds := map[string]string{}
	for _, p := range r.Properties {
		if p.Scope == sdk.HeaderScope {
			kinds[p.Name] = p.Type
		}
	}
	for _, h := range r.Headers {
		name := rename(h.Name)
		if name == "" || name == recordProperty {
			continue
		}
		if earlier, repeated := m.Properties[name].(string); repeated {
			h.Value = earlier + ", " + h.Value
		}
		m.Properties[name] = Parse(kinds[h.Name], h.Value)
	}
}

// AddChosen adds the properties that the configuration has asked for with [PropertyPrefix].
func (m *Message) AddChosen(r *sdk.Record) {
	for _, p := range r.Properties {
		if name, ok := strings.CutPrefix(p.Name, PropertyPrefix); ok && p.Scope == "" && name != "" && name != recordProperty {
			m.Properties[name] = Parse(p.Type, p.Value)
		}
	}
}

// Header returns a record's first header with a name, in any letter case.
func Header(r *sdk.Record, name string) string {
	if i := slices.IndexFunc(r.Headers, func(h sdk.Header) bool { return strings.EqualFold(h.Name, name) }); i >= 0 {
		return r.Headers[i].Value
	}
	return ""
}

// SetHeader replaces a header. An empty value, or one that HTTP cannot carry, only removes it.
func SetHeader(r *sdk.Record, name, value string) {
	r.Headers = slices.DeleteFunc(r.Headers, func(h sdk.Header) bool { return strings.EqualFold(h.Name, name) })
	if value != "" && isHeader(name, value) {
		r.Headers = append(r.Headers, sdk.Header{Name: name, Value: value})
	}
}

// Property returns a record's Synapse property, without the spaces around it.
func Property(r *sdk.Record, scope, name string) string {
	if i := slices.IndexFunc(r.Properties, func(p sdk.Property) bool { return p.Scope == scope && p.Name == name }); i >= 0 {
		return strings.TrimSpace(r.Properties[i].Value)
	}
	return ""
}

// SetProperty replaces a Synapse property.
func SetProperty(r *sdk.Record, p sdk.Property) {
	r.Properties = append(slices.DeleteFunc(r.Properties, func(old sdk.Property) bool { return old.Scope == p.Scope && old.Name == p.Name }), p)
}
