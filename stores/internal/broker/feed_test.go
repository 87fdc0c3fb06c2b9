package broker

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/esb/esb/sdk"
)

// lockedQueue is a link to an empty queue, which another node may consume.
type lockedQueue struct {
	Link
	taken *atomic.Bool
}

func (q lockedQueue) Subscribe(context.Context, bool, int, func(*Message)) error {
	if q.taken.Load() {
		return ErrTaken
	}
	return nil
}

func (lockedQueue) Depth(context.Context, bool) (sdk.Depth, error) { return sdk.Depth{}, nil }
func (lockedQueue) Done() <-chan struct{}                          { return nil }
func (lockedQueue) Err() error                                     { return nil }
func (lockedQueue) Close()                                         {}

func TestANodeSaysThatItStandsByUntilItTakesOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := lockedQueue{taken: new(atomic.Bool)}
		queue.taken.Store(true)
		s := Open(Config{
			Dial:      func(context.Context, bool) (Link, error) { return queue, nil },
			Exclusive: func(sdk.ConsumerConfig) bool { return true },
			Logger:    slog.New(slog.DiscardHandler),
		})
		defer s.Close()
		wantElsewhere := func(when string, want int) {
			depth, err := s.Count(t.Context())
			if err != nil || depth.Partitions != want || depth.PartitionsElsewhere != want {
				t.Errorf("%s: got %+v, %v", when, depth, err)
			}
		}
		wantElsewhere("with no consumer", 0)
		if _, err := s.Consume(t.Context(), sdk.ConsumerConfig{}); err != nil {
			t.Fatal(err)
		}
		wantElsewhere("while another node consumes", 1)
		queue.taken.Store(false)
		time.Sleep(2 * standbyInterval)
		wantElsewhere("once that has gone", 0)
	})
}
