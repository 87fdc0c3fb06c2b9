package receiver

import (
	"errors"
	"io"
	"net/http"

	"golang.org/x/net/http/httpguts"
)

// judge returns the status that refuses a request which net/http's parser lets pass, or 0.
func judge(r *http.Request) int {
	if r.ProtoMajor != 1 {
		return http.StatusHTTPVersionNotSupported
	}
	if r.Host == "" && r.ProtoMinor > 0 || !httpguts.ValidHostHeader(r.Host) {
		return http.StatusBadRequest
	}
	// The parser checks values, but takes a name with a space, which a proxy in front may read otherwise.
	for name := range r.Header {
		if !httpguts.ValidHeaderFieldName(name) {
			return http.StatusBadRequest
		}
	}
	if r.Header.Get("Expect") != "" && !expectsContinue(r) {
		return http.StatusExpectationFailed
	}
	return 0
}

func expectsContinue(r *http.Request) bool {
	return httpguts.HeaderValuesContainsToken(r.Header["Expect"], "100-continue")
}

// requestBody asks for the body when the handler first wants it, and notes its end.
type requestBody struct {
	connection *connection
	body       io.Reader
	// withheld is set while the caller waits for 100 Continue.
	withheld, ended bool
}

func (b *requestBody) Read(p []byte) (int, error) {
	if b.withheld {
		b.withheld = false
		b.connection.allowWrite()
		_, _ = b.connection.out.WriteString("HTTP/1.1 100 Continue\r\n\r\n")
		if err := b.connection.out.Flush(); err != nil {
			return 0, err
		}
	}
	n, err := b.body.Read(p)
	if !b.ended && errors.Is(err, io.EOF) {
		b.ended = true
		b.connection.watchForHangUp()
	}
	return n, err
}

// Close reads nothing, where net/http's would read to the end.
func (b *requestBody) Close() error { return nil }

// skip reports whether the next request can be reached without waiting for the caller.
func (b *requestBody) skip(length int64) bool {
	if !b.ended && length >= 0 && length <= int64(b.connection.in.Buffered()) {
		b.withheld = false
		// Not through Read: the handler may have returned, and nothing would then stop a watch for a hang-up.
		_, err := io.Copy(io.Discard, b.body)
		b.ended = err == nil
	}
	return b.ended
}
