package adminapi

import (
	"time"

	"github.com/esb/esb/sdk"
)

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
	// Stored is those of them that flows wrote, and so none that was parked, moved or replayed.
	Stored int64 `json:"stored"`
	// Parking says that messages which fail are parked here.
	Parking bool `json:"parking"`
	// Unconfigured says that the configuration no longer has the store. It is listed until it is empty.
	Unconfigured bool              `json:"unconfigured,omitempty"`
	Capabilities []sdk.Capability  `json:"capabilities"`
	Parameters   map[string]string `json:"parameters"`
	Health       Health            `json:"health"`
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
	// Sending is the oldest attempt that has not ended, if there is one.
	Sending *Sending `json:"sending,omitempty"`
	// OnFailure says in a sentence what becomes of a message that keeps failing.
	OnFailure string `json:"onFailure"`
	Health    Health `json:"health"`
}

// Waiting is what a processor waits for.
type Waiting struct {
	// Cause is retry, endpoint, keys, pace, store, resources or operator. Detail is for people.
	Cause  string `json:"cause"`
	Detail string `json:"detail"`
	// Until is absent if the end is not known.
	Until time.Time `json:"until,omitzero"`
}

// Health is the server's judgement of a store or a processor, which every page and command shows as it is.
type Health struct {
	// Level is ok, idle, held, warn, bad or unknown. All but ok and idle need attention.
	Level string `json:"level"`
	// Condition names the case for scripts, such as retrying or store-away. Label is a word or two for a badge.
	Condition string `json:"condition"`
	Label     string `json:"label"`
	// Detail says why, and Advice what to do next. Both are whole sentences, or absent.
	Detail string `json:"detail,omitempty"`
	Advice string `json:"advice,omitempty"`
}

// Sending is an attempt that has not ended.
type Sending struct {
	ID    string    `json:"id"`
	Since time.Time `json:"since"`
}

// History is the last hour, in a sample every IntervalSeconds, oldest first. Each series is as long
// as Times.
type History struct {
	IntervalSeconds int                        `json:"intervalSeconds"`
	Times           []time.Time                `json:"times"`
	Stores          map[string]StoreSeries     `json:"stores"`
	Processors      map[string]ProcessorSeries `json:"processors"`
}

// StoreSeries is a store's past. Accepted is a rate, a second. A depth or a rate that is unknown is -1.
type StoreSeries struct {
	Depth []int64 `json:"depth"`
	// DepthAtLeast marks the depths that are only floors. It is absent if none is.
	DepthAtLeast []bool    `json:"depthAtLeast,omitempty"`
	Accepted     []float64 `json:"accepted"`
	// Stored is the rate of [Store].Stored. Added up over the stores, it counts no message twice.
	Stored []float64 `json:"stored"`
}

// ProcessorSeries is a processor's past rates, a second. One that is unknown is -1.
type ProcessorSeries struct {
	Delivered []float64 `json:"delivered"`
	Retried   []float64 `json:"retried"`
	Parked    []float64 `json:"parked"`
	Dropped   []float64 `json:"dropped"`
}

// Plugin is a plugin that the server can use.
type Plugin struct {
	sdk.Description
	// Origin is where it was found.
	Origin string `json:"origin"`
	Wasm   bool   `json:"wasm"`
	// InUse says that the configuration names it.
	InUse bool `json:"inUse"`
	// Restarts counts the processes that died, or the Wasm instances that a call broke.
	Restarts int64 `json:"restarts"`
	// Usage is absent for a plugin that is not in use and has had no call.
	Usage *Usage `json:"usage,omitempty"`
}

// Usage is a plugin's calls for messages since the server started, or the plugin was replaced: a
// mediator's mediations, a processor's decisions and a store's writes.
type Usage struct {
	Calls  int64 `json:"calls"`
	Errors int64 `json:"errors"`
	// Seconds is the time that all of them took.
	Seconds float64 `json:"seconds"`
}

// Session is a token that stands for the admin token until it expires or is ended.
type Session struct {
	Token     string    `json:"token"`
	ExpiresAt time.Time `json:"expiresAt"`
}
