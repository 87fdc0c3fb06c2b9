package adminapi

// Correction changes the one message of a replay.
type Correction struct {
	// Body or BodyBase64 replaces its body.
	Body       *string `json:"body,omitempty"`
	BodyBase64 []byte  `json:"bodyBase64,omitempty"`
	// Headers replace those of the same names. An empty value removes one.
	Headers map[string]string `json:"headers,omitempty"`
	// Force sends a body that does not parse as its type, which is otherwise refused with 422.
	Force bool `json:"force,omitempty"`
}
