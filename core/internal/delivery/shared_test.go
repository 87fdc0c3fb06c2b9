package delivery

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/esb/esb/sdk"
)

type fakeKeeper struct {
	mu    sync.Mutex
	state []byte
	err   error
}

func (k *fakeKeeper) set(state string, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.state, k.err = []byte(state), err
}

func (k *fakeKeeper) SaveState(_ context.Context, _ string, state []byte) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.err == nil {
		k.state = state
	}
	return k.err
}

func (k *fakeKeeper) LoadState(context.Context, string) ([]byte, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.state, k.err
}

// These are format 1, which every later release reads.
const (
	sharedOff = `{"version":1,"state":"deactivated","reason":"by another node","since":"1999-01-01T00:00:00Z"}`
	sharedOn  = `{"version":1,"state":"active","since":"1999-01-02T00:00:00Z"}`
)

func TestANodeDeliversNothingUntilItKnowsTheSharedStateAndThenObeysIt(t *testing.T) {
	bubble(t, func(r *rig) {
		keeper := &fakeKeeper{err: sdk.ErrUnavailable}
		r.shared = keeper
		r.store.add("A")
		r.start()
		for _, state := range []string{`{"version":2,"state":"active"}`, sharedOff} {
			r.pass(time.Minute)
			keeper.set(state, nil)
		}
		r.pass(time.Minute)
		r.wantState(Deactivated, "by another node")
		r.wantSent("")
		keeper.set(sharedOn, nil)
		r.pass(shareEvery)
		r.wantSent("A1")
	})
}

func TestAnOrderGivenWhileTheStoreIsAwayHoldsAndIsSharedLater(t *testing.T) {
	bubble(t, func(r *rig) {
		keeper := &fakeKeeper{state: []byte(sharedOn)}
		r.shared = keeper
		r.start()
		keeper.set(sharedOn, sdk.ErrUnavailable)
		r.equal("not shared", errors.Is(r.Deactivate("maintenance"), sdk.ErrUnavailable), true)
		r.restart()
		keeper.set(sharedOn, nil)
		r.store.add("A")
		r.pass(time.Minute)
		r.dir = t.TempDir()
		r.restart()
		r.wantState(Deactivated, "maintenance")
		r.wantSent("")
	})
}
