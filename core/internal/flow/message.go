// Package flow is a message on its way through sequences: its parts, who waits for it, and what
// becomes of a fault. It keeps the promise that a fault is never passed off as success.
package flow

import (
	"maps"
	"mime"
	"net/http"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/esb/esb/core/internal/budget"
)

// Message is what mediators work on. One goroutine uses it at a time.
type Message struct {
	*Exchange
	ID     string
	Method string
	// To is the address that the message came to, or one that a header mediator gave it.
	To     string
	Header http.Header
	// Response is true on the way back.
	Response bool

	body       []byte
	properties [scopes]map[string]Value

	// backendStatus is the status of the reply that the message holds, or 0 if it holds none.
	backendStatus int
	retryAfter    string
	// late is set once the message has waited for a backend in a way that Synapse does not wait.
	late      bool
	replyHold *budget.Hold
	handOffs  int
	depth     int
	rescue    *rescue
	// inFault is set inside the sequence named "fault", whose drop excuses nothing.
	inFault bool
}

// NewMessage starts a flow.
func (e *Exchange) NewMessage() *Message {
	return &Message{Exchange: e, ID: uuid.NewString(), Header: http.Header{}}
}

// Body returns the bytes to send. The caller does not change them.
func (m *Message) Body() []byte { return m.body }

// SetBody replaces the body.
func (m *Message) SetBody(body []byte) { m.body = body }

// Copy returns a message of the same exchange that can be changed on its own.
func (m *Message) Copy() *Message {
	c := *m
	c.Header, c.replyHold = m.Header.Clone(), nil
	for i, scope := range m.properties {
		c.properties[i] = maps.Clone(scope)
	}
	return &c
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
}

// MediaType is the Content-Type in lower case, without its parameters.
func (m *Message) MediaType() string {
	mediaType, _, _ := strings.Cut(m.Header.Get("Content-Type"), ";")
	return strings.ToLower(strings.TrimSpace(mediaType))
}

// The media types of SOAP.
const (
	SOAP11Type = "text/xml"
	SOAP12Type = "application/soap+xml"
)

// IsSOAP goes by the headers alone, as Synapse does: text/xml with no SOAPAction is plain XML.
func (m *Message) IsSOAP() bool {
	mediaType := m.MediaType()
	return mediaType == SOAP12Type || mediaType == SOAP11Type && m.Header["Soapaction"] != nil
}

// Action is the SOAP action, from wherever the message's SOAP version keeps it.
func (m *Message) Action() string {
	if m.MediaType() == SOAP12Type {
		if _, params, _ := mime.ParseMediaType(m.Header.Get("Content-Type")); params["action"] != "" {
			return params["action"]
		}
	}
	return strings.Trim(m.Header.Get("Soapaction"), `"`)
}

// SetAction sets the SOAP action, or empties it.
func (m *Message) SetAction(action string) {
	if m.MediaType() != SOAP12Type {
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
	m.Header.Set("Content-Type", mime.FormatMediaType(SOAP12Type, params))
}
