package adminapi

import (
	"time"

	"github.com/esb/esb/sdk"
)

// MaxIDs is the most messages that one request may name.
const MaxIDs = 1000

// Selection is the body of a move, a replay or a removal. It has either IDs or All.
type Selection struct {
	IDs []string `json:"ids,omitempty"`
	// All is the messages that the store holds when the request arrives.
	All bool `json:"all,omitempty"`
	// To is a move's target. It may be STORE.failed or a processor's FailStore, which is then made.
	To string `json:"to,omitempty"`
	// Body or BodyBase64 corrects the one message of a replay.
	Body       *string `json:"body,omitempty"`
	BodyBase64 []byte  `json:"bodyBase64,omitempty"`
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
	// Finished is set in the last line of a stream, and Error too if the work ended early. A stream
	// that is cut has lost nothing, and the request may be made again.
	Finished bool   `json:"finished"`
	Error    string `json:"error,omitempty"`
}

// Artifact is a part of the running configuration.
type Artifact struct {
	// Kind is its element's name, such as messageStore.
	Kind string `json:"kind"`
	Name string `json:"name"`
	// File is where it was read from, or the name that it was deployed under.
	File     string `json:"file"`
	Deployed bool   `json:"deployed"`
}

// Reload is the answer to a reload that took effect.
type Reload struct {
	// Summary counts the artifacts that now run.
	Summary  string    `json:"summary"`
	Findings []Finding `json:"findings"`
}

// Deployment is the answer to a deployment or an undeployment.
type Deployment struct {
	Artifacts []Artifact `json:"artifacts"`
	// Findings are the warnings about those artifacts.
	Findings []Finding `json:"findings"`
}

// Finding is a problem in a configuration, as `esb validate --json` prints it.
type Finding struct {
	File     string   `json:"file"`
	Line     int      `json:"line"`
	Column   int      `json:"column"`
	Severity string   `json:"severity"`
	Code     sdk.Code `json:"code"`
	Message  string   `json:"message"`
}

// Flows is the ways that messages can go. Sequences are looked through.
type Flows struct {
	Nodes []Node `json:"nodes"`
	Edges []Edge `json:"edges"`
}

// Node is a station. Its kind is proxy, api, inbound, task, main, store, processor or endpoint. An
// endpoint that has no name goes by its address.
type Node struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// Edge leads from one node to another.
type Edge struct {
	From Node `json:"from"`
	To   Node `json:"to"`
	// Failure marks the way of messages that are parked.
	Failure bool `json:"failure"`
}

// History is the last hour, in a sample every IntervalSeconds, oldest first. Each series is as long
// as Times.
type History struct {
	IntervalSeconds int                        `json:"intervalSeconds"`
	Times           []time.Time                `json:"times"`
	Stores          map[string]StoreSeries     `json:"stores"`
	Processors      map[string]ProcessorSeries `json:"processors"`
}

// StoreSeries is a store's past. A depth that is unknown is -1. Accepted is a rate, a second.
type StoreSeries struct {
	Depth    []int64   `json:"depth"`
	Accepted []float64 `json:"accepted"`
}

// ProcessorSeries is a processor's past rates, a second.
type ProcessorSeries struct {
	Delivered []float64 `json:"delivered"`
	Retried   []float64 `json:"retried"`
	Parked    []float64 `json:"parked"`
}

// Plugin is a plugin that the server can use.
type Plugin struct {
	sdk.Description
	// Origin is where it was found.
	Origin string `json:"origin"`
	Wasm   bool   `json:"wasm"`
	// InUse says that the configuration names it.
	InUse    bool  `json:"inUse"`
	Restarts int64 `json:"restarts"`
}

// Session is a token that stands for the admin token until it expires or the server restarts.
type Session struct {
	Token     string    `json:"token"`
	ExpiresAt time.Time `json:"expiresAt"`
}
