//go:build !wasip1

package sdk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/esb/esb/internal/needle"
	"github.com/esb/esb/plugins/protocol"
)

// leaveTimeout is how long a store's cancelled calls get to return before it is closed under them.
const leaveTimeout = 5 * time.Second

var errStoreClosed = fmt.Errorf("the store is closed: %w", ErrUnavailable)

// servedStore is an open store, source or sink, and the calls that are using it.
type servedStore struct {
	opened io.Closer
	// open ends when the store starts to close.
	open  context.Context
	mu    sync.Mutex // orders users.Add before users.Wait
	users sync.WaitGroup
}

func (s *server) Store(stream protocol.Plugin_StoreServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	store, err := s.open(stream.Context(), first.GetOpen())
	if err != nil {
		return stream.Send(&protocol.StoreResponse{Error: wireError(err)})
	}
	open, shut := context.WithCancel(stream.Context())
	served, handle := &servedStore{opened: store, open: open}, first.GetOpen().GetHandle()
	s.stores.Store(handle, served)
	send := sharedSend(stream.Send)
	send(&protocol.StoreResponse{})

	served.appendBatches(stream, send)

	s.stores.Delete(handle)
	served.mu.Lock()
	shut()
	served.mu.Unlock()
	left := make(chan struct{})
	go func() {
		served.users.Wait()
		close(left)
	}()
	select {
	case <-left:
	case <-time.After(leaveTimeout):
	}
	send(&protocol.StoreResponse{Closed: true, Error: wireError(store.Close())})
	<-left
	return nil
}

// appendBatches runs until the stream ends. esb bounds the batches in flight.
func (s *servedStore) appendBatches(stream protocol.Plugin_StoreServer, send func(*protocol.StoreResponse)) {
	var running sync.Map // batch to context.CancelFunc
	for {
		req, err := stream.Recv()
		if err != nil {
			return
		}
		if req.Cancel {
			if cancel, ok := running.Load(req.Batch); ok {
				cancel.(context.CancelFunc)()
			}
			continue
		}
		ctx, cancel := context.WithCancel(s.open)
		running.Store(req.Batch, cancel)
		s.users.Go(func() {
			send(s.appendBatch(ctx, req))
			running.Delete(req.Batch)
			cancel()
		})
	}
}

func (s *servedStore) appendBatch(ctx context.Context, req *protocol.StoreRequest) *protocol.StoreResponse {
	records := make([]*Record, len(req.Records))
	var failed error
	for i := 0; i < len(records) && failed == nil; i++ {
		records[i] = new(Record)
		failed = records[i].UnmarshalBinary(req.Records[i])
	}
	req.Records = nil // a large record is not held twice while the store works
	sink, isSink := s.opened.(Sink)
	if !isSink {
		failed = errors.New("an inbound endpoint takes no writes")
	}
	var results []error
	if failed == nil {
		if results = sink.Append(ctx, records); len(results) != len(records) {
			failed = fmt.Errorf("the store returned %d results for %d records", len(results), len(records))
		}
	}
	if failed != nil {
		results = slices.Repeat([]error{failed}, len(records))
	}
	resp := &protocol.StoreResponse{Batch: req.Batch}
	for i, err := range results {
		if err == nil {
			resp.Stored++
			continue
		}
		if resp.Refused == nil {
			resp.Refused = map[uint32]*protocol.Error{}
		}
		resp.Refused[uint32(i)] = wireError(err)
	}
	return resp
}

// useStore runs a call on an open store that is a T. Closing the store cancels the call and waits for it.
func useStore[T any](ctx context.Context, s *server, handle uint64, call func(context.Context, T) error) error {
	found, ok := s.stores.Load(handle)
	if !ok {
		return errStoreClosed
	}
	served := found.(*servedStore)
	store, ok := served.opened.(T)
	if !ok {
		return fmt.Errorf("%s does not have that capability", s.plugin.Name)
	}
	served.mu.Lock()
	if served.open.Err() != nil {
		served.mu.Unlock()
		return errStoreClosed
	}
	served.users.Add(1)
	served.mu.Unlock()
	defer served.users.Done()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(served.open, cancel)()
	return call(ctx, store)
}

