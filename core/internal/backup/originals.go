package backup

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/core/internal/original"
)

// copyOriginals takes the originals of corrected messages. Those that cannot be read get a note and are
// no damage, which would stop the backup of the messages themselves.
func (r *reading) copyOriginals(ctx context.Context) error {
	folder := original.Folder{DataDir: r.Dir}
	listed, err := folder.List()
	if err != nil {
		r.report.note("%s cannot be read, so the originals of corrected messages are left out", datadir.OriginalsFolder)
	}
	unreadable := 0
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		content, err := folder.Copy(name)
		switch {
		case errors.Is(err, original.ErrNone):
			// A running server has delivered its message.
		case err != nil:
			unreadable++
		case r.add != nil:
			if err := r.add(File, filepath.Join(datadir.OriginalsFolder, name), bytes.NewReader(content)); err != nil {
				return err
			}
		}
	}
	if unreadable > 0 {
		r.report.note("%d of the files in %s cannot be read, so those corrected messages have no original", unreadable, datadir.OriginalsFolder)
	}
	return nil
}
