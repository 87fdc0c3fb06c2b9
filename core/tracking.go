package core

import (
	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/core/internal/track"
)

// MinTrackSize is the least [Settings.TrackSize].
const MinTrackSize = track.MinSize

// openTracking touches no file, since a start that is refused changes none.
func (r *Runner) openTracking() {
	r.track = track.Discard{}
	if r.settings.TrackFor == 0 {
		return
	}
	r.tracker = track.New(track.Options{
		Dir:    r.dir.File(datadir.TrackingFolder),
		For:    r.settings.TrackFor,
		Size:   r.settings.TrackSize,
		Room:   track.RoomBeside(r.dir.Path(), r.dir.File(datadir.StoresFolder)),
		Logger: r.logger,
	})
	r.stores.Track = r.tracker
	r.track = r.stores.TrackMoves()
}

func (r *Runner) startTracking() {
	if r.tracker != nil {
		r.tracker.Start()
		return
	}
	if err := track.Erase(r.dir.File(datadir.TrackingFolder)); err != nil {
		r.logger.Warn("tracking is off, and its earlier files could not be deleted", "error", err)
	}
}
