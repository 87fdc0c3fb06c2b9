package flow

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/esb/esb/sdk"
)

// responseMark is how a record says that it is a response. It is part of the stored format.
var responseMark = sdk.Property{Scope: "esb", Name: "response", Type: "BOOLEAN", Value: "true"}

// Record returns the message as a store keeps it.
func (m *Message) Record() *sdk.Record {
	r := &sdk.Record{
		ID: m.HandOffID(), StoredAt: time.Now().UTC(), Method: m.Method, To: m.To, Body: m.Body(),
		Headers: make([]sdk.Header, 0, len(m.Header)),
	}
	for name, values := range m.Header {
		if IsEndToEnd(name) {
			for _, value := range values {
				r.Headers = append(r.Headers, sdk.Header{Name: Spell(name), Value: value})
			}
		}
	}
	slices.SortStableFunc(r.Headers, func(a, b sdk.Header) int { return cmp.Compare(a.Name, b.Name) })
	for scope, properties := range m.properties {
		for name, v := range properties {
			r.Properties = append(r.Properties, sdk.Property{Scope: scopeNames[scope], Name: name, Type: v.Type, Value: v.Text})
		}
	}
	slices.SortFunc(r.Properties, func(a, b sdk.Property) int {
		return cmp.Or(cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.Name, b.Name))
	})
	if m.Response {
		r.Properties = append(r.Properties, responseMark)
	}
	return r
}

// FromRecord starts a flow with a stored message.
func (e *Exchange) FromRecord(r *sdk.Record) *Message {
	m := &Message{Exchange: e, ID: r.ID, Method: r.Method, To: r.To, Header: make(http.Header, len(r.Headers))}
	m.SetBody(r.Body)
	for _, h := range r.Headers {
		m.Header.Add(h.Name, h.Value)
	}
	for _, p := range r.Properties {
		if scope := slices.Index(scopeNames[:], p.Scope); scope >= 0 {
			m.SetProperty(Scope(scope), p.Name, Value{Type: p.Type, Text: p.Value})
		}
	}
	m.Response = slices.Contains(r.Properties, responseMark)
	return m
}
