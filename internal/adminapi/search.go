package adminapi

import "time"

// Filter picks the messages that meet all of its fields. In a query, each field is a parameter of the same name.
type Filter struct {
	// Text is in the body or the ID.
	Text string `json:"text,omitempty"`
	// Status is that of the last failure, and 0 is a failure that no backend answered.
	Status *int `json:"status,omitempty"`
	// Error is in the last failure's error.
	Error string `json:"error,omitempty"`
	// Cause is that of a [FailureGroup], and picks just the messages that it counts.
	Cause string `json:"cause,omitempty"`
	// Key is the business key.
	Key string `json:"key,omitempty"`
	// Since and Until bound the time at which a message was stored.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

// FailureGroup is the messages of a store whose last failures have one cause.
type FailureGroup struct {
	// Status is 0 if no backend answered.
	Status int `json:"status"`
	// Error leaves out what differs from one message to the next.
	Error string `json:"error"`
	Count int64  `json:"count"`
	// Cause names the group in a [Filter].
	Cause string `json:"cause"`
	// First and Last are the times of the earliest and the latest of the failures.
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
}

// The headers of a list of [FailureGroup].
const (
	// ScannedHeader counts the messages that were looked at.
	ScannedHeader = "ESB-Scanned"
	// PartialHeader is absent if those were all of the store's, and else says why they were not.
	PartialHeader = "ESB-Partial"
)
