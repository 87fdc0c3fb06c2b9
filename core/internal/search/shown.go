package search

import (
	"bytes"

	"github.com/esb/esb/internal/charset"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/sdk"
)

// ShownBody returns a record's body byte for byte, unless a secret of the configuration is in it.
// Then that is masked, and a body that had to be unpacked to find it stays so.
func ShownBody(r *sdk.Record) []byte {
	if !credential.HasSecrets() {
		return r.Body
	}
	b := readBody(r, maxUnpacked)
	text := string(b.text)
	if masked := credential.MaskSecrets(text); masked != text {
		return b.encode(masked)
	}
	// The body may not be what its headers say.
	if bytes.Equal(b.text, r.Body) {
		return r.Body
	}
	return []byte(credential.MaskSecrets(string(r.Body)))
}

// IsShownMasked reports whether [ShownBody] differs from a record's body.
func IsShownMasked(r *sdk.Record) bool { return !bytes.Equal(ShownBody(r), r.Body) }

// CountMasks returns how often a record's body has what esb shows in place of a secret.
func CountMasks(r *sdk.Record) int {
	mask := []byte(credential.Masked)
	return max(bytes.Count(r.Body, mask), bytes.Count(readBody(r, maxUnpacked).text, mask))
}

// encode returns a text in the body's own charset, so that it can be corrected and sent under the same headers.
func (b *body) encode(text string) []byte {
	if b.decodedFrom == "" {
		return []byte(text)
	}
	encoded, err := charset.Encode(text, b.decodedFrom)
	if err != nil {
		return []byte(text)
	}
	return append(b.mark, encoded...)
}
