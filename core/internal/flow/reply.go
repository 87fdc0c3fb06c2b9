package flow

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Excerpt returns the start of the reply's body for people to read, unpacked.
func (r *Reply) Excerpt() []byte {
	encoding := strings.ToLower(strings.TrimSpace(r.Header.Get("Content-Encoding")))
	var unpacked io.Reader
	var err error
	switch {
	case encoding == "" || encoding == "identity" || len(r.Body) == 0:
		return slices.Clone(r.Body[:min(len(r.Body), ReplyStart)])
	case encoding == "gzip" || encoding == "x-gzip":
		unpacked, err = gzip.NewReader(bytes.NewReader(r.Body))
	case encoding == "deflate":
		unpacked, err = zlib.NewReader(bytes.NewReader(r.Body))
	}
	var text []byte
	if unpacked != nil && err == nil {
		// A body that was shortened ends in an error, after all of its text that there is.
		text, _ = io.ReadAll(io.LimitReader(unpacked, ReplyStart))
	}
	if len(text) == 0 {
		return fmt.Appendf(nil, "(a body with the Content-Encoding %.40q, which esb cannot unpack)", encoding)
	}
	return text
}

// RetryAfter is the wait that the reply asks for, or 0.
func (r *Reply) RetryAfter() time.Duration {
	asked := r.Header.Get("Retry-After")
	seconds, err := strconv.ParseUint(asked, 10, 31)
	if err == nil {
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(asked)
	if err != nil {
		return 0
	}
	// A date is by the backend's clock, which may differ from ours.
	now, err := http.ParseTime(r.Header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(until.Sub(now), 0)
}
