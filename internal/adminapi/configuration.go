package adminapi

import "github.com/esb/esb/sdk"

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
