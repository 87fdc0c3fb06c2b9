// Package badger is the message store that keeps its messages on the local disk. An append or an
// acknowledgement that returned nil has been synced.
//
// All the stores of a directory share one Badger database and one writer, which commits whatever
// is waiting in one transaction (writer.go). That transaction also rewrites each changed queue's
// contents, the set of sequence numbers that it holds (format.go). That set says what is queued,
// and the presence of a key does not.
//
// A deferred record leaves that set, and is copied to keys of its own (format_deferred.go). Those can be
// too many to list, so there it is the presence of a key that counts, and the contents have their checksums.
//
// Badger repairs whatever it finds when it opens, by cutting and deleting, so inspect.go first makes
// sure that nothing confirmed would go. Its collector stops writers and drops all that follows a
// damaged value, so collect.go frees the value logs in its place. reclaim.go gives back the rest of
// the space, and disk.go keeps Badger from running out of it. idempotency.go keeps repeats out, and
// data.go serves `esb data`.
package badger

import (
	"cmp"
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
			Capabilities: []sdk.Capability{sdk.Durable, sdk.CanCount, sdk.CanBrowse, sdk.AcksAnyOrder, sdk.KeepsData, sdk.CanDefer},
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
	return &store{Handle: s.queue.Open(c, db.release), partition: s, window: windowOf(c)}, nil
}

type store struct {
	*queue.Handle
	partition *partition
	window    time.Duration // 0 if the store takes repeats
}

func (s *store) Append(ctx context.Context, records []*sdk.Record) []error {
	results := make([]error, 0, len(records))
	var marks []mark
	if s.window > 0 {
		records, marks = s.partition.takeMarks(records)
	}
	for len(records) > 0 {
		r := &request{partition: s.partition, limits: s.Limits(), window: s.window}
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
	if err == nil && depth.Full == "" {
		depth.Full = s.partition.db.disk.whyFull()
	}
	return depth, err
}

// HasDeferred fails while a damaged index may hide a key, whose new records would then overtake its deferred ones.
func (s *store) HasDeferred(ctx context.Context, keys []string) ([]bool, error) {
	if p := s.partition; p.indexIsDamaged.Load() && p.queue.Contents().Deferred > 0 {
		return nil, p.failIndex()
	}
	return s.Handle.HasDeferred(ctx, keys)
}

// AppendDeferred fails once the database is damaged, also if it is this commit that finds the damage.
func (s *store) AppendDeferred(ctx context.Context, records []sdk.DeferredRecord) error {
	err := s.Handle.AppendDeferred(ctx, records)
	return cmp.Or(s.partition.db.fault(), err)
}
