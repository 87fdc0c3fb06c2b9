// Command spool is a store that keeps each record in a file, written against sdk alone. It is away
// while its folder is missing. It serves one consumer at a time.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/esb/esb/sdk"
)

func main() {
	sdk.Serve(sdk.Plugin{
		Description: sdk.Description{
			Name: "spool", Kind: sdk.KindStore, Version: "1.2.3", Summary: "A file for each message.",
			Params: []sdk.Param{{Name: "folder", Required: true, Help: "where the files go"}},
		},
		OpenStore: func(_ context.Context, c sdk.StoreConfig) (sdk.Store, error) {
			if _, err := os.Stat(c.Params["folder"]); errors.Is(err, syscall.ENOTDIR) {
				return nil, err
			}
			return &spool{folder: c.Params["folder"]}, nil
		},
	})
}

type spool struct {
	folder string
	mu     sync.Mutex
	last   sdk.Receipt
}

func (s *spool) path(r sdk.Receipt) string { return filepath.Join(s.folder, fmt.Sprintf("%020d", r)) }

func away(err error) error {
	if err != nil {
		return fmt.Errorf("%w: %w", sdk.ErrUnavailable, err)
	}
	return nil
}

func (s *spool) Append(_ context.Context, records []*sdk.Record) []error {
	s.mu.Lock()
	defer s.mu.Unlock()
	results := make([]error, len(records))
	for i, r := range records {
		s.last = max(s.last+1, sdk.Receipt(time.Now().UnixNano()))
		data, err := r.MarshalBinary()
		results[i] = errors.Join(err, away(os.WriteFile(s.path(s.last), data, 0o600)))
	}
	return results
}

func (s *spool) Close() error { return nil }

func (s *spool) Consume(context.Context, sdk.ConsumerConfig) (sdk.Consumer, error) {
	c := &consumer{spool: s, leased: map[sdk.Receipt]bool{}}
	c.open, c.close = context.WithCancel(context.Background())
	return c, nil
}

type consumer struct {
	*spool
	leased map[sdk.Receipt]bool
	open   context.Context
	close  func()
}

func (c *consumer) Receive(ctx context.Context, _ int) ([]sdk.Lease, error) {
	for {
		if leases, err := c.oldest(); err != nil || leases != nil {
			return leases, err
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-c.open.Done():
			return nil, errors.New("the consumer is closed")
		}
	}
}

func (c *consumer) oldest() ([]sdk.Lease, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	files, err := os.ReadDir(c.folder)
	for _, file := range files {
		n, _ := strconv.ParseUint(file.Name(), 10, 64)
		if receipt := sdk.Receipt(n); !c.leased[receipt] {
			data, err := os.ReadFile(c.path(receipt))
			if err != nil {
				return nil, away(err)
			}
			lease := sdk.Lease{Receipt: receipt, Record: new(sdk.Record)}
			if lease.Unreadable = lease.Record.UnmarshalBinary(data); lease.Unreadable != nil {
				lease.Record = &sdk.Record{Body: data}
			}
			c.leased[receipt] = true
			return []sdk.Lease{lease}, nil
		}
	}
	return nil, away(err)
}

func (c *consumer) Ack(_ context.Context, receipts []sdk.Receipt) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range receipts {
		if err := os.Remove(c.path(r)); err != nil {
			return away(err)
		}
		delete(c.leased, r)
	}
	return nil
}

func (c *consumer) Release(_ context.Context, receipts []sdk.Receipt) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range receipts {
		delete(c.leased, r)
	}
	return nil
}

func (c *consumer) Close() error {
	c.close()
	return nil
}
