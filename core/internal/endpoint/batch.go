package endpoint

import (
	"iter"
	"net/http"
	"slices"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/credential"
)

// This file makes one request of several messages. Each is first made into the request that it
// would be alone, so that formats, templates and properties apply to it as ever.

const (
	// maxBatchBody is the most that nginx takes by default. One message may be larger.
	maxBatchBody = 1 << 20
	// maxBatchIDs has room for 200 UUIDs, and stays under the 8 KiB that common servers allow a header.
	maxBatchIDs = 7400

	idsHeader = "ESB-Message-Ids"
)

// batch is the messages that share a request.
type batch struct {
	// first is the request of the first message, and format that of all the bodies.
	first  *prepared
	format batchFormat
	// header is what all the messages agree on.
	header http.Header
	bodies [][]byte
	// size is that of the joined body, and ids the value of idsHeader.
	size int
	ids  []byte
}

// withNeighbours turns a message's request into that of a batch, unless its body cannot join one.
// It returns how many of the call's neighbours are in it.
func (l *leaf) withNeighbours(mc *flow.Context, call flow.Call, request *prepared) int {
	// A caller's own list would pass for esb's.
	request.Header.Del(idsHeader)
	body, format, canJoin := batchMember(mc, request)
	id := escapeID(call.ID)
	if !canJoin || len(id) > maxBatchIDs || !takeForBatch(mc, body) {
		return 0
	}
	b := &batch{
		first: request, format: format, header: request.Header.Clone(),
		bodies: [][]byte{body}, size: len(format.open) + len(body) + len(format.close), ids: []byte(id),
	}
	for neighbour := range call.Neighbours {
		next, err := l.prepare(neighbour, flow.Call{ID: neighbour.ID, Blocking: call.Blocking})
		if err != nil || checksReply(neighbour) != checksReply(mc) || !b.add(mc, neighbour, next) {
			break
		}
	}
	b.finish()
	return len(b.bodies) - 1
}

// takeForBatch takes the memory for a body, which may have been converted, and for its copy in the request.
// If esb is only busy, the claim remembers that, and nothing is sent.
func takeForBatch(mc *flow.Context, body []byte) bool {
	return mc.Memory().Take(2*int64(len(body))) == nil
}

// add reports whether a neighbour has joined the batch, which is charged to mc.
func (b *batch) add(mc, neighbour *flow.Context, request *prepared) bool {
	if !sameAddress(b.first.Request, request.Request) || !b.first.credentials.equal(request.credentials) {
		return false
	}
	body, format, canJoin := batchMember(neighbour, request)
	size := b.size + len(format.separator) + len(body)
	id := "," + escapeID(neighbour.ID)
	if !canJoin || format != b.format || size > maxBatchBody || len(b.ids)+len(id) > maxBatchIDs {
		return false
	}
	if name := differingHeader(b.first.Header, request.Header); name != "" {
		if len(b.bodies) == 1 && !credential.IsHeader(name) {
			mc.Env.Logger.Warn("a message goes without its neighbour, since a header differs; if the backend does not need that, remove it in the endpoint",
				"header", name)
		}
		return false
	}
	// After a refusal, the neighbour's request may lack something that there was no memory to read.
	if neighbour.Memory().Refusal() != nil || !takeForBatch(mc, body) {
		return false
	}

	b.bodies = append(b.bodies, body)
	b.size = size
	b.ids = append(b.ids, id...)
	b.first.timeout = max(b.first.timeout, request.timeout)
	for name, values := range b.header {
		if !slices.Equal(values, request.Header[name]) {
			delete(b.header, name)
		}
	}
	return true
}

// finish makes the first message's request that of the whole batch.
func (b *batch) finish() {
	header := b.header
	message.RemoveDigests(header)
	header.Del("Content-Encoding")
	header.Set("Content-Type", b.format.contentType)
	header[idsHeader] = []string{string(b.ids)}
	if len(b.bodies) > 1 {
		// Even if the messages agree on it, it names no batch.
		delete(header, message.Spell(flow.IDHeader))
	}
	omitDefaultUserAgent(header)
	b.first.Header = header
	b.first.setBody(b.format.join(b.bodies, b.size))
}

func sameAddress(a, b *http.Request) bool {
	return a.Method == b.Method && a.Host == b.Host && a.URL.String() == b.URL.String()
}

// escapeID percent-encodes what would split an ID in a list, or break the header.
func escapeID(id string) string { return escapeUnsafe(id, ",%") }

// whileNeighbours returns the neighbours as step makes them, up to the first for which it says false.
// It returns nil for a call that has none.
func whileNeighbours(call flow.Call, step func(*flow.Context) (*flow.Context, bool)) iter.Seq[*flow.Context] {
	all := call.Neighbours
	if all == nil {
		return nil
	}
	return func(yield func(*flow.Context) bool) {
		for neighbour := range all {
			made, goesOn := step(neighbour)
			if !goesOn || !yield(made) {
				return
			}
		}
	}
}
