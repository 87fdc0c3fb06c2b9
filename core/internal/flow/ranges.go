package flow

import (
	"net/http"
	"strings"
)

// A caller's Range asks for some bytes of esb's answer. Those are the same bytes of the backend's
// reply only if the flow leaves that as it is. Any other flow asks for the whole, and answers with
// the whole, as RFC 9110 allows (section 14.2).

// MayReadBody notes that the artifact being built has a mediator that may read or change a body.
func (n *Names) MayReadBody() { n.readers = append(n.readers, n.building) }

// Reading returns a test of whether a flow through an artifact may read or change a body.
func (n *Names) Reading() func(Kind, string) bool {
	reading := map[artifact]bool{}
	// A name that only a message will tell may lead to any mediator.
	next := append([]artifact{anyStore}, n.readers...)
	for ; len(next) > 0; next = next[1:] {
		if !reading[next[0]] {
			reading[next[0]] = true
			next = append(next, n.users[next[0]]...)
		}
	}
	return func(kind Kind, name string) bool { return reading[artifact{kind, name}] }
}

// RemoveCallersRange takes a byte range out of a request's header if the flow needs the whole reply.
// A range that the configuration has set stays, and so does one in other units, such as "items".
func (mc *Context) RemoveCallersRange(header http.Header) {
	if !mc.run.WholeReplies || mc.WasSet("Range") {
		return
	}
	unit, _, _ := strings.Cut(header.Get("Range"), "=")
	if strings.EqualFold(unit, "bytes") {
		delete(header, "Range")
		delete(header, "If-Range")
	}
}
