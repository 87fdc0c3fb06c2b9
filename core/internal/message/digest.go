package message

import (
	"bytes"
	"maps"
	"net/http"
	"regexp"
	"slices"
)

// digestHeaders vouch for a body's exact bytes, so they are false of any other body.
var digestHeaders = []string{
	"Content-Md5", "Content-Digest", "Repr-Digest", "Digest", "Etag", "Content-Range",
	"X-Amz-Content-Sha256", "X-Amz-Checksum-Crc32", "X-Amz-Checksum-Crc32c", "X-Amz-Checksum-Crc64nvme",
	"X-Amz-Checksum-Sha1", "X-Amz-Checksum-Sha256", "X-Goog-Hash", "X-Ms-Content-Crc64", "X-Ms-Content-Sha256",
}

// byteRange matches a Content-Range that places the body's bytes. Any other, such as "items 0-24/319"
// or "bytes */512", is true however the body is written.
var byteRange = regexp.MustCompile(`(?i)^bytes[ =]+[0-9]`)

// IsDigest reports whether a header vouches for a body's exact bytes.
func IsDigest(name, value string) bool {
	name = http.CanonicalHeaderKey(name)
	return slices.Contains(digestHeaders, name) && (name != "Content-Range" || byteRange.MatchString(value))
}

// hasDigest takes a name in canonical form.
func hasDigest(h http.Header, name string) bool { return h[name] != nil && IsDigest(name, h.Get(name)) }

// digests remembers which bytes each digest header was given for. Comparing them as the message
// leaves covers every way to change a body, and a change that was undone.
type digests struct {
	// arrived is the body that the headers came with.
	arrived []byte
	// set has the body as it was when the configuration set a header. Copies of a message share the
	// map, so it is replaced and never changed.
	set map[string][]byte
}

// noteDigest binds a header that the configuration has just set to the body as it is now.
func (m *Message) noteDigest(name string) {
	name = http.CanonicalHeaderKey(name)
	if !slices.Contains(digestHeaders, name) {
		return
	}
	// A body that cannot be written fails when the message leaves.
	_, body, _ := m.write("")
	set := map[string][]byte{}
	maps.Copy(set, m.digests.set)
	set[name] = body
	m.digests.set = set
}

// withoutStaleDigests returns the message, or a copy without the digests of another body than this.
func (m *Message) withoutStaleDigests(body []byte) *Message {
	if m.digests.set == nil && bytes.Equal(body, m.digests.arrived) {
		return m
	}
	out := m
	for _, name := range digestHeaders {
		described, set := m.digests.set[name]
		if !set {
			described = m.digests.arrived
		}
		if !hasDigest(m.Header, name) || bytes.Equal(body, described) {
			continue
		}
		if out == m {
			out = m.withOwnHeader()
		}
		delete(out.Header, name)
	}
	return out
}

// RemoveDigests removes the digests from the headers of a message that leaves without its body.
func RemoveDigests(h http.Header) {
	for _, name := range digestHeaders {
		if hasDigest(h, name) {
			delete(h, name)
		}
	}
}
