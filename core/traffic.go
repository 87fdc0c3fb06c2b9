package core

import (
	"cmp"
	"log/slog"
	"slices"

	"github.com/esb/esb/core/internal/traffic"
)

func newRequestRecorder(settings Settings) *traffic.Recorder {
	if !settings.AccessLog {
		return traffic.NewRecorder(nil)
	}
	return traffic.NewRecorder(cmp.Or(settings.Logger, slog.Default()).Handler())
}

// listCounts has only the current configuration's services and endpoints, so one that is gone has no series.
func (r *Runner) listCounts() []*traffic.Counts {
	return append(slices.Clip(r.look().counts), r.requests.Untaken())
}
