// Command route-by-reply is a message processor that reads why a backend has refused a message. It
// sends the message again later if waiting can help, and parks it at once if not.
package main

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/esb/esb/sdk"
)

const (
	retryWait = time.Second
	maxMoves  = 5
)

func main() { sdk.Serve(plugin) }

var plugin = sdk.Plugin{
	Description: sdk.Description{
		Name:    "route-by-reply",
		Kind:    sdk.KindProcessor,
		Version: "1.0.0",
		Summary: "Forwards each message, and defers or parks it according to the backend's refusal",
		Params: []sdk.Param{
			{Name: "target.endpoint", Type: sdk.EndpointName, Required: true, Help: "where messages go"},
			{Name: "rejected.store", Type: sdk.StoreName, Required: true, Help: "takes a message that the backend will never accept"},
			{Name: "locked.wait", Type: sdk.Duration, Default: "1h", Help: "the wait of a message whose period is locked"},
		},
	},
	NewProcessor: func(params sdk.Params) (sdk.Processor, error) {
		return processor{
			send:       sdk.Send(params["target.endpoint"]),
			park:       sdk.MoveTo(params["rejected.store"]),
			lockedWait: params.Duration("locked.wait"),
		}, nil
	},
}

type processor struct {
	send, park sdk.Decision
	lockedWait time.Duration
}

// Plan gives every message's first decision, so that Decide is asked about failures only.
func (p processor) Plan() sdk.Plan { return sdk.Plan{First: p.send} }

func (p processor) Decide(_ context.Context, d sdk.Delivery) (sdk.Decision, error) {
	switch {
	case d.FailedMoves >= maxMoves:
		return sdk.Deactivate("the store for rejected messages takes none"), nil
	case d.FailedMoves > 0:
		return p.park.After(retryWait), nil
	case d.Last.Status != http.StatusUnprocessableEntity:
		// The backend is in trouble, so the messages behind this one wait with it.
		return p.send.After(retryWait), nil
	case reason(d.Last.Reply) == "period locked":
		// This one waits in its store, and the others go on.
		return p.send.Defer(p.lockedWait), nil
	default:
		// No wait mends a "negative amount", or a reason that is not known.
		return p.park, nil
	}
}

// reason reads a body such as {"error": "period locked"}. It returns "" for any other.
func reason(body []byte) string {
	var refusal struct {
		Error string `json:"error"`
	}
	if err := json.Unmarshal(body, &refusal); err != nil {
		return ""
	}
	return refusal.Error
}
