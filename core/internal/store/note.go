package store

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/esb/esb/sdk"
)

// note is what a store keeps beside an idempotency key: enough about the write that first had the
// key to judge a later one. Its encoding is a stored format:
//
//	version:1 flags:1 part:8 request:16 whole:16 body:16 id
type note struct {
	// id is the request's, or empty if that is too long for a note, as only a broker's can be.
	id string
	// part is the start of the digest of the write's Part.
	part [8]byte
	// shared says that the message had the key before it was split, so that all its parts have it.
	shared bool
	// request is the digest of the request's body, or zero if that did not decide what was written.
	request digest
	// whole is the digest of the body before the split, or zero outside any.
	whole digest
	// body is the digest of the body that was stored, or of the address if there was none.
	body digest
}

const (
	noteVersion = 1
	sharedFlag  = 1
	noteHeadLen = 1 + 1 + 8 + 3*len(digest{})
	maxNoteID   = sdk.MaxIdempotencyNote - noteHeadLen
)

// digest is the first half of a SHA-256, which keeps a note small. The zero value matches nothing.
type digest [16]byte

func digestOf(data []byte) digest {
	sum := sha256.Sum256(data)
	return digest(sum[:])
}

// digestOfTexts puts its length before each text, so that no two lists have the same bytes.
func digestOfTexts(texts ...string) digest {
	var data []byte
	for _, text := range texts {
		data = binary.AppendUvarint(data, uint64(len(text)))
		data = append(data, text...)
	}
	return digestOf(data)
}

func (d digest) matches(other digest) bool { return d == other && d != digest{} }

// sameRequest reports whether two writes are of one request, or of two tries of one.
func (n note) sameRequest(other note) bool {
	return n.id != "" && n.id == other.id || n.request.matches(other.request) || n.whole.matches(other.whole)
}

// sameBody takes either body as proof: a flow may stamp the time into what it stores, and two
// batches may hold the same item.
func (n note) sameBody(other note) bool {
	return n.request.matches(other.request) || n.body.matches(other.body)
}

func (n note) encode() []byte {
	var flags byte
	if n.shared {
		flags |= sharedFlag
	}
	return slices.Concat([]byte{noteVersion, flags}, n.part[:], n.request[:], n.whole[:], n.body[:], []byte(n.id))
}

// decodeNote returns the zero note for bytes that it cannot read. That matches no write, so a
// message that cannot be compared is parked and not lost.
func decodeNote(data []byte) note {
	if len(data) < noteHeadLen || data[0] != noteVersion {
		return note{}
	}
	n := note{shared: data[1]&sharedFlag != 0}
	data = data[2:]
	for _, field := range [][]byte{n.part[:], n.request[:], n.whole[:], n.body[:]} {
		copy(field, data)
		data = data[len(field):]
	}
	n.id = string(data)
	return n
}
