package tracing

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/esb/esb/internal/credential"
)

const (
	// maxText bounds each text in a span, and so the memory of the queue.
	maxText = 512
	// maxSearched bounds the work of masking what a caller has sent. It is far beyond what is kept.
	maxSearched = 16 * maxText
)

// shown returns a text as a span may have it. It is a copy, so a span keeps no request in memory.
func shown(text string) string {
	masked := credential.Mask(text[:min(len(text), maxSearched)])
	return strings.Clone(validText(credential.Shorten(masked, maxText)))
}

// validText mends bytes that are not UTF-8, since one would fail the export of a whole batch of spans.
func validText(text string) string { return strings.ToValidUTF8(text, "\ufffd") }

var userInURL = regexp.MustCompile(`^([^/]*//)[^/]*@`)

// shownURL returns a URL without its user and its query.
func shownURL(u *url.URL) string {
	address := u.String()
	// The whole URL may be a secret, which is no longer recognised once a part is cut off.
	address = credential.Mask(address[:min(len(address), maxSearched)])
	address, _, _ = strings.Cut(address, "?")
	if u.User != nil {
		address = userInURL.ReplaceAllString(address, "$1")
	}
	// A secret in the path may have been percent-encoded.
	decoded, err := url.PathUnescape(address)
	if err == nil && decoded != address && credential.Mask(decoded) != decoded {
		address = decoded
	}
	return shown(address)
}
