package broker

import (
	"errors"
	"fmt"
	"os"

	"github.com/esb/esb/sdk"
)

// A broker's window counts messages, so large ones that follow small ones arrive by the hundred. To
// stop reading them would stop the answers on that connection too. So they wait in files.
const (
	maxReadyBytes = 4 * readAheadBytes
	// spillFileBytes is the size from which records go to a new file, so that an old one can be closed.
	spillFileBytes = 16 << 20
)

// spillFile has no name, so no crash can leave it behind. The broker has the messages too, so nothing
// is synced. The store's mu guards its counts.
type spillFile struct {
	*os.File
	size int64
	// records counts those in it that are still needed. It is closed with the last.
	records int
}

type spilledRecord struct {
	file   *spillFile
	offset int64
	size   int
}

func (f *feed) spill(r *sdk.Record) (*spilledRecord, error) {
	data, err := r.MarshalBinary()
	if err != nil {
		return nil, err
	}
	spilled, err := f.reserve(len(data))
	if err != nil {
		return nil, err
	}
	if _, err := spilled.file.WriteAt(data, spilled.offset); err != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		spilled.discard()
		return nil, err
	}
	return spilled, nil
}

func (f *feed) reserve(size int) (*spilledRecord, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if last := f.spillFile; last == nil || last.records == 0 || last.size >= spillFileBytes {
		file, err := os.CreateTemp(f.Dir, "read-ahead-")
		if err != nil {
			return nil, err
		}
		if err := os.Remove(file.Name()); err != nil {
			return nil, errors.Join(err, file.Close())
		}
		f.spillFile = &spillFile{File: file}
	}
	spilled := &spilledRecord{file: f.spillFile, offset: f.spillFile.size, size: size}
	f.spillFile.size += int64(size)
	f.spillFile.records++
	return spilled, nil
}

func (s *spilledRecord) read() (*sdk.Record, error) {
	data := make([]byte, s.size)
	r := new(sdk.Record)
	_, err := s.file.ReadAt(data, s.offset)
	if err == nil {
		err = r.UnmarshalBinary(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: a message that was read ahead: %w", sdk.ErrUnavailable, err)
	}
	return r, nil
}

// discard is called with the store's mu held.
func (s *spilledRecord) discard() {
	s.file.records--
	if s.file.records == 0 {
		_ = s.file.Close() // Nothing in it is needed any more.
	}
}

// spillIfCrowded takes a delivery that no one else has yet.
func (f *feed) spillIfCrowded(d *delivery) {
	f.mu.Lock()
	crowded := len(f.ready) > 0 && f.readyBytes+d.size > maxReadyBytes
	f.mu.Unlock()
	if !crowded {
		return
	}
	spilled, err := f.spill(d.Record)
	if err != nil {
		// To give the messages back would stop delivery for as long as the disk is full.
		f.toldOfSpilling.Do(func() {
			f.Logger.Warn("large messages that were read ahead stay in memory; this is said only once", "error", err)
		})
		return
	}
	d.spilled = spilled
	d.Record = nil
}

// unspill is called with the store's mu held.
func (d *delivery) unspill() error {
	r, err := d.spilled.read()
	if err != nil {
		return err
	}
	d.spilled.discard()
	d.spilled = nil
	d.Record = r
	return nil
}

// recordOf returns a delivery's record, and leaves it where it is.
func (s *Store) recordOf(d *delivery) (*sdk.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d.spilled != nil {
		return d.spilled.read()
	}
	return d.Record, nil
}
