package host

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/esb/esb/plugins/protocol"
	"github.com/esb/esb/sdk"
)

const (
	// A batch takes no more calls once it has batchRecords or [sdk.MaxBatchBytes], and a larger call
	// is split at the same marks.
	batchRecords = 512
	// batchesInFlight hides a broker's latency. More would only make the batches smaller.
	batchesInFlight = 4
	// maxRecord keeps a batch under the 2 GiB of a gRPC message.
	maxRecord = 2000 << 20
)

// errUnsent says that a link ended before it took a call, so the next link can.
var errUnsent = errors.New("not sent")

// storeLink is a store's stream. Its writer sends whatever calls are waiting as one batch.
type storeLink struct {
	*link
	stream protocol.Plugin_StoreClient
	// calls has no buffer, so nothing is held for a caller who has given up.
	calls chan *appendCall
	// slots has an entry for each batch that may yet be sent.
	slots chan struct{}
	// forsaken carries the batches that nobody waits for any more.
	forsaken chan uint64
	closing  chan struct{}
	// closeErr is set before life ends with errClosed.
	closeErr error

	mu       sync.Mutex
	inFlight map[uint64]*batch
}

type appendCall struct {
	records []*sdk.Record // dropped once sent
	count   int
	bytes   int

	// These two are under storeLink.mu.
	batch  *batch
	gaveUp bool

	// Once done is closed, the call's results are in refused, from index first.
	done    chan struct{}
	first   int
	refused map[uint32]*protocol.Error
}

type batch struct {
	id      uint64
	calls   []*appendCall
	count   int
	waiting int
	// overdue is set once it has been cancelled.
	overdue bool
}

func openStoreLink(l *link, open *protocol.StoreRequest_Open) (*storeLink, error) {
	stream, err := l.process.rpc.Store(l.life)
	if err != nil {
		return nil, away(l.plugin, lost(err))
	}
	if _, err := handshake(l, stream.Send, stream.Recv, &protocol.StoreRequest{Open: open}); err != nil {
		return nil, err
	}
	s := &storeLink{
		link: l, stream: stream, calls: make(chan *appendCall), slots: make(chan struct{}, batchesInFlight),
		forsaken: make(chan uint64, batchesInFlight), closing: make(chan struct{}), inFlight: map[uint64]*batch{},
	}
	for range batchesInFlight {
		s.slots <- struct{}{}
	}
	go s.write()
	go s.watchForHang()
	go func() { s.end(s.read()) }()
	return s, nil
}

// weight is at least the length of a record's encoding.
func weight(r *sdk.Record) int { return r.Size() + 32*(len(r.Headers)+len(r.Properties)) + 128 }

// Append sends a large call in pieces, each after the one before, which keeps their order.
func (s store) Append(ctx context.Context, records []*sdk.Record) []error {
	began := time.Now()
	results := s.appendInCalls(ctx, records)
	s.supervisor.usage.count(ctx, began, slices.ContainsFunc(results, isFailedWrite))
	return results
}

func (s store) appendInCalls(ctx context.Context, records []*sdk.Record) []error {
	results := make([]error, len(records))
	for at := 0; at < len(records); {
		if weight(records[at]) > maxRecord {
			results[at] = fmt.Errorf("the message is larger than the %d MiB that a plugin can take", maxRecord>>20)
			at++
			continue
		}
		call := &appendCall{done: make(chan struct{})}
		for _, r := range records[at:] {
			w := weight(r)
			if call.count == batchRecords || call.bytes >= sdk.MaxBatchBytes || w > maxRecord {
				break
			}
			call.count, call.bytes = call.count+1, call.bytes+w
		}
		call.records = records[at : at+call.count]
		if err := s.submit(ctx, call); err != nil {
			for ; at < len(records); at++ {
				results[at] = err
			}
			break
		}
		for i := range call.count {
			results[at+i] = errorOf(call.refused[uint32(call.first+i)])
		}
		at += call.count
	}
	return results
}

func (s store) submit(ctx context.Context, call *appendCall) error {
	for {
		l, err := s.get(ctx, restartGrace)
		if err != nil {
			return err
		}
		if err := l.submit(ctx, call); !errors.Is(err, errUnsent) {
			return err
		}
	}
}

