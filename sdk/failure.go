package sdk

// FailureCode is the kind of a failure. Test it rather than the failure's text, which is for people
// and may change. Later releases may add codes: treat one that you do not know as [FailedAttempt].
type FailureCode string

// The codes are stored with parked messages, so their values never change.
const (
	// FailedAttempt is a send, an inject or a move that failed for a reason with no code of its own.
	FailedAttempt FailureCode = "failed"
	// RolledBack is an attempt whose flow set SET_ROLLBACK_ONLY to get the message again.
	RolledBack FailureCode = "rolled-back"
	// Expired is a message that was older than its store's message.ttl, or than its own time to live.
	Expired FailureCode = "expired"
	// UnreadableRecord is stored bytes that could not be decoded. They are parked as the body.
	UnreadableRecord FailureCode = "unreadable"
	// CutOffReply is a backend's reply of which only the start arrived.
	CutOffReply FailureCode = "cut-off-reply"
	// ChangedRepeat is a request with the idempotency key of an earlier one, and another body.
	ChangedRepeat FailureCode = "changed-repeat"
	// MovedByOperator is a message that had not failed when an operator set it aside.
	MovedByOperator FailureCode = "moved"
)