func (s *server) Count(ctx context.Context, req *protocol.CountRequest) (*protocol.CountResponse, error) {
	var depth Depth
	err := useStore(ctx, s, req.Store, func(ctx context.Context, store Counter) (err error) {
		depth, err = store.Count(ctx)
		return err
	})
	resp := &protocol.CountResponse{
		Error:            wireError(err),
		Messages:         depth.Messages,
		Deferred:         depth.Deferred,
		AtLeast:          depth.AtLeast,
		Warning:          []byte(depth.Warning),
		BrowsingDisturbs: depth.BrowsingDisturbs,

		TellsFull:           depth.TellsFull,
		Full:                []byte(depth.Full),
		Partitions:          int64(depth.Partitions),
		PartitionsElsewhere: int64(depth.PartitionsElsewhere),
	}
	if !depth.OldestStoredAt.IsZero() {
		resp.OldestStoredAt = depth.OldestStoredAt.UnixNano()
	}
	if !depth.NextDue.IsZero() {
		resp.NextDue = wireInstant(depth.NextDue)
	}
	return resp, nil
}

func (s *server) Browse(ctx context.Context, req *protocol.BrowseRequest) (*protocol.BrowseResponse, error) {
	var page Page
	err := useStore(ctx, s, req.Store, func(ctx context.Context, store Browser) (err error) {
		page, err = store.Browse(ctx, string(req.After), int(req.Limit))
		return err
	})
	if len(req.Sought) > 0 {
		page.Records = withoutMisses(page.Records, needle.New(string(req.Sought)))
	}
	return wirePage(page, err), nil
}

// withoutMisses keeps only the ID and the time of each record that cannot hold the needle.
func withoutMisses(records []*Record, sought needle.Needle) []*Record {
	out := slices.Clone(records)
	for i, r := range records {
		if r == nil || sought.IsIn([]byte(r.ID)) {
			continue
		}
		if !sought.MayBeIn(r.Body, firstHeader(r, "Content-Type"), firstHeader(r, "Content-Encoding")) {
			out[i] = &Record{ID: r.ID, StoredAt: r.StoredAt}
		}
	}
	return out
}

func firstHeader(r *Record, name string) string {
	for _, h := range r.Headers {
		if strings.EqualFold(h.Name, name) {
			return h.Value
		}
	}
	return ""
}

func (s *server) Find(ctx context.Context, req *protocol.FindRequest) (*protocol.BrowseResponse, error) {
	var record *Record
	err := useStore(ctx, s, req.Store, func(ctx context.Context, store Browser) (err error) {
		record, err = store.Find(ctx, string(req.Id))
		return err
	})
	return wirePage(Page{Records: []*Record{record}}, err), nil
}

func (s *server) SaveState(ctx context.Context, req *protocol.StateRequest) (*protocol.StateResponse, error) {
	err := useStore(ctx, s, req.Store, func(ctx context.Context, store StateKeeper) error {
		return store.SaveState(ctx, string(req.Processor), req.State)
	})
	return &protocol.StateResponse{Error: wireError(err)}, nil
}

func (s *server) LoadState(ctx context.Context, req *protocol.StateRequest) (*protocol.StateResponse, error) {
	var state []byte
	err := useStore(ctx, s, req.Store, func(ctx context.Context, store StateKeeper) (err error) {
		state, err = store.LoadState(ctx, string(req.Processor))
		return err
	})
	return &protocol.StateResponse{State: state, Error: wireError(err)}, nil
}

func wirePage(page Page, err error) *protocol.BrowseResponse {
	records := make([][]byte, len(page.Records))
	for i := 0; i < len(records) && err == nil; i++ {
		records[i], err = wireRecord(page.Records[i])
	}
	if err != nil {
		return &protocol.BrowseResponse{Error: wireError(err)}
	}
	return &protocol.BrowseResponse{Records: records, Next: []byte(page.Next)}
}
