package core

import (
	"errors"
	"slices"
	"sync"

	"github.com/esb/esb/core/internal/backup"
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
func (s *Server) serveBackups() {
	var err error
	s.backups, err = backup.Serve(s.dir, s.enterForBackup, s.logger)
	if err != nil {
		s.logger.Warn("`esb data check` and `esb data backup` cannot reach this server, and work only once it has stopped", "error", err)
	}
}

func (s *Server) enterForBackup() (backup.Source, func()) {
	s.amending.Lock()
	s.changing.Lock()
	held := &heldServer{server: s, releases: []func(){s.amending.Unlock, s.changing.Unlock}}
	g := s.enter()
	leave := func() {
		held.Release()
		g.users.Done()
	}
	return backup.Source{Job: backup.Job{Dir: s.dir.Path(), Host: g.host}, Server: held}, leave
}

// heldServer is a server that takes no deployment and no reload, while a backup takes its snapshots.
type heldServer struct {
	server   *Server
	releases []func()
}

// HoldDeliveries relies on this: an operator's order that begins now waits for the lock that is held.
func (h *heldServer) HoldDeliveries() error {
	s := h.server
	if s.desk.AnyBusy() {
		return errors.New("messages are being moved, replayed or removed; try again afterwards")
	}
	processors := s.running()
	releases := make([]func(), len(processors))
	var holding sync.WaitGroup
	for i, p := range processors {
		holding.Go(func() { releases[i] = p.loop.Hold() })
	}
	holding.Wait()
	h.releases = append(h.releases, releases...)
	return nil
}

func (h *heldServer) Release() {
	for _, release := range slices.Backward(h.releases) {
		release()
	}
	h.releases = nil
}
