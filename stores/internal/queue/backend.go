package queue

import "github.com/esb/esb/sdk"

// Backend keeps the records of one queue.
type Backend interface {
	// Load returns an entry for each number in turn, until they hold [sdk.MaxBatchBytes]. Here the runs
	// may come in any order.
	Load(Section, Runs) ([]Entry, error)
	// Match returns the numbers whose records may have an ID.
	Match(section Section, seqs Runs, id string) ([]uint64, error)
	// ReadIndex calls read, which calls no other method of the backend. If read returns [ErrBrokenIndex],
	// the backend may take itself for damaged.
	ReadIndex(read func(Index) error) error
	// Commit makes all of a change and publishes that, or fails and makes none of it.
	Commit(*Change) error
}

// Section is one of the two sets of a queue's records. Each has its own sequence numbers.
type Section uint8

// The sections.
const (
	Queued Section = iota
	Deferred
)

// Ticket is what it takes to remove a record.
type Ticket struct {
	Section Section
	Seq     uint64
	Size    int64
	// AttemptsSize is the part of Size that is for [SavedAttempts]. It is 0 only if the record has none.
	AttemptsSize int64
	// Key is the backend's own.
	Key []byte
}

// Entry is a loaded record.
type Entry struct {
	Ticket
	Record     *sdk.Record
	Unreadable error
	// Missing is set beside Unreadable if the record left its section a moment ago.
	Missing bool

	// lane is that of its lease.
	lane string
}

// Change is any change to a queue but an append to it.
type Change struct {
	Removed []Ticket
	// Added are new deferred records. They have to fit within Limits.
	Added  []Entry
	Limits Limits
	Saved  []SavedAttempts
	IndexEdits
}

// SavedAttempts replace those of a record. A backend may keep them beside it, and leave the record as it is.
type SavedAttempts struct {
	// Ticket is the record's until now.
	Ticket
	Attempts string
}

// attemptsOverhead is what attempts add to a record's size beyond their length.
var attemptsOverhead = int64(new(sdk.Record).WithAttempts("x").Size() - len("x"))

// After returns the record's new ticket.
func (s SavedAttempts) After() Ticket {
	t := s.Ticket
	t.AttemptsSize = int64(len(s.Attempts)) + attemptsOverhead
	t.Size += t.AttemptsSize - s.AttemptsSize
	return t
}
