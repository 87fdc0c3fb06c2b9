package core

import (
	"context"
	"errors"
	"slices"

	"github.com/esb/esb/core/internal/backup"
	"github.com/esb/esb/core/internal/delivery"
)

type (
	// DataJob checks, salvages, backs up or restores a data directory.
	DataJob = backup.Job
	// DataReport is what a [DataJob] found.
	DataReport = backup.Report
	// DataPathError is a [DataJob]'s refusal of a path that it was given.
	DataPathError = backup.PathError
)

// DataWayOut says what to do about a damaged data directory.
const DataWayOut = backup.WayOut

// serveBackups only logs a failure, since messages are delivered without it.
func (r *Runner) serveBackups() {
	var err error
	r.backups, err = backup.Serve(r.dir, r.enterForBackup, r.logger)
	if err != nil {
		r.logger.Warn("`esb data check` and `esb data backup` cannot reach this server, and work only once it has stopped", "error", err)
	}
}

func (r *Runner) enterForBackup() (backup.Source, func()) {
	r.changing.Lock()
	held := &heldServer{runner: r, releases: []func(){r.changing.Unlock}}
	g := r.enter()
	leave := func() {
		held.Release()
		g.users.Done()
	}
	return backup.Source{Job: backup.Job{Dir: r.dir.Path(), Plugins: g.plugins}, Server: held}, leave
}

// heldServer is a server that takes no deployment and no reload, while a backup takes its snapshots.
type heldServer struct {
	runner   *Runner
	releases []func()
}

// HoldDeliveries relies on this: an operator's order that begins now waits for the lock that is held.
func (h *heldServer) HoldDeliveries(ctx context.Context) error {
	r := h.runner
	if r.operator.AnyBusy() {
		return errors.New("messages are being moved, replayed or removed; try again afterwards")
	}
	var loops []delivery.Holder
	for _, p := range r.runningProcessors() {
		loops = append(loops, p.loop)
	}
	release, err := delivery.HoldAll(ctx, loops)
	if err == nil {
		h.releases = append(h.releases, release)
	}
	return err
}

func (h *heldServer) Release() {
	for _, release := range slices.Backward(h.releases) {
		release()
	}
	h.releases = nil
}
