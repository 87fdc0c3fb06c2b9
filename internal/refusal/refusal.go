// Package refusal says what a processor sees of a backend's refusal, so that the server and the
// test kit for processors show it the same.
package refusal

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/sdk"
)

// maxHeader bounds the names and values of a refusal's headers together. They are stored with the
// message after each failed attempt.
const maxHeader = 4 << 10

// Body returns a copy of the first [sdk.MaxReply] bytes of a body, unpacked.
func Body(body []byte, contentEncoding string) []byte {
	encoding := strings.ToLower(strings.TrimSpace(contentEncoding))
	if encoding == "" || encoding == "identity" || len(body) == 0 {
		return slices.Clone(body[:min(len(body), sdk.MaxReply)])
	}
	unpacked, err := payload.Unpacker(body, encoding)
	var text []byte
	if err == nil {
		// A body that was cut short ends in an error, after all of its text that there is.
		text, err = io.ReadAll(io.LimitReader(unpacked, sdk.MaxReply))
	}
	if len(text) == 0 && err != nil {
		return fmt.Appendf(nil, "(a body with the Content-Encoding %.40q, which esb cannot unpack)", encoding)
	}
	return text
}

// Header returns a copy of a reply's headers with no credential or cookie, or nil if that leaves
// none. If they are too large, the largest are left out.
func Header(header map[string][]string) sdk.Headers {
	sizeOf := func(name string) int {
		size := 0
		for _, value := range header[name] {
			size += len(name) + len(value)
		}
		return size
	}
	smallestFirst := slices.SortedFunc(maps.Keys(header), func(a, b string) int {
		return cmp.Or(cmp.Compare(sizeOf(a), sizeOf(b)), cmp.Compare(a, b))
	})

	shown := sdk.Headers{}
	room := maxHeader
	for _, name := range smallestFirst {
		canonical := http.CanonicalHeaderKey(name)
		if credential.IsHeader(canonical) {
			continue
		}
		room -= sizeOf(name)
		if room < 0 {
			break
		}
		for _, value := range header[name] {
			// A Location may have a token in its query.
			shown[canonical] = append(shown[canonical], credential.Mask(value))
		}
	}
	if len(shown) == 0 {
		return nil
	}
	return shown
}

// RetryAfter is the wait that a reply's headers ask for, or 0.
func RetryAfter(header sdk.Headers) time.Duration {
	asked := header.Get("Retry-After")
	seconds, err := strconv.ParseUint(asked, 10, 31)
	if err == nil {
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(asked)
	if err != nil {
		return 0
	}
	// A date is by the backend's clock, which may differ from ours.
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(until.Sub(now), 0)
}
