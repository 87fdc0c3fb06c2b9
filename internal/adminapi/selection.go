package adminapi

import "time"

// MaxIDs is the most messages that one request may name.
const MaxIDs = 1000

// Selection is the body of a move, a replay or a removal. It has one of IDs, All, Where and Set.
type Selection struct {
	IDs []string `json:"ids,omitempty"`
	// All is the messages that the store holds when the request arrives, and Where those of them that match.
	All   bool    `json:"all,omitempty"`
	Where *Filter `json:"where,omitempty"`
	// Set is a dry run's, and takes no message that the dry run did not count.
	Set string `json:"set,omitempty"`
	// DryRun counts the messages, and takes none.
	DryRun bool `json:"dryRun,omitempty"`
	// To is a move's target. It may be STORE.failed or a processor's FailStore, which is then made.
	To string `json:"to,omitempty"`
	Correction
}

// Stream is the type to accept for a line of [Progress] every so often, in place of one at the end.
const Stream = "application/x-ndjson"

// Progress is how far a move, a replay or a removal has come.
type Progress struct {
	Done int64 `json:"done"`
	// Total is what there is to do, as far as the store tells. It is 0 if that is unknown.
	Total int64 `json:"total"`
	// Skipped counts the messages that cannot be replayed, and stay. Reasons has the first few.
	Skipped int64    `json:"skipped"`
	Reasons []string `json:"reasons,omitempty"`
	// Gone counts the messages of a set that had left the store before their turn.
	Gone int64 `json:"gone,omitempty"`
	// MayHaveArrived names messages whose attempt was under way when they were taken. A backend may have them.
	MayHaveArrived []string `json:"mayHaveArrived,omitempty"`
	// Scanned counts the messages that have been looked at. Partial says why the store may hold others.
	Scanned int64  `json:"scanned,omitempty"`
	Partial string `json:"partial,omitempty"`
	// Set names the Total messages that a dry run counted, until ExpiresAt. Sample has the IDs of the first few.
	// A stream that had no dry run has a Set too, by which its progress can be asked for once it is cut.
	Set       string    `json:"set,omitempty"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	Sample    []string  `json:"sample,omitempty"`
	// Finished is set in the last line of a stream, and Error too if the work ended early. A stream
	// that is cut has lost nothing, and the request may be made again.
	Finished bool   `json:"finished"`
	Error    string `json:"error,omitempty"`
}
