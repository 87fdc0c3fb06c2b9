package message

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/esb/esb/sdk"
)

// A record keeps what has no place of its own in properties of the scope "esb". They are part of
// the stored format.
const (
	OwnScope     = "esb"
	responseMark = "response"
	sideHeader   = "soap-header"
)

// ofOneParking are the properties of that scope which say how a record has failed and why it was parked.
// They end when a flow takes it up again. All others are carried along, since a later release may have written them.
var ofOneParking = []string{"failure-code", "reply-sequence", "attempts"}

// shown are the properties of that scope which are a part of the message, or say why it is parked or where it goes.
var shown = []string{responseMark, sideHeader, failureCodeProperty, "reply-sequence"}

// IsBookkeeping reports whether a property is one of esb's own that an operator is not shown.
func IsBookkeeping(p sdk.Property) bool {
	return p.Scope == OwnScope && !slices.Contains(shown, p.Name)
}

// Record returns the message as a store keeps it, under an ID. The body is in a Content-Type, which
// may be empty, as for [Message.Outgoing].
func (m *Message) Record(id, contentType string) (*sdk.Record, error) {
	out, body, err := m.Outgoing(contentType)
	if err != nil {
		return nil, err
	}
	r := &sdk.Record{
		ID: id, StoredAt: time.Now().UTC(), Method: m.Method, To: m.To, Body: body,
		Headers: make([]sdk.Header, 0, len(out.Header)),
	}
	for name, values := range out.Header {
		if !IsEndToEnd(name) {
			continue
		}
		form := m.forms[name]
		for _, value := range values {
			r.Headers = append(r.Headers, sdk.Header{Name: cmp.Or(form.name, Spell(name)), Value: value})
		}
		if form.kind != "" {
			r.Properties = append(r.Properties, sdk.Property{Scope: sdk.HeaderScope, Name: form.name, Type: form.kind})
		}
	}
	slices.SortStableFunc(r.Headers, func(a, b sdk.Header) int { return cmp.Compare(a.Name, b.Name) })
	m.shared.mu.Lock()
	defer m.shared.mu.Unlock()
	var mark structure
	for scope := range scopes {
		for name, v := range *m.scope(scope) {
			// These speak of this flow, and would mislead the next.
			if scope == Default && (name == AttemptProperty || name == Handled) {
				continue
			}
			p := sdk.Property{Scope: scopeNames[scope], Name: name, Type: v.Type, Value: v.Text}
			r.Properties = append(r.Properties, p)
			mark.note(p, v)
		}
	}
	slices.SortFunc(r.Properties, func(a, b sdk.Property) int {
		return cmp.Or(cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.Name, b.Name))
	})
	if m.Response {
		r.Properties = append(r.Properties, sdk.Property{Scope: OwnScope, Name: responseMark, Type: "BOOLEAN", Value: "true"})
	}
	if header := m.Payload.SideHeader(); header != "" {
		r.Properties = append(r.Properties, sdk.Property{Scope: OwnScope, Name: sideHeader, Type: XMLType, Value: header})
	}
	r.Properties = append(mark.appendTo(r.Properties), m.carried...)
	return r, nil
}

// FromRecord returns a stored message.
func FromRecord(r *sdk.Record, maxBody int64) *Message {
	m := &Message{
		ID: r.ID, Method: r.Method, To: r.To, Header: make(http.Header, len(r.Headers)),
		MaxBody: maxBody, shared: &shared{},
	}
	for _, h := range r.Headers {
		m.Header.Add(h.Name, h.Value)
		m.SetHeaderForm(h.Name, "")
	}
	m.Arrive(r.Body)
	mark := markOf(r)
	for _, p := range r.Properties {
		switch scope := Scope(slices.Index(scopeNames[:], p.Scope)); {
		case scope == Axis2 && p.Name == NoEntityBody && r.Method != http.MethodGet && r.Method != http.MethodDelete:
			// It was meant for the caller's 202, and would deliver an empty message in place of this one.
		case scope == Default && p.Name == Handled:
			// Only the flow that holds a message can say that it may go.
		case scope >= 0:
			m.put(scope, p.Name, storedValue(r, p, mark))
		case p.Scope == sdk.HeaderScope:
			m.SetHeaderForm(p.Name, p.Type)
		case p.Scope == OwnScope && p.Name == responseMark:
			m.Response = true
		case p.Scope == OwnScope && p.Name == sideHeader:
			m.Payload.SetSideHeader(p.Value)
		case p.Scope == OwnScope && p.Name != structureMark && !slices.Contains(ofOneParking, p.Name):
			m.carried = append(m.carried, p)
		}
	}
	return m
}
