package store

import (
	"errors"
	"sync"
	"time"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/track"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/sdk"
)

// ParamTrackKey is the expression that gives a message's business key, on a store of any class.
const ParamTrackKey = "track.key"

// withBusinessKey returns a write's record with the store's track.key, unless it has a key already. A
// part in which the expression finds nothing gets the key of the whole.
func (s *Set) withBusinessKey(d Definition, w flow.Write) *sdk.Record {
	if d.TrackKey == nil || message.BusinessKey(w.Record) != "" {
		return w.Record
	}
	key, err := s.businessKey(d, func(env *flow.Env) *message.Message { return env.FromRecord(w.Record) })
	if key == "" && w.Whole != nil {
		key = s.businessKeyOfWhole(d, w)
	}
	if key == "" && err != nil && !errors.Is(err, budget.ErrBusy) {
		s.logger.Warn("a store's expression cannot be evaluated, so the message is stored without its value",
			"store", d.Name, "parameter", ParamTrackKey, "id", w.Record.ID, "error", err)
	}
	return message.WithBusinessKey(w.Record, key)
}

// wholeInStore is the key under which a flow remembers the business key of a message that it has split.
type wholeInStore struct {
	whole *message.Message
	store string
}

func (s *Set) businessKeyOfWhole(d Definition, w flow.Write) string {
	once, _ := w.Memo.LoadOrStore(wholeInStore{w.Whole, d.Name}, sync.OnceValue(func() string {
		// An expression that was written for a part need not suit the whole.
		key, _ := s.businessKey(d, func(*flow.Env) *message.Message { return w.Whole.Copy() })
		return key
	}))
	return once.(func() string)()
}

// businessKey works under a claim of its own, so that a lack of memory costs the key and not the message.
func (s *Set) businessKey(d Definition, read func(*flow.Env) *message.Message) (key string, err error) {
	env, leave := s.env()
	defer leave()
	memory := env.Memory.NewClaim()
	defer memory.Release()
	err = flow.Guard(s.logger, func() (err error) {
		key, err = keyOf(env, d.TrackKey, memory, read(env))
		return err
	})
	return key, err
}

// TrackMoves returns [Set.Track] for those who move messages. They do not see the key that a store gives
// a message which had none, so it adds that to their events.
func (s *Set) TrackMoves() track.Recorder { return moveRecorder{s} }

type moveRecorder struct{ stores *Set }

func (m moveRecorder) Record(r *sdk.Record, e track.Event) {
	isMove := e.Kind == track.Parked || e.Kind == track.Moved || e.Kind == track.Replayed
	if isMove && message.BusinessKey(r) == "" {
		if d := m.stores.definition(e.Store); d.TrackKey != nil {
			// The write has logged any error.
			key, _ := m.stores.businessKey(d, func(env *flow.Env) *message.Message { return env.FromRecord(r) })
			r = message.WithBusinessKey(r, key)
		}
	}
	m.stores.Track.Record(r, e)
}

// trackStored records a flow's write, which began at a time.
func (s *Set) trackStored(store string, w flow.Write, began time.Time) {
	e := track.Event{At: began, Kind: track.Stored, Store: store, Left: w.Leaves, Origin: w.Origin}
	switch f := w.Record.Failure; {
	case f != nil:
		e.Kind = track.Parked
		e.Processor = f.Processor
		e.Status = f.Status
		e.Error = f.Error
	case w.Leaves != "":
		e.Kind = track.Moved
	}
	s.Track.Record(w.Record, e)
}

// trackRepeat records a repeat in the story of the message that the first request stored.
func (s *Set) trackRepeat(store string, w flow.Write, first string) {
	repeated := *w.Record
	e := track.Event{Kind: track.Repeat, Store: store, Origin: w.Origin}
	if first != "" && w.IDIn != nil {
		repeated.ID = w.IDIn(first)
		e.Origin = first
	}
	s.Track.Record(&repeated, e)
}
