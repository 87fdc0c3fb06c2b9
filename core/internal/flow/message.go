// Package flow is a message on its way through sequences: its parts, who waits for it, and what
// becomes of a fault. It keeps the promise that a fault is never passed off as success.
package flow

import (
	"fmt"
	"maps"
	"mime"
	"net/http"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/net/http/httpguts"

	"github.com/esb/esb/core/internal/budget"
	"github.com/esb/esb/internal/payload"
)

// Message is what mediators work on. One goroutine uses it at a time.
type Message struct {
	*Exchange
	ID     string
	Method string
	// To is the address that the message came to. [Message.Address] has the one that it goes to.
	To     string
	Header http.Header
	// Response is true on the way back.
	Response bool
	// OnWayOut is set once the out sequence has been entered.
	OnWayOut bool
	// Payload is the body. Change it with SetBody, Replace or Edit.
	Payload payload.Payload
	// IsFault marks a body that makefault made, and ArrivedAs is the kind that the flow began with.
	IsFault   bool
	ArrivedAs payload.Kind
	// Frame is nil outside a template.
	Frame *Frame

	properties [scopes]map[string]Value
	// forms holds, by canonical name, the headers that a broker must see spelled or typed otherwise.
	forms map[string]headerForm

	// backendStatus is the status of the reply that the message holds, or 0 if it holds none.
	backendStatus int
	retryAfter    string
	// late is set once the message has waited for a backend in a way that Synapse does not wait.
	late      bool
	replyHold *budget.Hold
	// converted is set once an endpoint's format has changed the kind of the request.
	converted bool
	// bodies counts the bodies that the message has had, and faults the faults that were handled.
	bodies, faults  int
	handOffs, forks int
	// replies counts the times that late was set.
	replies  int
	dropped  bool
	rest     remainders
	handlers *handlers
	branches *branches
	member   *membership
	depth    int
	rescue   *rescue
	// inFault is set inside the sequence named "fault", whose drop excuses nothing.
	inFault bool
}

// NewMessage starts a flow.
func (e *Exchange) NewMessage() *Message {
	return &Message{Exchange: e, ID: uuid.NewString(), Header: http.Header{}}
}

// Copy returns a message of the same exchange that can be changed on its own.
func (m *Message) Copy() *Message {
	c := *m
	c.Header, c.replyHold, c.branches = m.Header.Clone(), nil, nil
	c.forms, c.rest = maps.Clone(m.forms), m.rest.forCopy()
	for i, scope := range m.properties {
		c.properties[i] = maps.Clone(scope)
	}
	return &c
}

// Restore undoes the changes to the body, headers and properties since a copy was taken.
func (m *Message) Restore(saved *Message) {
	m.Method, m.Header, m.Response, m.Payload, m.IsFault = saved.Method, saved.Header, saved.Response, saved.Payload, saved.IsFault
	m.properties, m.forms, m.bodies = saved.properties, saved.forms, saved.bodies
}

// HandOffID identifies the message's next hand-off, to a store or a backend. A flow that hands off
// twice sends two messages, which a backend must not take for repeats, while a hand-off that is
// tried again, even by way of a store, keeps its ID.
func (m *Message) HandOffID() string {
	if m.handOffs == 0 {
		return m.ID
	}
	return DeriveID(m.ID, strconv.Itoa(m.handOffs))
}

// DeriveID returns an ID that is the same whenever it is made from the same two values.
func DeriveID(id, part string) string {
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte(id+"#"+part)).String()
}

// SetHeader sets a transport header. Line breaks become spaces, so that the value stays a value.
func (m *Message) SetHeader(name, value string) {
	clean := []byte(value)
	for i, c := range clean {
		if c < ' ' && c != '\t' || c == 0x7f {
			clean[i] = ' '
		}
	}
	m.Header.Set(name, strings.TrimSpace(string(clean)))
	m.SetHeaderForm(name, "")
}

// TrySetHeader is SetHeader for a name that was not checked when the configuration was loaded.
func (m *Message) TrySetHeader(name, value string) error {
	if !httpguts.ValidHeaderFieldName(name) {
		return fmt.Errorf("%.100q is no HTTP header name", name)
	}
	m.SetHeader(name, value)
	return nil
}

func (m *Message) announced() payload.Kind { return payload.KindOf(m.Header.Get("Content-Type")) }

// IsSOAP goes by the headers alone, as Synapse does: text/xml with no SOAPAction is plain XML.
func (m *Message) IsSOAP() bool {
	kind := m.announced()
	return kind == payload.SOAP12 || kind == payload.SOAP11 && m.Header["Soapaction"] != nil
}

// Action is the SOAP action, from wherever the message's SOAP version keeps it.
func (m *Message) Action() string {
	if m.announced() == payload.SOAP12 {
		if _, params, _ := mime.ParseMediaType(m.Header.Get("Content-Type")); params["action"] != "" {
			return params["action"]
		}
	}
	return strings.Trim(m.Header.Get("Soapaction"), `"`)
}

// SetAction sets the SOAP action, or empties it.
func (m *Message) SetAction(action string) {
	if m.announced() != payload.SOAP12 {
		if action != "" || m.Header["Soapaction"] != nil {
			m.SetHeader("Soapaction", `"`+strings.NewReplacer(`"`, "%22", `\`, "%5C").Replace(strings.Trim(action, `"`))+`"`)
		}
		return
	}
	_, params, _ := mime.ParseMediaType(m.Header.Get("Content-Type"))
	if params == nil {
		params = map[string]string{}
	}
	if params["action"] = action; action == "" {
		delete(params, "action")
	}
	m.Header.Del("Soapaction")
	m.Header.Set("Content-Type", mime.FormatMediaType(payload.SOAP12.MediaType(), params))
}

// RestoreBody undoes the changes to the body since a copy was taken, and no others.
func (m *Message) RestoreBody(saved *Message) {
	m.Payload, m.IsFault = saved.Payload, saved.IsFault
	for _, name := range [...]string{"Content-Type", "Content-Encoding"} {
		if delete(m.Header, name); saved.Header[name] != nil {
			m.Header[name] = saved.Header[name]
		}
	}
	if v, set := saved.Property(Axis2, MessageType); set {
		m.put(Axis2, MessageType, v)
	} else {
		m.RemoveProperty(Axis2, MessageType)
	}
	m.bodies = saved.bodies
}