func (s *storeLink) submit(ctx context.Context, call *appendCall) error {
	select {
	case s.calls <- call:
	case <-s.closing:
		return away(s.plugin, errClosed)
	case <-s.life.Done():
		return errUnsent
	case <-ctx.Done():
		return ctx.Err()
	}
	var err error
	select {
	case <-call.done:
		return nil
	case <-s.life.Done():
		err = cut(s.plugin, context.Cause(s.life))
	case <-ctx.Done():
		err = ctx.Err()
	}
	select {
	case <-call.done:
		return nil
	default:
		s.giveUp(call)
		return err
	}
}

// giveUp cancels a batch when its last caller leaves, so that a store which waits for its broker
// does not keep the slot.
func (s *storeLink) giveUp(call *appendCall) {
	s.mu.Lock()
	call.gaveUp, call.records = true, nil
	b := call.batch
	if b != nil {
		b.waiting--
	}
	last := b != nil && b.waiting == 0 && s.inFlight[b.id] == b
	if last {
		b.overdue = true
		s.writes.overdue.Add(1)
	}
	s.mu.Unlock()
	if last {
		go func() {
			select {
			case s.forsaken <- b.id:
			case <-s.life.Done():
			}
		}()
	}
}

// write leaves errors to read, which learns their cause.
func (s *storeLink) write() {
	var id uint64
	// The writer waits for a slot and then for a call, never for both.
	slots, calls := s.slots, chan *appendCall(nil)
	for {
		select {
		case <-slots:
			slots, calls = nil, s.calls
		case call := <-calls:
			slots, calls = s.slots, nil
			id++
			s.send(id, s.gather(call))
		case id := <-s.forsaken:
			_ = s.stream.Send(&protocol.StoreRequest{Batch: id, Cancel: true})
		case <-s.closing:
			_ = s.stream.CloseSend()
			return
		case <-s.life.Done():
			return
		}
	}
}

// gather adds the calls that are already waiting.
func (s *storeLink) gather(first *appendCall) []*appendCall {
	// The first caller woke this goroutine ahead of others that are ready to call too.
	runtime.Gosched()
	calls, count, bytes := []*appendCall{first}, first.count, first.bytes
	for count < batchRecords && bytes < sdk.MaxBatchBytes {
		select {
		case call := <-s.calls:
			calls, count, bytes = append(calls, call), count+call.count, bytes+call.bytes
		default:
			return calls
		}
	}
	return calls
}

func (s *storeLink) send(id uint64, calls []*appendCall) {
	b := &batch{id: id, calls: calls[:0]}
	records := make([]*sdk.Record, 0, len(calls))
	s.mu.Lock()
	for _, call := range calls {
		if !call.gaveUp {
			call.batch, call.first = b, len(records)
			b.calls, records, call.records = append(b.calls, call), append(records, call.records...), nil
		}
	}
	b.count, b.waiting = len(records), len(b.calls)
	if b.count > 0 {
		s.inFlight[id] = b
	}
	s.mu.Unlock()
	if b.count == 0 {
		s.slots <- struct{}{}
		return
	}
	req := &protocol.StoreRequest{Batch: id, Records: make([][]byte, len(records))}
	for i, r := range records {
		req.Records[i], _ = r.MarshalBinary()
	}
	_ = s.stream.Send(req)
}

// read returns why the stream ended.
func (s *storeLink) read() error {
	for {
		resp, err := s.stream.Recv()
		if err != nil {
			return lost(err)
		}
		if resp.Closed {
			s.closeErr = errorOf(resp.Error)
			return errClosed
		}
		s.mu.Lock()
		b := s.inFlight[resp.Batch]
		delete(s.inFlight, resp.Batch)
		s.mu.Unlock()
		if b == nil || !accountsFor(resp, b.count) {
			return errors.New("it answered a write with results that do not fit")
		}
		s.writes.returned.Add(1)
		if b.overdue {
			s.writes.overdue.Add(-1)
		}
		s.slots <- struct{}{}
		for _, call := range b.calls {
			call.refused = resp.Refused
			close(call.done)
		}
	}
}

// accountsFor keeps a result that is missing from being read as success.
func accountsFor(resp *protocol.StoreResponse, count int) bool {
	for index, wire := range resp.Refused {
		if int(index) >= count || wire == nil {
			return false
		}
	}
	return int(resp.Stored)+len(resp.Refused) == count
}

func (s *storeLink) close() error {
	close(s.closing)
	if err := s.process.awaitClose(s.life.Done()); err != nil {
		s.end(err)
		return cut(s.plugin, err)
	}
	// A store that died with its process has nothing left to close.
	if errors.Is(context.Cause(s.life), errClosed) {
		return s.closeErr
	}
	return nil
}
