package backup

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/sdk"
)

// Source is a data directory to read.
type Source struct {
	Job
	// Server is nil if none is running.
	Server Held
}

// Held is a running server whose configuration does not change until Release is called.
type Held interface {
	// HoldDeliveries also keeps every message in its store until then. Intake goes on.
	HoldDeliveries(context.Context) error
	// Release may be called more than once.
	Release()
}

// purpose is what a directory is read for.
type purpose int

const (
	checking purpose = iota
	backingUp
	salvaging
)

// sink takes one part of a data directory, with all of its content.
type sink func(kind entryKind, name string, content io.Reader) error

// reading is one walk over a data directory.
type reading struct {
	Source
	purpose purpose
	// add is nil for a check.
	add    sink
	report Report
	// files are the small files that are to be copied, by their paths in the directory.
	files map[string][]byte
}

// read goes through a directory in an order that keeps a running server's copy consistent.
//
// The exports take their snapshots first. The list of stores is read after that, since a store is
// listed before it gets a message, and so are the processors' states, which lose nothing by being a
// moment later. No deployment or reload can come between, so each message has the configuration that
// it had at its snapshot. Only then does the long work begin, with the server free again.
func (s Source) read(ctx context.Context, why purpose, add sink) (_ Report, err error) {
	// A plugin knows the folder that it has open by its absolute path.
	if s.Dir, err = filepath.Abs(s.Dir); err != nil {
		return Report{}, err
	}
	r := &reading{Source: s, purpose: why, add: add, files: map[string][]byte{}}
	err = datadir.Check(s.Dir)
	if errors.Is(err, datadir.ErrNone) {
		return Report{}, badPath("%w; name one with --data", err)
	}
	if err := r.addDamage(err); err != nil {
		return Report{}, err
	}
	classes, err := r.listClasses()
	if err != nil {
		return Report{}, err
	}
	exports, err := r.beginExports(ctx, classes)
	if err != nil {
		return Report{}, err
	}
	defer exports.stop()
	r.report.At = time.Now().UTC()
	r.report.Running = s.Server != nil
	if err := r.readSmallFiles(); err != nil {
		return Report{}, err
	}
	if s.Server != nil {
		s.Server.Release()
	}

	if err := r.addSmallFiles(); err != nil {
		return Report{}, err
	}
	if err := r.copyAttempts(ctx); err != nil {
		return Report{}, err
	}
	if err := r.copyOriginals(ctx); err != nil {
		return Report{}, err
	}
	for _, x := range exports.all {
		if err := r.finishExport(x); err != nil {
			return Report{}, err
		}
	}
	for _, c := range classes {
		r.reportLostFolder(c)
		if err := r.copyPlainly(ctx, c); err != nil {
			return Report{}, err
		}
	}
	if err := r.noteStrangers(); err != nil {
		return Report{}, err
	}
	return r.report.withLists(), ctx.Err()
}

func (r *reading) addDamage(err error) error { return r.report.addDamage(r.Dir, err) }

func (r *reading) isDamaged(file string) bool {
	return slices.ContainsFunc(r.report.Damage, func(d sdk.Damage) bool { return d.File == file })
}

func (r *reading) addSmallFiles() error {
	if r.add == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(r.files)) {
		if err := r.add(File, name, bytes.NewReader(r.files[name])); err != nil {
			return err
		}
	}
	return nil
}

// noteStrangers names what is in the directory and no part of esb's data, such as a plugins directory.
func (r *reading) noteStrangers() error {
	entries, err := os.ReadDir(r.Dir)
	for _, e := range entries {
		if !datadir.Owns(e.Name()) {
			r.report.note("%s is no part of esb's data, and is left out", e.Name())
		}
	}
	return err
}
