package admin

import (
	"net/http"

	"github.com/esb/esb/internal/adminapi"
)

// Correction changes the one message of a replay.
type Correction struct {
	Body []byte
}

// readCorrection returns nil if the request corrects nothing.
func readCorrection(c adminapi.Correction, o Order) (*Correction, error) {
	if c.Body == nil && c.BodyBase64 == nil {
		return nil, nil
	}
	if o.Verb != Replay || len(o.IDs) != 1 || c.Body != nil && c.BodyBase64 != nil {
		return nil, refuse(http.StatusBadRequest, `one of "body" and "bodyBase64" corrects the one message of a replay`)
	}
	if c.Body != nil {
		return &Correction{Body: []byte(*c.Body)}, nil
	}
	return &Correction{Body: c.BodyBase64}, nil
}
