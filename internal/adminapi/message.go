package adminapi

import "time"

// Page is a part of a store's messages: the deferred, and then the others, oldest first.
type Page struct {
	Messages []Message `json:"messages"`
	// Next is the `after` of the following page. It is empty on the last.
	Next string `json:"next"`
	// Scanned counts the messages that were looked at for this page. With a filter, a page may be
	// short or empty while Next is set.
	Scanned int64 `json:"scanned"`
	// Partial, on the last page, says why the store may hold messages that it did not show.
	Partial string `json:"partial,omitempty"`
}

// Message is a stored message without its body.
type Message struct {
	ID         string     `json:"id"`
	StoredAt   time.Time  `json:"storedAt,omitzero"`
	Method     string     `json:"method"`
	To         string     `json:"to"`
	Headers    []Header   `json:"headers"`
	Properties []Property `json:"properties"`
	BodySize   int        `json:"bodySize"`
	// Key is the business key, from the store's track.key.
	Key string `json:"key,omitempty"`
	// Preview is the start of the body on one line. It is absent if the body is no text.
	Preview string `json:"preview,omitempty"`
	// CorrectedAt is when an operator last corrected the message. Its original is kept until it is delivered.
	CorrectedAt time.Time `json:"correctedAt,omitzero"`
	// LastReply is the start of the reply to the latest of the attempts, for a message that is not parked.
	LastReply string `json:"lastReply,omitempty"`
	// Attempts are those that failed: the first, and the latest twenty.
	Attempts []Attempt `json:"attempts"`
	// NextAttempt is when the wait that its processor chose ends, or ended.
	NextAttempt time.Time `json:"nextAttempt,omitzero"`
	// Failure is null unless the message is parked.
	Failure *Failure `json:"failure"`
}

// Attempt is a failed attempt to deliver a message.
type Attempt struct {
	At time.Time `json:"at"`
	// Status is 0 if no backend answered.
	Status int    `json:"status"`
	Error  string `json:"error"`
}

// Header is a transport header. A name may repeat.
type Header struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Property is a Synapse property in its text form.
type Property struct {
	Scope string `json:"scope"`
	Name  string `json:"name"`
	Type  string `json:"type"`
	Value string `json:"value"`
}

// Failure says why a message was parked.
type Failure struct {
	// Code is an sdk.FailureCode. Only a message's failure has one.
	Code      string    `json:"code,omitempty"`
	Store     string    `json:"store"`
	Processor string    `json:"processor"`
	At        time.Time `json:"at,omitzero"`
	Attempts  int       `json:"attempts"`
	// Status is 0 if no backend answered.
	Status int    `json:"status"`
	Error  string `json:"error"`
	// Reply is the start of the last reply's body.
	Reply string `json:"reply"`
}
