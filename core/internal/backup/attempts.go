package backup

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/core/internal/store"
)

// copyAttempts takes the attempts that the node keeps for messages on brokers. Those that cannot be
// read get a note and are no damage: no message is lost with them, and a power cut may leave some.
func (r *reading) copyAttempts(ctx context.Context) error {
	files, err := listFolder(filepath.Join(r.Dir, datadir.AttemptsFolder))
	if err != nil {
		r.report.note("%s cannot be read, so the failed attempts of messages on brokers are counted from the start", datadir.AttemptsFolder)
	}
	unreadable := 0
	for _, file := range files {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if !store.IsAttemptsFile(file.Name()) {
			continue
		}
		name := filepath.Join(datadir.AttemptsFolder, file.Name())
		content, err := store.CopyAttempts(filepath.Join(r.Dir, name))
		switch {
		case errors.Is(err, fs.ErrNotExist):
			// A running server has delivered its message.
		case err != nil:
			unreadable++
		case r.add != nil:
			if err := r.add(File, name, bytes.NewReader(content)); err != nil {
				return err
			}
		}
	}
	if unreadable > 0 {
		r.report.note("%d of the files in %s cannot be read, so their messages' failed attempts are counted from the start", unreadable, datadir.AttemptsFolder)
	}
	return nil
}
