// Package rawhead keeps the head of an HTTP/1 message as it crossed the wire.
//
// net/http removes some headers before anybody can see them: a Content-Length beside chunks, the
// Transfer-Encoding of HTTP/1.0, and a reply's Connection if that has "close". RFC 9110 and
// RFC 9112 have a rule for each, which esb can follow only by looking here.
package rawhead

import (
	"bufio"
	"bytes"
	"net/http"
	"net/textproto"
)

// keptCapacity is the largest buffer that Reset keeps, so that an idle connection stays small.
const keptCapacity = 4 << 10

// Head collects bytes up to the first empty line. The zero value is ready for use.
// It has no limit of its own, since net/http stops reading at its limit.
type Head struct {
	data []byte
	// lineStart is where the unfinished line begins in data.
	lineStart int
	complete  bool
}

// Reset makes ready for the next message.
func (h *Head) Reset() {
	data := h.data[:0]
	if cap(data) > keptCapacity {
		data = nil
	}
	*h = Head{data: data}
}

// Add takes the next bytes of the stream, and returns those that come after the head.
func (h *Head) Add(b []byte) (rest []byte) {
	for !h.complete {
		end := bytes.IndexByte(b, '\n') + 1
		if end == 0 {
			h.data = append(h.data, b...)
			return nil
		}
		h.data = append(h.data, b[:end]...)
		b = b[end:]
		line := h.data[h.lineStart:]
		isEmpty := len(line) == 1 || len(line) == 2 && line[0] == '\r'
		if isEmpty && h.lineStart == 0 {
			// Some clients end a body with a line break that they do not count.
			h.data = h.data[:0]
			continue
		}
		h.lineStart = len(h.data)
		h.complete = isEmpty
	}
	return b
}

// Complete reports whether the empty line has come.
func (h *Head) Complete() bool { return h.complete }

// Len is the number of bytes collected.
func (h *Head) Len() int { return len(h.data) }

// Status is the status code of a complete reply, or 0 if it has none.
func (h *Head) Status() int {
	_, rest, _ := bytes.Cut(h.data, []byte(" "))
	rest = bytes.TrimLeft(rest, " ")
	if !h.complete || len(rest) < 3 {
		return 0
	}
	status := 0
	for _, digit := range rest[:3] {
		if digit < '0' || digit > '9' {
			return 0
		}
		status = 10*status + int(digit-'0')
	}
	return status
}

// Header parses the head. It returns nil for one that is incomplete or malformed.
func (h *Head) Header() http.Header {
	if !h.complete {
		return nil
	}
	_, fields, _ := bytes.Cut(h.data, []byte("\n"))
	in := bufio.NewReaderSize(bytes.NewReader(fields), len(fields))
	header, err := textproto.NewReader(in).ReadMIMEHeader()
	if err != nil {
		return nil
	}
	return http.Header(header)
}
