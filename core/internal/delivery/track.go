package delivery

import (
	"time"

	"github.com/esb/esb/core/internal/track"
	"github.com/esb/esb/sdk"
)

// track records an event of this processor's, about a message in its own store.
func (c *connection) track(r *sdk.Record, e track.Event) {
	e.Store = c.config.Store
	e.Processor = c.config.Name
	c.config.Track.Record(r, e)
}

// trackFailures records a failed request for each of the messages that were in it.
func (c *connection) trackFailures(attempts []Attempt, outcome sdk.Outcome) {
	text := outcome.Error
	if outcome.Action == sdk.ActionMove {
		text = "moving it failed: " + text
	}
	for _, a := range attempts {
		c.track(a.Record, track.Event{Kind: track.Failed, Attempt: a.Number, Status: outcome.Status, Error: text})
	}
}

// trackMove records that a message is in another store, by a write that began at a time.
func (c *connection) trackMove(r *sdk.Record, kind track.Kind, to string, began time.Time) {
	e := track.Event{At: began, Kind: kind, Store: to, Left: c.config.Store, Processor: c.config.Name}
	if kind == track.Parked && r.Failure != nil {
		e.Status = r.Failure.Status
		e.Error = r.Failure.Error
	}
	c.config.Track.Record(r, e)
}
