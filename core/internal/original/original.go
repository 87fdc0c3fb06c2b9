// Package original keeps messages as they were before an operator corrected them: a file for each, in
// the data directory. A corrected record carries only its file's name, so it grows by a few bytes
// whatever its size, and no store, broker or backend ever gets the original.
//
// An original is only ever shown, so it is kept as the admin API shows it, with its credentials masked.
// A file is:
//
//	esb original 1\n
//	the message, as one line of JSON\n
//	the body
//	a CRC-32 of all that, in 4 bytes, big-endian
package original

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/internal/adminapi"
)

const firstLine = "esb original 1\n"

var (
	// ErrNone says that no original is kept under a name.
	ErrNone = errors.New("no original is kept")

	errDamaged = errors.New("its file fails its checksum")
	errNewer   = errors.New("its file is of a later release")

	fileName = regexp.MustCompile(`^[0-9a-f]{32}$`)
)

// IsName reports whether a name may be an original's. Names come from records, which a broker's other
// clients can write, so no other is used as a path.
func IsName(name string) bool { return fileName.MatchString(name) }

// Original is a message as it was before its first correction.
type Original struct {
	Message adminapi.Message
	Body    []byte
}

// Folder is the originals of a data directory. Its methods may be called concurrently.
type Folder struct {
	DataDir string
}

func (f Folder) path(name string) string {
	return filepath.Join(f.DataDir, datadir.OriginalsFolder, name)
}

// Keep returns once the original is durable.
func (f Folder) Keep(name string, o Original) error {
	shown, err := json.Marshal(o.Message)
	if err != nil {
		return err
	}
	content := slices.Concat([]byte(firstLine), shown, []byte("\n"), o.Body)
	content = binary.BigEndian.AppendUint32(content, crc32.ChecksumIEEE(content))
	return datadir.WriteFile(f.DataDir, filepath.Join(datadir.OriginalsFolder, name), content)
}

// Read returns an original, or [ErrNone].
func (f Folder) Read(name string) (Original, error) {
	content, err := f.Copy(name)
	if err != nil {
		return Original{}, err
	}
	content, isKnown := bytes.CutPrefix(content[:len(content)-crc32.Size], []byte(firstLine))
	if !isKnown {
		return Original{}, errNewer
	}
	shown, body, _ := bytes.Cut(content, []byte("\n"))
	o := Original{Body: body}
	if err := json.Unmarshal(shown, &o.Message); err != nil {
		return Original{}, fmt.Errorf("its file cannot be decoded: %w", err)
	}
	return o, nil
}

// Copy returns the content of an original's file if that is intact, or [ErrNone].
func (f Folder) Copy(name string) ([]byte, error) {
	if !IsName(name) {
		return nil, ErrNone
	}
	content, err := os.ReadFile(f.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNone
	}
	if err != nil {
		return nil, err
	}
	end := len(content) - crc32.Size
	if end < 0 || binary.BigEndian.Uint32(content[end:]) != crc32.ChecksumIEEE(content[:end]) {
		return nil, errDamaged
	}
	return content, nil
}

// Forget removes an original, if there is one of that name. One that it fails to remove is pruned later.
func (f Folder) Forget(name string) {
	if IsName(name) {
		_ = os.Remove(f.path(name))
	}
}

// List returns the originals' names, and when each one's message was last known to be in a store.
func (f Folder) List() (map[string]time.Time, error) {
	entries, err := os.ReadDir(f.path(""))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	lastSeen := map[string]time.Time{}
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && IsName(entry.Name()) {
			lastSeen[entry.Name()] = info.ModTime()
		}
	}
	return lastSeen, err
}

// MarkSeen notes that an original's message is still in a store. If that fails, it is looked for again sooner.
func (f Folder) MarkSeen(name string) {
	if IsName(name) {
		_ = os.Chtimes(f.path(name), time.Time{}, time.Now())
	}
}

// RemoveUnfinished removes the files that a crash has left half written, before a time.
func (f Folder) RemoveUnfinished(before time.Time) {
	entries, _ := os.ReadDir(f.path("")) // List reports what is wrong with the folder.
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && entry.Name()[0] == '.' && info.ModTime().Before(before) {
			_ = os.Remove(f.path(entry.Name()))
		}
	}
}
