package track

import (
	"time"

	"github.com/esb/esb/sdk"
)

// Kind is what happened to a message.
type Kind string

// The kinds.
const (
	Stored    Kind = "stored"
	Repeat    Kind = "repeat"
	Failed    Kind = "failed"
	Delivered Kind = "delivered"
	Parked    Kind = "parked"
	Moved     Kind = "moved"
	Replayed  Kind = "replayed"
	Corrected Kind = "corrected"
	Dropped   Kind = "dropped"
)

// Event is something that happened to a message.
type Event struct {
	// At is now if it is zero. For an event that puts a message in a store, give the time before the
	// write: a processor may have delivered the message by the time that the write is confirmed.
	At   time.Time
	Kind Kind
	// Store is where the event leaves the message, or for one that is delivered or dropped, the store that it left.
	Store string
	// Left is the store that a message was parked, moved or replayed from, if that is known.
	Left      string
	Processor string
	Attempt   int
	Status    int
	Error     string
	// Origin is the ID of the message that this one was made of, by which it can be found too.
	Origin string
}

// Recorder takes events.
type Recorder interface {
	// Record never waits and never fails. It reads the ID and the business key from the record, masks
	// the record's credentials in the error, and keeps nothing else of it.
	Record(r *sdk.Record, e Event)
}

// Discard is the [Recorder] of a server that tracks nothing.
type Discard struct{}

// Record does nothing.
func (Discard) Record(*sdk.Record, Event) {}
