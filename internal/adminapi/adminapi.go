// Package adminapi holds the JSON shapes of the admin API, for its server and its commands to share.
// Scripts read them, so a field keeps its name and meaning for good.
package adminapi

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
