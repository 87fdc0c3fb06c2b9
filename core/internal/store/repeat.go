package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/track"
	"github.com/esb/esb/sdk"
)

// A repeat is a caller's second request with one idempotency key. A store only remembers keys, and
// one request may write many messages with the same one. So this file gives each write a key of its
// own, which is the same when the request is sent again:
//
//   - A part's second write with a key, and its third, add their number to the key.
//   - A key from a header, or from a property that was set before the split, is the request's. Each
//     part adds its name to it.
//   - Any other key may be an item's, which another batch can hold at another position, so it is
//     tried as it is. If it then turns out to belong to another part of the same request, the part
//     adds its name. The key's note says whose it is, so the order of parallel parts does not matter.

// keyedWrite is a write of a request to a store that keeps repeats out.
type keyedWrite struct {
	store  string
	record *sdk.Record
	part   string
	key    string
	note   note
}

// storeOnce writes a record unless it repeats an earlier request's. If it does, repeat is not nil.
func (s *Set) storeOnce(ctx context.Context, d Definition, w flow.Write, key string) (repeat *repeated, err error) {
	state := stateOf(w.Request, d.Name)
	whole := s.splitOf(d, state, w.Memory, w.Whole)
	record, err := s.withValues(d, w.Memory, w.Record)
	if err != nil {
		return nil, err
	}
	k := keyedWrite{store: d.Name, record: record, part: w.Part, key: key, note: noteOf(w, state)}
	k.note.whole = whole.body
	k.note.shared = key == whole.key
	occurrence := state.countWrite(key, w.Part)
	if occurrence > 1 {
		k.key = scoped(key, "write", strconv.Itoa(occurrence))
	}

	var earlier *sdk.RepeatError
	byPart := w.Part != "" && k.note.shared && key == whole.keyWithoutBody
	if !byPart {
		earlier, byPart, err = s.claim(ctx, state.claimOf(k.key), k)
	}
	if byPart {
		k.key = scoped(k.key, "part", w.Part)
		earlier, err = s.writeKeyed(ctx, k)
	}
	if earlier == nil {
		return nil, err
	}
	first := decodeNote(earlier.Note)
	// A key that was stored before keys had notes leaves nothing to compare with.
	changed := len(earlier.Note) > 0 && !first.sameBody(k.note)
	return &repeated{write: k, first: first.id, changed: changed}, nil
}

func noteOf(w flow.Write, state *requestState) note {
	part := digestOfTexts(w.Part)
	n := note{part: [8]byte(part[:]), body: digestOf(w.Record.Body)}
	if len(w.Record.Body) == 0 {
		// All empty bodies are alike, so they are no proof that two messages are.
		n.body = digestOfTexts("address", w.Record.To)
	}
	if len(w.Request.ID) <= maxNoteID {
		n.id = w.Request.ID
	}
	switch {
	case w.Fetched:
	case len(w.Request.Body) == 0:
		// All that such a request says is in its path and query.
		n.request = digestOfTexts("address", w.Record.To)
	default:
		n.request = state.bodyDigest()
	}
	return n
}

// scoped returns a key for one of the writes that share a key. Stores keep it, so it never changes.
func scoped(key, kind, name string) string {
	return fmt.Sprintf("esb-%s-%x", kind, digestOfTexts(key, name))
}

// claim tries a key as it is. If taken is true, the key stands for another part and nothing was written.
func (s *Set) claim(ctx context.Context, c *claim, k keyedWrite) (earlier *sdk.RepeatError, taken bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.answered && c.earlier == nil {
		return nil, true, nil
	}
	if !c.answered {
		c.earlier, err = s.writeKeyed(ctx, k)
		c.answered = err == nil
	}
	if c.earlier == nil {
		return nil, false, err
	}
	first := decodeNote(c.earlier.Note)
	if first.part != k.note.part && (first.sameRequest(k.note) || first.shared && k.note.shared) {
		return nil, true, nil
	}
	return c.earlier, false, nil
}

// writeKeyed returns nil twice if the record was stored.
func (s *Set) writeKeyed(ctx context.Context, k keyedWrite) (*sdk.RepeatError, error) {
	err := s.write(ctx, k.store, k.record.WithIdempotency(k.key, k.note.encode()))[0]
	earlier, isRepeat := errors.AsType[*sdk.RepeatError](err)
	if isRepeat {
		return earlier, nil
	}
	return nil, err
}

// repeated is a write that a store did not take, because an earlier request had its key.
type repeated struct {
	write keyedWrite
	// first is the ID of that request, or empty if it is not known.
	first   string
	changed bool
}

// settleRepeat counts a repeat, and first parks it if its body is not the first request's.
func (s *Set) settleRepeat(ctx context.Context, d Definition, w flow.Write, r *repeated) error {
	stats := s.statsOf(d.Name)
	if !r.changed || d.IgnoresChanges {
		s.logger.Debug("a repeat is not stored", "store", d.Name, "first", r.first)
		stats.repeats.Add(1)
		s.trackRepeat(d.Name, w, r.first)
		return nil
	}
	reason := "an earlier request had the same idempotency key and another body"
	if r.first != "" {
		reason += "; its ID is " + r.first
	}
	parked := message.WithFailure(w.Record, sdk.ChangedRepeat, &sdk.Failure{Store: d.Name, At: time.Now().UTC(), Error: reason})
	// After a replay, a backend must take it neither for the first message nor for another part, but
	// must recognise it if the caller has sent this body twice.
	parked.ID = flow.DeriveID(r.first, fmt.Sprintf("%x-%x", digestOfTexts(d.Name, r.write.key, r.write.part), r.write.note.body))
	name := d.Name + FailedSuffix
	err := s.Park(ctx, name, d.Name, parked)
	if err != nil {
		return fmt.Errorf("park a repeat whose body has changed: %w", err)
	}
	s.Track.Record(parked, track.Event{At: parked.Failure.At, Kind: track.Parked, Store: name, Error: reason, Origin: r.first})
	s.logger.Warn("a repeat with another body is parked", "id", parked.ID, "first", r.first, "store", name)
	stats.repeats.Add(1)
	return nil
}
