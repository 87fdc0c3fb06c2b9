package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"github.com/esb/esb/sdk"
)

var errClosed = errors.New("closed")

// store is a folder of numbered files. A file's number is its place in the queue, and its receipt.
type store struct {
	dir string

	mu      sync.Mutex
	next    sdk.Receipt
	waiting []sdk.Receipt // in order
	leased  map[sdk.Receipt]*consumer
	changed chan struct{} // closed and replaced to wake the consumers
	closed  bool
}

func open(_ context.Context, c sdk.StoreConfig) (sdk.Store, error) {
	// A store's name is any text, so it cannot name the folder as it is.
	dir := filepath.Join(c.Dir, fmt.Sprintf("%x", sha256.Sum256([]byte(c.Name))))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	s := &store{dir: dir, leased: map[sdk.Receipt]*consumer{}, changed: make(chan struct{})}
	for _, file := range files {
		if n, err := strconv.ParseUint(file.Name(), 10, 64); err == nil {
			s.waiting, s.next = append(s.waiting, sdk.Receipt(n)), sdk.Receipt(n+1)
		}
	}
	return s, syncDir(c.Dir)
}

// path pads the number, so that the names sort as the numbers do.
func (s *store) path(n sdk.Receipt) string { return filepath.Join(s.dir, fmt.Sprintf("%020d", n)) }

func (s *store) Append(_ context.Context, records []*sdk.Record) []error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return slices.Repeat([]error{errClosed}, len(records))
	}
	defer s.wake()
	results := make([]error, len(records))
	for i, r := range records {
		if results[i] = s.write(r); errors.Is(results[i], syscall.ENOSPC) {
			results[i] = fmt.Errorf("%w: %w", sdk.ErrFull, results[i])
		}
	}
	// A file is durable only once its name is.
	synced := syncDir(s.dir)
	for i := range results {
		results[i] = errors.Join(results[i], synced)
	}
	return results
}

// write numbers a file only when it is whole, so that a crash leaves no half of a message.
func (s *store) write(r *sdk.Record) error {
	data, err := r.MarshalBinary()
	if err != nil {
		return err
	}
	f, err := os.Create(filepath.Join(s.dir, "incoming"))
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), s.path(s.next)); err != nil {
		return err
	}
	s.waiting = append(s.waiting, s.next)
	s.next++
	return nil
}

func (s *store) Count(context.Context) (sdk.Depth, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return sdk.Depth{Messages: int64(len(s.waiting) + len(s.leased))}, nil
}

func (s *store) Consume(context.Context, sdk.ConsumerConfig) (sdk.Consumer, error) {
	return &consumer{store: s}, nil
}

func (s *store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	clear(s.leased)
	s.wake()
	return nil
}

func (s *store) wake() {
	close(s.changed)
	s.changed = make(chan struct{})
}

func syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
