// Package adminapi holds the JSON shapes of the admin API, for its server and its commands to share.
// Scripts read them, so a field keeps its name and meaning for good.
package adminapi

import (
	"time"

	"github.com/esb/esb/sdk"
)

// Prefix starts the path of every route that needs the token.
const Prefix = "/api/v1"

// The number of messages on a page, if the request names none, and at most.
const (
	DefaultLimit = 50
	MaxLimit     = 1000
)

// Error is the body of every answer that is not a success.
type Error struct {
	Message string `json:"error"`
	// Findings say why a deployment was refused.
	Findings []Finding `json:"findings,omitempty"`
}

// Store is a message store.
type Store struct {
	Name  string `json:"name"`
	Class string `json:"class"`
	// Depth is null if the store cannot count, or if it failed to, which Error explains.
	Depth *int64 `json:"depth"`
	// DepthAtLeast says that Depth is only a floor.
	DepthAtLeast bool `json:"depthAtLeast,omitempty"`
	// Deferred is how many of the messages wait until they are due.
	Deferred int64  `json:"deferred,omitempty"`
	Error    string `json:"error,omitempty"`
	// Refusal is why the latest write failed, of a store that answers. Warning is the store's own.
	Refusal string `json:"refusal,omitempty"`
	Warning string `json:"warning,omitempty"`
	// Accepted counts the messages written since the server started.
	Accepted int64 `json:"accepted"`
	// Parking says that messages which fail are parked here.
	Parking bool `json:"parking"`
	// Unconfigured says that the configuration no longer has the store. It is listed until it is empty.
	Unconfigured bool              `json:"unconfigured,omitempty"`
	Capabilities []sdk.Capability  `json:"capabilities"`
	Parameters   map[string]string `json:"parameters"`
}

// Page is a part of a store's messages: the deferred, and then the others, oldest first.
type Page struct {
	Messages []Message `json:"messages"`
	// Next is the `after` of the following page. It is empty on the last.
	Next string `json:"next"`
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

// Processor is a message processor. Its counts start at 0 when the server starts.
type Processor struct {
	Name  string `json:"name"`
	Class string `json:"class"`
	Store string `json:"store"`
	// State is active, paused or deactivated.
	State     string    `json:"state"`
	Reason    string    `json:"reason"`
	Since     time.Time `json:"since,omitzero"`
	InFlight  int64     `json:"inFlight"`
	Delivered int64     `json:"delivered"`
	Retried   int64     `json:"retried"`
	Parked    int64     `json:"parked"`
	Dropped   int64     `json:"dropped"`
	LastError string    `json:"lastError"`
	// Inbound marks an inbound endpoint, which has no Store.
	Inbound bool `json:"inbound"`
	// BlockedBy is the ID of the message for which the processor deactivated itself, and Failure
	// its story.
	BlockedBy string   `json:"blockedBy,omitempty"`
	Failure   *Failure `json:"failure,omitempty"`
	// FailStore is where the processor parks messages. It may not have been made yet.
	FailStore string `json:"failStore"`
	// ReactivatesAt is when the processor will try again by itself.
	ReactivatesAt time.Time `json:"reactivatesAt,omitzero"`
	// Retrying counts the messages that wait for another attempt, and Deferred those of them that wait
	// in the store. Deferred is null if the store did not say. Retrying and NextAttempt then leave those out.
	Retrying int64  `json:"retrying"`
	Deferred *int64 `json:"deferred"`
	// NextAttempt is when the first of them is, or was, due.
	NextAttempt time.Time `json:"nextAttempt,omitzero"`
	// Waiting is absent if nothing keeps the processor from its next attempt.
	Waiting *Waiting `json:"waiting,omitempty"`
}

// Waiting is what a processor waits for.
type Waiting struct {
	// Cause is retry, endpoint, keys, pace, store, resources or operator. Detail is for people.
	Cause  string `json:"cause"`
	Detail string `json:"detail"`
	// Until is absent if the end is not known.
	Until time.Time `json:"until,omitzero"`
}
