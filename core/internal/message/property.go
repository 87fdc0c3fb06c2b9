package message

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// Scope is where a property lives. Transport headers are kept in Message.Header instead.
type Scope int

// The scopes. Operation is shared by a flow's branches. Addressing holds the To, ReplyTo and the
// like that the configuration gave.
const (
	Default Scope = iota
	Axis2
	Axis2Client
	Operation
	Addressing
	scopes
)

// scopeNames are part of the stored format.
var scopeNames = [scopes]string{"", "axis2", "axis2-client", "operation", "addressing"}

// Names of the properties that esb itself reads or sets.
const (
	OutOnly         = "OUT_ONLY"
	ResponseFlag    = "RESPONSE"
	TargetEndpoint  = "target.endpoint"
	ForceAccepted   = "FORCE_SC_ACCEPTED"
	HTTPStatus      = "HTTP_SC"
	HTTPMethod      = "HTTP_METHOD"
	Postfix         = "REST_URL_POSTFIX"
	NoEntityBody    = "NO_ENTITY_BODY"
	NoKeepAlive     = "NO_KEEPALIVE"
	HostHeader      = "REQUEST_HOST_HEADER"
	AllHeaders      = "TRANSPORT_HEADERS"
	ErrorCode       = "ERROR_CODE"
	ErrorMessage    = "ERROR_MESSAGE"
	ErrorDetail     = "ERROR_DETAIL"
	ErrorException  = "ERROR_EXCEPTION"
	AttemptProperty = "ESB_ATTEMPT"
	Handled         = "ESB_HANDLED"
	Caller          = "ESB_CALLER"
	ProxyName       = "proxy.name"
	APIName         = "SYNAPSE_REST_API"
	APIContext      = "REST_API_CONTEXT"
	MessageType     = "messageType"
	ContentType     = "ContentType"
	FaultsAs200     = "FAULTS_AS_HTTP_200"
	ForceSOAPFault  = "FORCE_ERROR_ON_SOAP_FAULT"
	PostToURI       = "POST_TO_URI"
)

// shared holds the properties that all the branches of a flow have in common.
type shared struct {
	rollback atomic.Uint32

	mu        sync.Mutex
	operation map[string]Value
}

// RolledBack reports whether the flow has asked for its message again.
func (m *Message) RolledBack() bool { return m.shared.rollback.Load() != 0 }

// rollbackProperties are those by which a flow asks for its message again. WSO2 has one for
// transactions, one for JMS's client acknowledgement, and one for RabbitMQ.
var rollbackProperties = []string{"SET_ROLLBACK_ONLY", "SET_RECOVER", "SET_REQUEUE_ON_ROLLBACK"}

// rollbackBit is a property's bit in shared.rollback, or 0 if it has none.
func rollbackBit(scope Scope, name string) uint32 {
	if i := slices.Index(rollbackProperties, name); i >= 0 && (scope == Default || scope == Axis2) {
		return 1 << i
	}
	return 0
}

// Property returns a property, and whether it is set.
func (m *Message) Property(scope Scope, name string) (Value, bool) {
	if scope == Axis2 && name == HTTPMethod {
		return Value{Text: m.Method}, m.Method != ""
	}
	if m.shared.rollback.Load()&rollbackBit(scope, name) != 0 {
		return Value{Text: "true"}, true
	}
	if scope == Operation {
		m.shared.mu.Lock()
		defer m.shared.mu.Unlock()
	}
	v, ok := (*m.scope(scope))[name]
	return v, ok
}

func (m *Message) scope(scope Scope) *map[string]Value {
	if scope == Operation {
		return &m.shared.operation
	}
	return &m.properties[scope]
}

// EachProperty visits the properties of all scopes. visit must not use the message.
func (m *Message) EachProperty(visit func(name string, v Value)) {
	m.shared.mu.Lock()
	defer m.shared.mu.Unlock()
	for scope := range scopes {
		for name, v := range *m.scope(scope) {
			visit(name, v)
		}
	}
}

