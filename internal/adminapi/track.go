package adminapi

import "time"

// Tracking is what has happened to the messages with an ID or a business key.
type Tracking struct {
	// Messages has the latest first.
	Messages []Tracked `json:"messages"`
	// Since is how far back this node's events go. It is absent if there are none.
	Since time.Time `json:"since,omitzero"`
	// Partial says why events or messages since then may be missing.
	Partial string `json:"partial,omitempty"`
}

// Tracked is one message's story.
type Tracked struct {
	ID  string `json:"id"`
	Key string `json:"key"`
	// State is waiting, retrying, parked, delivered or dropped.
	State string `json:"state"`
	// Store is where the events leave the message. It is absent once that is delivered or dropped.
	Store string `json:"store,omitempty"`
	// Events has the oldest first.
	Events []Event `json:"events"`
}

// Event is something that happened to a message.
type Event struct {
	At time.Time `json:"at"`
	// Kind is stored, repeat, failed, delivered, parked, moved, replayed, corrected or dropped.
	Kind string `json:"kind"`
	// Store is where the event leaves the message, or for one that is delivered or dropped, the store that it left.
	Store     string `json:"store"`
	Processor string `json:"processor"`
	// Attempt counts from 1. It and Status are 0 where they do not apply.
	Attempt int    `json:"attempt"`
	Status  int    `json:"status"`
	Error   string `json:"error"`
}
