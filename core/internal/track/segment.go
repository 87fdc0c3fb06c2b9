package track

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/esb/esb/internal/atomicfile"
)

const (
	logSuffix   = ".log"
	indexSuffix = ".index"
	// maxSegment bounds a log with its index, and so the memory for the newest and the work after a crash.
	maxSegment = 8 << 20
	// fileOverhead is about what a segment's two files take beyond their lengths.
	fileOverhead = 8 << 10
)

// segment is a log and its index. A copy stays usable while the writer goes on, since both the log
// and the postings are only appended to.
type segment struct {
	summary
	dir    string
	number int
	// postings stand for the index until that is written, and indexSize is 0 until then.
	postings  []posting
	indexSize int64
}

func (s *segment) path(suffix string) string {
	return filepath.Join(s.dir, fmt.Sprintf("%08d%s", s.number, suffix))
}

// size is about what the segment takes on disk, once it has its index.
func (s *segment) size() int64 {
	return s.logSize + s.indexSize + int64(len(s.postings))*postingSize + fileOverhead
}

// note adds a block of the log to the postings and the times, and reports whether all of it was readable.
func (s *segment) note(offset int64, entries []byte) bool {
	start := len(s.postings)
	readable := eachEntry(entries, func(r *rawEntry) {
		at := r.at()
		if s.first.IsZero() || at.Before(s.first) {
			s.first = at
		}
		if at.After(s.last) {
			s.last = at
		}
		if r.kind == gap {
			s.postings = append(s.postings, postingOf(gapTerm, offset))
		}
		for _, n := range [...]name{r.id, r.key, r.origin} {
			if !n.isEmpty() {
				s.postings = append(s.postings, postingOf(termOf(n, isFrequent(r.kind)), offset))
			}
		}
	})
	added := s.postings[start:]
	slices.Sort(added)
	s.postings = s.postings[:start+len(slices.Compact(added))]
	return readable
}

func (s *segment) writeIndex() error {
	index := encodeIndex(&s.summary, s.postings)
	if err := atomicfile.Write(s.path(indexSuffix), bytes.NewReader(index), 0o600); err != nil {
		return err
	}
	s.postings = nil
	s.indexSize = int64(len(index))
	return nil
}

func (s *segment) syncLog() error {
	file, err := os.Open(s.path(logSuffix))
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// readIndex fails unless the segment has an index that was made of its log as that is now.
func (s *segment) readIndex() error {
	index, err := os.Open(s.path(indexSuffix))
	if err != nil {
		return err
	}
	defer index.Close()
	found, err := readSummary(index)
	indexInfo, indexErr := index.Stat()
	logInfo, logErr := os.Stat(s.path(logSuffix))
	if errors.Join(err, indexErr, logErr) != nil || logInfo.Size() != found.logSize {
		return errDamaged
	}
	s.summary = found
	s.indexSize = indexInfo.Size()
	return nil
}

// indexedSize is how long the log was when its index was made, or 0 if that is not known.
func (s *segment) indexedSize() int64 {
	index, err := os.Open(s.path(indexSuffix))
	if err != nil {
		return 0
	}
	defer index.Close()
	found, _ := readSummary(index)
	return found.logSize
}

// readLog makes the postings again, and reports whether all of the log was readable.
func (s *segment) readLog() bool {
	file, err := os.Open(s.path(logSuffix))
	if err != nil {
		return false
	}
	defer file.Close()
	log, err := io.ReadAll(io.LimitReader(file, 2*maxSegment))
	s.logSize = int64(len(log))
	readable := err == nil
	whole := eachBlock(log, func(offset int64, entries []byte) {
		readable = s.note(offset, entries) && readable
	})
	return whole && readable
}

// remove takes the log first, so that a crash in between does not bring its events back.
func (s *segment) remove() error {
	for _, suffix := range []string{logSuffix, indexSuffix} {
		if err := os.Remove(s.path(suffix)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// listSegments returns the unread segments of a folder, oldest first. It deletes unfinished indexes.
func listSegments(dir string) ([]segment, error) {
	files, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var numbers []int
	for _, f := range files {
		suffix := filepath.Ext(f.Name())
		number, notNumber := strconv.ParseUint(strings.TrimSuffix(f.Name(), suffix), 10, 31)
		switch {
		case notNumber == nil && (suffix == logSuffix || suffix == indexSuffix):
			numbers = append(numbers, int(number))
		case strings.HasPrefix(f.Name(), ".") && strings.Contains(f.Name(), indexSuffix+"."):
			_ = os.Remove(filepath.Join(dir, f.Name())) // The next start tries again.
		}
	}
	slices.Sort(numbers)
	var segments []segment
	for _, number := range slices.Compact(numbers) {
		segments = append(segments, segment{dir: dir, number: number})
	}
	return segments, err
}

// Erase deletes what tracking has kept in a folder. It is for a server that no longer tracks, in which
// nothing would expire the files or make them give way.
func Erase(dir string) error {
	segments, err := listSegments(dir)
	for _, s := range segments {
		err = errors.Join(err, s.remove())
	}
	return err
}
