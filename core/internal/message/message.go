// Package message is the content of a message: its body, headers and properties, and the record
// that a store keeps of them. It knows nothing of sequences, faults or who waits for an answer;
// package flow has those.
package message

import (
	"fmt"
	"maps"
	"mime"
	"net/http"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/net/http/httpguts"

	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/sdk"
)

// Message is what mediators work on. One goroutine uses it at a time.
type Message struct {
	ID     string
	Method string
	// To is the address that the message came to. [Message.Address] has the one that it goes to.
	To     string
	Header http.Header
	// Response is true on the way back.
	Response bool
	// Payload is the body. Change it with SetBody, Replace or Edit.
	Payload payload.Payload
	// IsFault marks a body that makefault made, and ArrivedAs is the kind that the flow began with.
	IsFault   bool
	ArrivedAs payload.Kind
	// StatusChosen says that the configuration has set or removed HTTP_SC since esb last did.
	StatusChosen bool
	// MaxBody is what a compressed body may unpack to.
	MaxBody int64

	properties [scopes]map[string]Value
	// shared is the same for all the copies of a message.
	shared *shared
	// forms holds, by canonical name, the headers that a broker must see spelled or typed otherwise.
	forms   map[string]headerForm
	digests digests
	// carried holds the properties of [OwnScope] that this release does not know. It never changes.
	carried []sdk.Property
	origins headerOrigins
	// treeInProperties is the size of the largest body that a property was selected from.
	treeInProperties int64
}

// New returns an empty message with a new ID.
func New(maxBody int64) *Message {
	return &Message{ID: uuid.NewString(), Header: http.Header{}, MaxBody: maxBody, shared: &shared{}}
}

// Copy returns a message that can be changed on its own, but for the properties that all the
// branches of a flow share.
func (m *Message) Copy() *Message {
	c := *m
	c.Header = m.Header.Clone()
	c.forms = maps.Clone(m.forms)
	for i, scope := range m.properties {
		c.properties[i] = maps.Clone(scope)
	}
	return &c
}

// Restart returns a copy that shares no property with the message, for another try of its flow.
func (m *Message) Restart() *Message {
	c := m.Copy()
	m.shared.mu.Lock()
	defer m.shared.mu.Unlock()
	c.shared = &shared{operation: maps.Clone(m.shared.operation)}
	c.shared.rollback.Store(m.shared.rollback.Load())
	return c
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
	m.noteDigest(name)
	m.noteSet(name)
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
		if _, params, _ := payload.ParseMediaType(m.Header.Get("Content-Type")); params["action"] != "" {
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
	_, params, _ := payload.ParseMediaType(m.Header.Get("Content-Type"))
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
	m.setPayload(saved.Payload)
	m.IsFault = saved.IsFault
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
}
