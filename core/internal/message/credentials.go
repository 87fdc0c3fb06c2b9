package message

import (
	"net/http"
	"slices"

	"github.com/esb/esb/internal/credential"
)

// headerOrigins remembers where a message's headers came from, so that a credential goes only
// where it was meant to. Its slices are shared by copies, and never changed in place.
type headerOrigins struct {
	// set names the headers that the configuration has set. The first sent of them have since left
	// with a request, or been stored for one, and the first beforeFault were set before the last fault.
	set               []string
	sent, beforeFault int
	// ofReply says that the others are a backend's, and not the request's.
	ofReply bool
}

func (m *Message) noteSet(name string) {
	o := &m.origins
	name = http.CanonicalHeaderKey(name)
	if slices.Contains(o.set[o.sent:], name) {
		return
	}
	o.set = slices.Clone(o.set)
	if at := slices.Index(o.set, name); at >= 0 {
		o.set = slices.Delete(o.set, at, at+1)
		o.sent--
		if at < o.beforeFault {
			o.beforeFault--
		}
	}
	o.set = append(o.set, name)
}

// WasSet reports whether the configuration has set a header, named in canonical form.
func (m *Message) WasSet(name string) bool { return slices.Contains(m.origins.set, name) }

// MarkHeadersSent notes that the headers which have been set so far were meant for a request.
func (m *Message) MarkHeadersSent() { m.origins.sent = len(m.origins.set) }

// MarkFault notes that the headers so far were meant for a way that has failed.
func (m *Message) MarkFault() {
	m.MarkHeadersSent()
	m.origins.beforeFault = m.origins.sent
}

// ForAlert returns the message without the credentials that came with the request, or were set
// before the fault. It is a copy if there are any.
func (m *Message) ForAlert() *Message {
	alert := m
	for name := range m.Header {
		if !m.origins.isOfRequest(name, m.origins.beforeFault) || !isRequestCredential(name) {
			continue
		}
		if alert == m {
			alert = m.Copy()
		}
		delete(alert.Header, name)
	}
	return alert
}

// isOfRequest reports whether a header came with the request, or is among the first n that were set.
func (o headerOrigins) isOfRequest(name string, n int) bool {
	at := slices.Index(o.set, name)
	if at < 0 {
		return !o.ofReply
	}
	return at < n
}

// isRequestCredential reports whether a header, in canonical form, proves who is asking.
func isRequestCredential(name string) bool {
	switch name {
	case "Set-Cookie", "Www-Authenticate", "Authentication-Info", "Access-Control-Allow-Credentials":
		return false
	}
	return credential.IsHeader(name)
}

// WriteAnswerHeaders copies the headers into those of a caller's answer. It leaves out the
// credentials that came with the request, and those that were set for a backend.
func (m *Message) WriteAnswerHeaders(out http.Header) {
	m.WriteHeaders(out)
	for name := range m.Header {
		if m.origins.isOfRequest(name, m.origins.sent) && isRequestCredential(name) {
			delete(out, name)
		}
	}
}

// RemoveEchoedCredentials removes from a reply the credentials that a backend has copied from the
// request, which was made of the message. With keepCallers, a header that a caller sent and that
// may be no more than a session's name or a paging token goes back to it.
func (m *Message) RemoveEchoedCredentials(request, reply http.Header, keepCallers bool) {
	for name, values := range reply {
		if !slices.Equal(request[name], values) || !isRequestCredential(name) {
			continue
		}
		callers := keepCallers && !m.origins.ofReply && !m.WasSet(name) && name != "Authorization" && name != "Cookie"
		if !callers {
			delete(reply, name)
		}
	}
}

// InheritHeaders gives a reply those headers of the message that it lacks, but for the credentials.
func (m *Message) InheritHeaders(reply http.Header) {
	for name, values := range m.Header {
		describesBody := name == "Content-Type" || name == "Content-Encoding" || slices.Contains(digestHeaders, name)
		if reply[name] == nil && !describesBody && !credential.IsHeader(name) {
			reply[name] = values
		}
	}
}

// BecomeReply makes a backend's reply the message. Its properties stay.
func (m *Message) BecomeReply(status int, header http.Header, body []byte) {
	m.Header = header
	m.forms = nil
	m.origins = headerOrigins{ofReply: true}
	m.Response = true
	m.SetBody(body)
	m.SetStatus(status)
	for _, ofRequest := range [...]string{NoEntityBody, MessageType, ContentType} {
		m.RemoveProperty(Axis2, ofRequest)
	}
}
