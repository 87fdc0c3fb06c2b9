package message

import (
	"net/http"
	"strings"
)

// IsEndToEnd reports whether a header, in canonical form, belongs to the message rather than to
// the connection that carried it.
func IsEndToEnd(name string) bool {
	switch name {
	case "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade", "Expect", "Host", "Content-Length":
		return false
	}
	return true
}

// RemoveConnectionHeaders removes the headers that Connection names.
func RemoveConnectionHeaders(h http.Header) {
	for _, list := range h["Connection"] {
		for name := range strings.SplitSeq(list, ",") {
			h.Del(strings.TrimSpace(name))
		}
	}
}

// Spell undoes net/http's canonical form for the names that backends compare by the letter.
func Spell(name string) string {
	switch name {
	case "Soapaction":
		return "SOAPAction"
	case "Esb-Message-Id":
		return "ESB-Message-Id"
	case "Esb-Attempt":
		return "ESB-Attempt"
	}
	return name
}

// WriteHeaders copies the message's end-to-end headers into those of a request or a response.
func (m *Message) WriteHeaders(out http.Header) {
	for name, values := range m.Header {
		if IsEndToEnd(name) {
			out[Spell(name)] = values
		}
	}
}

// headerForm is what HTTP does not keep of a header: the letter case of its name, and its type.
type headerForm struct{ name, kind string }

// SetHeaderForm notes how a header is spelled, and its Synapse type if that is not STRING.
func (m *Message) SetHeaderForm(name, kind string) {
	switch canonical := http.CanonicalHeaderKey(name); {
	case kind == "" && (name == canonical || Spell(canonical) != canonical || canonical == "Content-Type" || canonical == "Content-Encoding"):
		delete(m.forms, canonical)
	case m.forms == nil:
		m.forms = map[string]headerForm{canonical: {name, kind}}
	default:
		m.forms[canonical] = headerForm{name, kind}
	}
}
