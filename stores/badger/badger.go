// Package badger is the message store that keeps its messages on the local disk. An append or an
// acknowledgement that returned nil has been synced.
//
// All the stores of a directory share one Badger database and one writer, which commits whatever
// is waiting in one transaction (writer.go). That transaction also rewrites each changed queue's
// contents, the set of sequence numbers that it holds (format.go). That set says what is queued,
// and the presence of a key does not.
//
// Badger repairs whatever it finds when it opens, by cutting and deleting, so inspect.go first makes
// sure that nothing confirmed would go. Its collector stops writers and drops all that follows a
// damaged value, so collect.go frees the value logs in its place. reclaim.go gives back the rest of
// the space, and disk.go keeps Badger from running out of it. idempotency.go keeps repeats out, and
// data.go serves `esb data`.
package badger

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/queue"
)

// Plugin returns the store class "badger". A write that fails, or cannot be synced, ends the
// process: what is on disk is then unknown until the database has been recovered.
func Plugin() sdk.Plugin {
	return sdk.Plugin{
		Description: sdk.Description{
			Name:         "badger",
			Kind:         sdk.KindStore,
			Version:      "1.0.0",
			Summary:      "Keeps messages on the local disk, synced before they are accepted.",
			Params:       append(queue.LimitParams(""), idempotencyParams...),
			Capabilities: []sdk.Capability{sdk.Durable, sdk.CanCount, sdk.CanBrowse, sdk.AcksAnyOrder, sdk.KeepsData},
		},
		Check:     func(p sdk.Params) []sdk.Finding { return append(queue.CheckLimits(p), checkIdempotency(p)...) },
		OpenStore: openStore,
		Data:      localData{},
	}
}

func openStore(ctx context.Context, c sdk.StoreConfig) (sdk.Store, error) {
	db, err := acquire(ctx, c.Dir, c.Logger)
	if err != nil {
		return nil, err
	}
	s := db.partition(c.Name)
	return &store{Handle: s.queue.Open(c.Name, db.release), partition: s, limits: queue.LimitsOf(c), window: windowOf(c)}, nil
}

type store struct {
	*queue.Handle
	partition *partition
	limits    queue.Limits
	window    time.Duration // 0 if the store takes repeats
}

func (s *store) Append(ctx context.Context, records []*sdk.Record) []error {
	results := make([]error, 0, len(records))
	var marks []mark
	if s.window > 0 {
		records, marks = s.partition.takeMarks(records)
	}
	for len(records) > 0 {
		r := &request{partition: s.partition, limits: s.limits, window: s.window}
		for len(r.records) < len(records) && !r.weight.full() {
			r.weight.add(int64(records[len(r.records)].Size()))
			r.records = records[:len(r.records)+1]
			if marks != nil {
				r.weight.keys++
			}
		}
		if marks != nil {
			r.marks, marks = marks[:len(r.records)], marks[len(r.records):]
		}
		err := s.Err(ctx)
		if err == nil {
			err = s.partition.db.submit(ctx, r)
		}
		if err != nil {
			return append(results, slices.Repeat([]error{err}, len(records))...)
		}
		results, records = append(results, r.results...), records[len(r.records):]
	}
	return results
}

// Count fails once the database is damaged, since esb takes a store that can be counted for a healthy one.
func (s *store) Count(ctx context.Context) (sdk.Depth, error) {
	depth, err := s.Handle.Count(ctx)
	if fault := s.partition.db.fault(); fault != nil && err == nil {
		return sdk.Depth{}, fmt.Errorf("%w (messages left: %d)", fault, depth.Messages)
	}
	return depth, err
}

// Find compares the hash that each key carries, and reads only the records that match. It works
// in steps, so that it never keeps the database from being reopened for long.
func (s *store) Find(ctx context.Context, id string) (*sdk.Record, error) {
	const step = 20_000
	end := s.partition.queue.Contents().Next
	for from := uint64(0); ; {
		if err := s.Err(ctx); err != nil {
			return nil, err
		}
		seqs := s.partition.queue.Held(from, step)
		if len(seqs) == 0 || from >= end {
			return nil, s.NotFound(id)
		}
		from = seqs[len(seqs)-1].To
		candidates, err := s.partition.match(seqs, id)
		if err != nil {
			return nil, err
		}
		for _, seq := range candidates {
			entries, err := s.partition.Load(queue.Runs{{From: seq, To: seq + 1}})
			if err != nil {
				return nil, err
			}
			if e := entries[0]; !e.Missing && e.Record.ID == id {
				return s.Show(e), nil
			}
		}
	}
}