// Text returns a property without the spaces around it, or "".
func (m *Message) Text(scope Scope, name string) string {
	v, _ := m.Property(scope, name)
	return strings.TrimSpace(v.Text)
}

// Flag reports whether a property is true.
func (m *Message) Flag(scope Scope, name string) bool {
	return strings.EqualFold(m.Text(scope, name), "true")
}

// SetText sets a property to text, which stays text whatever it looks like.
func (m *Message) SetText(scope Scope, name, text string) {
	m.SetProperty(scope, name, Plain(text))
}

// SetProperty sets a property, with the effect that it has in Synapse.
func (m *Message) SetProperty(scope Scope, name string, v Value) {
	switch {
	case scope == Axis2 && name == HTTPMethod:
		m.Method = strings.ToUpper(strings.TrimSpace(v.Text))
		return
	case scope == Axis2 && (name == MessageType || name == ContentType) && strings.TrimSpace(v.Text) != "":
		m.setContentType(v.Text)
	case rollbackBit(scope, name) != 0:
		// It is the flow's wish, whichever branch says it, and must not outlast the flow in a store.
		if strings.EqualFold(strings.TrimSpace(v.Text), "true") {
			m.shared.rollback.Or(rollbackBit(scope, name))
		} else {
			m.RemoveProperty(scope, name)
		}
		return
	case scope == Axis2 && name == HTTPStatus:
		m.StatusChosen = true
	case scope == Default && name == ResponseFlag && strings.EqualFold(strings.TrimSpace(v.Text), "true"):
		m.Response = true
	}
	m.put(scope, name, v)
}

func (m *Message) put(scope Scope, name string, v Value) {
	m.noteTree(v)
	if scope == Operation {
		m.shared.mu.Lock()
		defer m.shared.mu.Unlock()
	}
	values := m.scope(scope)
	if *values == nil {
		*values = map[string]Value{}
	}
	(*values)[name] = v
}

// RemoveProperty removes a property.
func (m *Message) RemoveProperty(scope Scope, name string) {
	switch {
	case scope == Axis2 && name == HTTPMethod:
		m.Method = ""
	case scope == Axis2 && name == HTTPStatus:
		m.StatusChosen = true
	case rollbackBit(scope, name) != 0:
		m.shared.rollback.And(^rollbackBit(scope, name))
	case scope == Axis2 && name == AllHeaders:
		// Synapse keeps the content type apart from the headers, so it survives them.
		for header := range m.Header {
			if header != "Content-Type" && header != "Content-Encoding" {
				delete(m.Header, header)
			}
		}
	}
	if scope == Operation {
		m.shared.mu.Lock()
		defer m.shared.mu.Unlock()
	}
	delete(*m.scope(scope), name)
}

// OneWay reports whether no reply is expected. Like Synapse, it does not recognise a BOOLEAN.
func (m *Message) OneWay() bool {
	v, _ := m.Property(Default, OutOnly)
	return v.Type == "" && m.Flag(Default, OutOnly)
}

// Status is the HTTP_SC property, or 0.
func (m *Message) Status() int {
	text := m.Text(Axis2, HTTPStatus)
	if text == "" {
		return 0
	}
	status, _ := strconv.Atoi(text)
	return status
}

// SetStatus sets the HTTP_SC property to a backend's status, or to one of esb's own.
func (m *Message) SetStatus(status int) {
	m.put(Axis2, HTTPStatus, Integer(status))
	m.StatusChosen = false
}

// ForgetStatus removes the HTTP_SC property, without that counting as the configuration's choice.
func (m *Message) ForgetStatus() {
	m.RemoveProperty(Axis2, HTTPStatus)
	m.StatusChosen = false
}

// HasPropertyWithPrefix reports whether the name of any property of the default scope starts with a text.
func (m *Message) HasPropertyWithPrefix(prefix string) bool {
	for name := range m.properties[Default] {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

// IsRollback reports whether a property asks for the message again. All the copies of a message share those.
func IsRollback(scope Scope, name string) bool { return rollbackBit(scope, name) != 0 }
