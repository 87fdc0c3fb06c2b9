package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/core/internal/original"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/internal/userfile"
	"github.com/esb/esb/sdk"
)

// Salvage makes a new data directory of all that is readable in a stopped one, which it does not change.
func (j Job) Salvage(ctx context.Context, to string) (Report, error) {
	if err := j.checkOutside(to); err != nil {
		return Report{}, err
	}
	release, err := j.lock()
	if errors.Is(err, datadir.ErrInUse) {
		return Report{}, fmt.Errorf("%s is %w; stop that one first, since what it accepts meanwhile would be left behind", j.Dir, err)
	}
	if err != nil {
		return Report{}, err
	}
	defer release()
	return j.build(ctx, to, func(_ string, add sink) (Report, error) {
		return Source{Job: j}.read(ctx, salvaging, add)
	})
}

// Restore fills a directory that is empty or absent from an archive, and returns that backup's report.
func (j Job) Restore(ctx context.Context, path string) (Report, error) {
	f, err := os.Open(path)
	if err != nil {
		return Report{}, badPath("%s: %w", path, userfile.WithoutPath(err))
	}
	defer f.Close()
	// An interrupt must end a read from a pipe too.
	defer context.AfterFunc(ctx, func() { _ = f.Close() })()
	info, err := f.Stat()
	if err != nil {
		return Report{}, err
	}
	in, err := newArchiveReader(f)
	if err != nil {
		return Report{}, archiveError(path, err)
	}
	content := readerFunc(func(p []byte) (int, error) {
		if j.Progress != nil {
			j.Progress(in.Offset(), info.Size())
		}
		return in.Read(p)
	})
	return j.build(ctx, j.Dir, func(draft string, add sink) (Report, error) {
		err := unpack(in, content, add)
		if in.Err() != nil {
			return Report{}, archiveError(path, in.Err())
		}
		if err != nil {
			return Report{}, err
		}
		var report Report
		if err := json.Unmarshal(in.Summary(), &report); err != nil {
			return Report{}, fmt.Errorf("%s %w: its summary: %w", path, errArchiveDamaged, err)
		}
		return report.withLists(), j.checkRestored(draft)
	})
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func archiveError(path string, err error) error {
	if _, unreadable := errors.AsType[*os.PathError](err); unreadable {
		return err
	}
	return fmt.Errorf("%s %w", path, err)
}

func unpack(in *archiveReader, content io.Reader, add sink) error {
	for {
		kind, name, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if !belongsInBackup(kind, name) {
			return fmt.Errorf("the backup holds %.100q, which this esb does not know; use the release that wrote it", name)
		}
		if err := add(kind, name, content); err != nil {
			return err
		}
	}
}

// belongsInBackup keeps an archive from writing the directory's format, lock or token.
func belongsInBackup(kind entryKind, name string) bool {
	parts := strings.Split(name, "/")
	switch {
	case parts[0] == datadir.StoresFolder && len(parts) == 2:
		return kind != File
	case parts[0] == datadir.StoresFolder && len(parts) > 2:
		return kind != Export
	case parts[0] == datadir.DeployedFolder && len(parts) == 2, name == datadir.StoresFile, name == datadir.StatesFile:
		return kind == File
	case parts[0] == datadir.AttemptsFolder && len(parts) == 2:
		return kind == File && store.IsAttemptsFile(parts[1])
	case parts[0] == datadir.OriginalsFolder && len(parts) == 2:
		return kind == File && original.IsName(parts[1])
	}
	return false
}

// checkRestored refuses small files that a start would refuse, such as those of a later release.
func (j Job) checkRestored(draft string) error {
	j.Dir = draft
	r := &reading{Source: Source{Job: j}, purpose: checking, files: map[string][]byte{}}
	if err := r.readSmallFiles(); err != nil {
		return err
	}
	if len(r.report.Damage) > 0 {
		return fmt.Errorf("the backup's %s %s", r.report.Damage[0].File, r.report.Damage[0].Problem)
	}
	return nil
}

// build makes a data directory of what fill adds, or else leaves none.
func (j Job) build(ctx context.Context, target string, fill func(draft string, add sink) (Report, error)) (Report, error) {
	draft, err := datadir.NewDraft(target)
	if errors.Is(err, datadir.ErrNotEmpty) {
		return Report{}, PathError{err}
	}
	if err != nil {
		return Report{}, err
	}
	report, err := fill(draft.Path(), func(kind entryKind, name string, content io.Reader) error {
		switch kind {
		case File:
			return draft.Create(name, content)
		case Folder:
			return draft.Mkdir(name)
		default:
			return j.importClass(ctx, draft, name, content)
		}
	})
	if err == nil {
		err = draft.Finish()
	}
	if err != nil {
		return Report{}, errors.Join(err, draft.Discard())
	}
	return report, nil
}

func (j Job) importClass(ctx context.Context, draft *datadir.Draft, folder string, content io.Reader) error {
	name := filepath.Base(folder)
	data := findPlugin(j.Plugins, name).Data
	if data == nil {
		return fmt.Errorf("the backup needs the store plugin %.100q, in a version that can import its messages; install that, or name its directory with --plugins", name)
	}
	if err := draft.Mkdir(folder); err != nil {
		return err
	}
	// An interrupt ends the content and not the call, so that the plugin has left the folder before that is removed.
	config := sdk.DataConfig{Dir: filepath.Join(draft.Path(), folder), Logger: slog.Default()}
	err := data.Import(context.WithoutCancel(ctx), config, content)
	if err != nil {
		return fmt.Errorf("write %s: %w", folder, err)
	}
	return nil
}
