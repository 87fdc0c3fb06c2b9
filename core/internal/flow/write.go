package flow

import (
	"sync"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/sdk"
)

// Write is what a store mediator asks of a store: a record, and what tells whether that repeats an
// earlier request.
type Write struct {
	Record *sdk.Record
	// Memory is the claim to charge for looking into the record. It may be nil.
	Memory *budget.Claim
	// Request is nil if esb had accepted the message before this flow began. Such a write is never a repeat.
	Request *Request
	// Part names the branch or the element of a foreach that writes, and is the same each time that
	// one request is sent. A fault handler has a name of its own. It is empty outside any of these.
	Part string
	// Whole is the message at the outermost split or loop, or nil outside any. All the parts share
	// it, so copy it before looking into its body.
	Whole *message.Message
	// Fetched says that the flow has taken a backend's reply, so that the request's body alone no
	// longer decides what is written.
	Fetched bool
	// Origin is the ID of the message that the flow began with.
	Origin string
	// Leaves is the store that a processor took the message from, if this write is of that very message.
	Leaves string
	// IDIn returns the ID that the record had in an earlier request, which this one repeats. It may be nil.
	IDIn func(first string) string
	// Memo lets the stores remember things between the writes of one flow. It is set if Whole is.
	Memo *sync.Map
}

// Request is what brought a new message: a caller's request, a broker's message, or a task's run.
// All the writes of one flow share it.
type Request struct {
	// ID is the one that the flow's message began with.
	ID   string
	Body []byte
	// Memo lets the stores remember things between the writes of this request.
	Memo sync.Map
}
