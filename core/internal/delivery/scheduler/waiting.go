package scheduler

import "time"

// Cause is the kind of thing that a processor waits for. The API and the metrics show it as it is.
type Cause string

// The causes.
const (
	// ForRetry is the wait after a failed attempt, or before a first one that the processor has put off.
	ForRetry Cause = "retry"
	// ForEndpoint is an open breaker: the endpoint is down, and one probe goes at a time.
	ForEndpoint Cause = "endpoint"
	// ForKeys says that no more messages can wait in memory behind ordering keys that fail.
	ForKeys Cause = "keys"
	// ForPace is the interval, the cron or the rate limit.
	ForPace Cause = "pace"
	// ForStore is a store that is away, or has no room to defer a message.
	ForStore Cause = "store"
	// ForResources is a lack of esb's own memory, files or Wasm instances.
	ForResources Cause = "resources"
	// ForOperator is a move, replay, removal or backup that is at work on the store.
	ForOperator Cause = "operator"
)

// Causes lists them all.
var Causes = []Cause{ForRetry, ForEndpoint, ForKeys, ForPace, ForStore, ForResources, ForOperator}

// Waiting is what a processor waits for.
type Waiting struct {
	For Cause
	// Detail says it for people. It may quote a message's ID and a backend's error.
	Detail string
	// Until is zero if the end is not known.
	Until time.Time
}
