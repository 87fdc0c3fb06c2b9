package admin

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/esb/esb/core/internal/track"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/sdk"
)

// trackTimeout bounds a look-up on a disk that hangs.
const trackTimeout = 10 * time.Second

func (a *api) track(r *http.Request) (any, error) {
	text := strings.TrimSpace(r.URL.Query().Get("q"))
	if text == "" {
		return nil, refuse(http.StatusBadRequest, "give a message's ID or its business key as q")
	}
	if a.Tracker == nil {
		return nil, refuse(http.StatusNotImplemented, "tracking is off, since this server runs with --track-for 0")
	}
	ctx, cancel := context.WithTimeout(r.Context(), trackTimeout)
	defer cancel()
	found, err := a.Tracker.Find(ctx, text)
	switch {
	case errors.Is(err, track.ErrClosed):
		return nil, refuse(http.StatusServiceUnavailable, "%v", err)
	case err != nil:
		return nil, refuse(http.StatusServiceUnavailable, "tracking's files could not be read within %v", trackTimeout)
	}
	a.noteBlindSpots(&found)
	return found.Tracking, nil
}

// noteBlindSpots says where a message may have come or gone without an event on this node.
func (a *api) noteBlindSpots(found *track.Found) {
	var onBroker, inMemory []string
	for _, s := range a.Stores() {
		switch can := s.Description.Capabilities; {
		case !slices.Contains(can, sdk.Durable):
			inMemory = append(inMemory, s.Name)
		case !slices.Contains(can, sdk.KeepsData):
			onBroker = append(onBroker, s.Name)
		}
	}
	if slices.ContainsFunc(a.Processors(), func(p Processor) bool { return p.Inbound }) {
		onBroker = append(onBroker, "") // An inbound endpoint's events have no store.
	}

	shared := len(found.Messages) == 0 && len(onBroker) > 0
	var lostIn string
	for _, m := range found.Messages {
		shared = shared || slices.ContainsFunc(m.Events, func(e adminapi.Event) bool { return slices.Contains(onBroker, e.Store) })
		if slices.Contains(inMemory, m.Store) && m.Events[len(m.Events)-1].At.Before(found.StartedAt) {
			lostIn = m.Store
		}
	}
	if shared {
		found.Note("This node knows only its own events, and others may use the same broker.")
	}
	if lostIn != "" {
		found.Note("The store %q keeps messages in memory, and lost those that it held when esb last stopped.", lostIn)
	}
}

func trackingMetrics(t *track.Tracker) []prometheus.Collector {
	return []prometheus.Collector{
		prometheus.NewCounterFunc(
			prometheus.CounterOpts{Name: "esb_track_events_lost_total", Help: "Events that tracking did not keep, since it fell behind or could not write."},
			func() float64 { return float64(t.Lost()) }),
		prometheus.NewGaugeFunc(
			prometheus.GaugeOpts{Name: "esb_track_bytes", Help: "What tracking's files take on disk."},
			func() float64 { return float64(t.Bytes()) }),
	}
}
