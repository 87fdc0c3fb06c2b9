// Package backup checks, salvages, backs up and restores a data directory.
//
// The first three are one walk over the directory (read.go), which changes no file, and hands what is
// readable to nothing, to a new directory, or to an archive. A running server holds its stores' files,
// so there the server does the walk (serve.go) and the command asks for it (remote.go).
package backup

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/internal/atomicfile"
	"github.com/esb/esb/internal/userfile"
	"github.com/esb/esb/plugins/host"
)

// Job is the work of one command on one data directory.
type Job struct {
	Dir     string
	Plugins *host.Plugins
	// Progress is told now and then how far the work is: in messages, or for a restore in bytes. It may be nil.
	Progress func(done, total int64)
}

// PathError refuses a path that the user gave, before any work is done.
type PathError struct{ error }

func badPath(format string, args ...any) error { return PathError{fmt.Errorf(format, args...)} }

// errDamaged ends the writing of an archive.
var errDamaged = errors.New("the data directory is damaged")

// Check reads all of a directory, stopped or running, and changes no file. Damage is in the report, and no error.
func (j Job) Check(ctx context.Context) (Report, error) {
	return j.readAnyhow(ctx, nil)
}

// Backup writes an archive of a directory, stopped or running. If the report has damage, or there is
// an error, it has left the path as it was.
func (j Job) Backup(ctx context.Context, path string) (Report, error) {
	if err := j.checkOutside(path); err != nil {
		return Report{}, err
	}
	if err := checkReplaceable(path); err != nil {
		return Report{}, err
	}
	var report Report
	err := atomicfile.Fill(path, 0o600, func(f *os.File) (err error) {
		report, err = j.readAnyhow(ctx, &syncingWriter{file: f})
		if err == nil && len(report.Damage) > 0 {
			return errDamaged
		}
		return err
	})
	if errors.Is(err, errDamaged) {
		return report, nil
	}
	return report, err
}

// readAnyhow writes an archive, or with a nil writer only checks. It asks the server if one is running.
func (j Job) readAnyhow(ctx context.Context, to io.Writer) (Report, error) {
	release, err := j.lock()
	if errors.Is(err, datadir.ErrInUse) {
		return j.askServer(ctx, to)
	}
	if err != nil {
		return Report{}, err
	}
	defer release()
	return Source{Job: j}.archive(ctx, to)
}

func (j Job) lock() (release func(), err error) {
	release, err = datadir.LockToRead(j.Dir)
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%w; run this as the user that esb runs as", err)
	}
	return release, err
}

// archive leaves the archive unfinished if it finds damage. With a nil writer it only checks.
func (s Source) archive(ctx context.Context, to io.Writer) (Report, error) {
	if to == nil {
		return s.read(ctx, checking, nil)
	}
	out, err := newArchiveWriter(to)
	if err != nil {
		return Report{}, err
	}
	report, err := s.read(ctx, backingUp, out.Add)
	if err != nil || len(report.Damage) > 0 {
		return report, err
	}
	summary, err := json.Marshal(report)
	if err != nil {
		return report, err
	}
	return report, out.Finish(summary)
}

// checkOutside keeps a command from writing into the directory that it reads.
func (j Job) checkOutside(path string) error {
	source, err := os.Stat(j.Dir)
	if err != nil {
		return nil //nolint:nilerr // Reading it says what is wrong.
	}
	at, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	for ; at != filepath.Dir(at); at = filepath.Dir(at) {
		if resolved, err := filepath.EvalSymlinks(at); err == nil {
			at = resolved
		}
		if info, err := os.Stat(at); err == nil && os.SameFile(info, source) {
			return badPath("%s is inside the data directory %s; name a place outside it", path, j.Dir)
		}
	}
	return nil
}

// checkReplaceable lets a backup replace only an earlier backup, or an empty file.
func checkReplaceable(path string) error {
	if path == "-" {
		return badPath("a backup goes to a file, and not to standard output; name one")
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return badPath("the folder for %s: %w", path, userfile.WithoutPath(err))
	}
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return badPath("%s is not a regular file; name a new file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	var start bytes.Buffer
	if _, err := start.ReadFrom(io.LimitReader(f, int64(len(archiveMagic)))); err != nil {
		return err
	}
	if !strings.HasPrefix(archiveMagic, start.String()) {
		return badPath("%s exists, and is not an esb backup; name a new file", path)
	}
	return nil
}

// syncEvery keeps a backup from leaving so much unwritten that a server's syncs on that disk wait for it.
const syncEvery = 2 << 20

type syncingWriter struct {
	file     *os.File
	unsynced int
}

func (w *syncingWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	w.unsynced += n
	if err != nil || w.unsynced < syncEvery {
		return n, err
	}
	w.unsynced = 0
	return n, w.file.Sync()
}
