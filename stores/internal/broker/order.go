package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/esb/esb/sdk"
)

// A quorum queue puts the messages that it takes back behind those that it took back earlier. After a
// consumer has held 0 to 19, and another only 0 to 7, it delivers 8 to 19, 0 to 7, and then the new ones.
//
// Its count of returns tells the true order. As long as one consumer at a time takes from the front and
// gives back in the order it took, an older message has been returned more often than a younger one, or
// as often and lies before it. So a feed takes all that were ever returned, and sorts them.

// givenBack describes the returned messages of a queue, by their number and the first of them.
type givenBack struct {
	count        int
	firstMark    uint64
	firstReturns int
}

// putInOrder opens the feed to its consumers once it has the oldest message first.
func (f *feed) putInOrder(ctx context.Context) error {
	if taker, takes := f.link.(Taker); takes {
		if err := f.takeReturned(ctx, taker); err != nil {
			return err
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	slices.SortStableFunc(f.ready, func(a, b *delivery) int { return cmp.Compare(b.returns, a.returns) })
	var receipt sdk.Receipt
	for _, d := range f.ready {
		receipt++
		d.Receipt = receipt
	}
	close(f.inOrder)
	f.announce()
	return nil
}

func (f *feed) takeReturned(ctx context.Context, taker Taker) error {
	counted, err := taker.AwaitReturns(ctx)
	if err != nil || !counted {
		return err
	}
	for {
		n := f.returnedToTake()
		if n == 0 {
			return nil
		}
		came, err := taker.TakeMore(ctx, n)
		if errors.Is(err, ErrHidden) {
			return nil
		}
		if err != nil || !came {
			return err
		}
	}
}

// returnedToTake is how many more messages to ask for, or 0 if the feed has all the returned ones.
func (f *feed) returnedToTake() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	have := len(f.ready)
	if have == 0 {
		return firstWindow
	}
	// A new message comes after all the returned ones. But the first window may have been filled before
	// the queue had noticed an earlier consumer's end, as it does late after the broker's restart.
	if f.ready[have-1].returns == 0 && have > firstWindow {
		return 0
	}
	// Each new message that a search takes is one more for the next search. So there is none if the
	// first message shows that nobody has been at the queue since this store was.
	if first := f.ready[0]; first.mark == f.givenBack.firstMark && first.returns == f.givenBack.firstReturns {
		return max(f.givenBack.count-have, 0)
	}
	return min(max(have/4, firstWindow), readAhead)
}

// noteGivenBack is called with mu held, as the feed ends. The broker may not have heard of an
// acknowledgement, so after any the number is not known.
func (f *feed) noteGivenBack() {
	if !f.subscribed {
		return
	}
	f.givenBack = givenBack{}
	all := f.held()
	if len(all) == 0 || f.acked || !isClosed(f.inOrder) {
		return
	}
	first := slices.MinFunc(all, func(a, b *delivery) int { return cmp.Compare(a.arrival, b.arrival) })
	f.givenBack = givenBack{count: len(all), firstMark: first.mark, firstReturns: first.returns + 1}
}
