package delivery

import (
	"io"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/view"
	"github.com/esb/esb/sdk"
)

// maxUnpackedReply bounds what each worker unpacks, which no memory budget counts.
const maxUnpackedReply = 1 << 20

// hideSecrets overwrites the secrets that a backend has quoted in a reply, before that is written to a
// store. It reports whether there were any.
func hideSecrets(reply *sdk.Record) (found bool) {
	if !credential.HasSecrets() {
		return false
	}
	for i, h := range reply.Headers {
		reply.Headers[i].Value = credential.OverwriteSecrets(h.Value)
		found = found || reply.Headers[i].Value != h.Value
	}
	body, wasPacked := unpacked(reply)
	hidden := credential.OverwriteSecrets(body)
	if hidden == body {
		return found
	}
	reply.Body = []byte(hidden)
	// These describe the old bytes.
	reply.Headers = slices.DeleteFunc(reply.Headers, func(h sdk.Header) bool {
		return wasPacked && strings.EqualFold(h.Name, "Content-Encoding") || message.IsDigest(h.Name, h.Value)
	})
	return true
}

// unpacked returns the body as it is unless all of it can be unpacked.
func unpacked(r *sdk.Record) (body string, wasPacked bool) {
	encoding := view.Of(r).Header("Content-Encoding")
	if encoding == "" {
		return string(r.Body), false
	}
	packed, err := payload.Unpacker(r.Body, encoding)
	if err != nil {
		return string(r.Body), false
	}
	text, err := io.ReadAll(io.LimitReader(packed, maxUnpackedReply+1))
	if err != nil || len(text) > maxUnpackedReply {
		return string(r.Body), false
	}
	return string(text), true
}
