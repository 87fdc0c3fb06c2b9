package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/esb/esb/sdk"
)

// A look at a [Taker]'s queue goes through the store's own subscription, which keeps what it is delivered.
// To give some messages back while it holds older ones would change the order of a quorum queue.

const (
	// A look takes no more once it has shown so much.
	maxLook      = 2000
	maxLookBytes = 256 << 20

	// Another node that has the lock may only be looking too, or leaving.
	lockTries    = 10
	lockInterval = 50 * time.Millisecond
)

var (
	errElsewhere         = errors.New("another node delivers from this queue in order, which a look from here would disturb; look from that node")
	errSubscriptionEnded = fmt.Errorf("%w: the subscription ended during the look", sdk.ErrUnavailable)
)

type showFunc func(r *sdk.Record, unreadable error) (more bool)

func (s *Store) scanByTaking(ctx context.Context, inspecting Link, show showFunc) error {
	for tries := 1; ; tries++ {
		s.joining.Lock()
		if f := s.subscription(); f != nil {
			s.joining.Unlock()
			return f.scanHeld(ctx, inspecting, show)
		}
		err := s.scanAlone(ctx, inspecting, show)
		s.joining.Unlock()
		switch {
		case !errors.Is(err, ErrTaken):
			return err
		case tries == lockTries:
			return &hiddenError{errElsewhere}
		}
		time.Sleep(lockInterval)
	}
}

// scanAlone subscribes for as long as the look lasts. The caller holds joining.
func (s *Store) scanAlone(ctx context.Context, inspecting Link, show showFunc) error {
	if f := s.feed; f != nil && f.alive.Err() != nil {
		<-f.ended
	}
	depth, err := inspecting.Depth(ctx, false)
	if err != nil || depth.Messages == 0 && !depth.AtLeast {
		return err
	}
	if err := inspecting.(Taker).WhyNotLook(); err != nil {
		return &hiddenError{err}
	}
	f := s.newFeed(true)
	defer f.stop(errConsumerClosed)
	if err := f.subscribe(ctx); err != nil {
		return err
	}
	defer f.dropReady()
	defer f.link.Close()
	if err := f.putInOrder(ctx); err != nil {
		return err
	}
	return f.scanHeld(ctx, inspecting, show)
}

// scanHeld shows what the feed holds, and then takes more.
func (f *feed) scanHeld(ctx context.Context, inspecting Link, show showFunc) error {
	select {
	case <-f.inOrder:
	case <-f.alive.Done():
		return errSubscriptionEnded
	case <-ctx.Done():
		return ctx.Err()
	}
	var last sdk.Receipt
	var count, size int
	for more := true; ; {
		batch := f.heldAfter(last)
		for _, d := range batch {
			record, err := f.recordOf(d)
			if f.alive.Err() != nil {
				return errSubscriptionEnded
			}
			if err != nil || !show(record, d.Unreadable) {
				return err
			}
			last = d.Receipt
			count++
			size += d.size
		}
		switch {
		case len(batch) > 0:
			continue
		case !more:
			return checkNoneHeldElsewhere(ctx, inspecting)
		case count >= maxLook || size >= maxLookBytes:
			return ErrHidden
		}
		var err error
		more, err = f.takeMoreToShow(ctx, inspecting, count)
		if err != nil {
			return err
		}
	}
}

// checkNoneHeldElsewhere is for a look that has taken all that it can.
func checkNoneHeldElsewhere(ctx context.Context, inspecting Link) error {
	depth, err := inspecting.Depth(ctx, true)
	if err == nil && depth.AtLeast {
		return ErrHeldElsewhere
	}
	return err
}

func (f *feed) heldAfter(last sdk.Receipt) []*delivery {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(f.held(), func(d *delivery) bool { return d.Receipt <= last })
}

func (f *feed) takeMoreToShow(ctx context.Context, inspecting Link, shown int) (came bool, err error) {
	taker := f.link.(Taker)
	if refusal := taker.WhyNotLook(); refusal != nil {
		// The refusal is no news if the queue has no more.
		depth, err := inspecting.Depth(ctx, true)
		if err == nil && depth.Messages == 0 {
			return false, nil
		}
		return false, &hiddenError{refusal}
	}
	f.mu.Lock()
	ahead := f.ahead()
	f.mu.Unlock()
	return taker.TakeMore(ctx, min(max(shown, firstWindow), ahead))
}

// hiddenError is an [ErrHidden] and an [sdk.ErrHidden], with its reason.
type hiddenError struct{ error }

func (*hiddenError) Is(target error) bool { return target == ErrHidden || target == sdk.ErrHidden }
