package search

import (
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/sdk"
)

// ShownBody returns a record's body byte for byte, unless a secret of the configuration is in it.
// Then that is masked, and a body that had to be unpacked or decoded to find it stays so.
func ShownBody(r *sdk.Record) (shown []byte, masked bool) {
	if !credential.HasSecrets() {
		return r.Body, false
	}
	for _, content := range [][]byte{r.Body, readBody(r, maxUnpacked).text} {
		text := string(content)
		if without := credential.MaskSecrets(text); without != text {
			return []byte(without), true
		}
	}
	return r.Body, false
}
