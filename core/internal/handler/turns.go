package handler

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"
)

// These bound the requests that wait for a password check: in all, from one address, and in time.
const (
	maxWaiting          = 512
	maxWaitingByAddress = 128
	maxWait             = 5 * time.Second
)

var errNoTurn = errors.New("too many passwords are waiting to be checked")

// turns lets a few password checks run at a time. Each address has one place in the line for those, so a
// flood from one delays another's caller by a single check.
type turns struct {
	running chan struct{}

	mu      sync.Mutex
	waiting int
	lanes   map[netip.Prefix]*lane
}

// lane is the requests from one address. The one that has sent to first is in the common line, or running.
type lane struct {
	first   chan struct{}
	waiting int
}

func newTurns(atOnce int) *turns {
	return &turns{running: make(chan struct{}, atOnce), lanes: map[netip.Prefix]*lane{}}
}

// await waits for a turn, which lasts until leave is called.
func (t *turns) await(ctx context.Context, address netip.Prefix) (leave func(), err error) {
	own := t.join(address)
	if own == nil {
		return nil, errNoTurn
	}
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	if !enter(ctx, own.first) {
		t.quit(address)
		return nil, errNoTurn
	}
	if !enter(ctx, t.running) {
		<-own.first
		t.quit(address)
		return nil, errNoTurn
	}
	return func() {
		<-t.running
		<-own.first
		t.quit(address)
	}, nil
}

func enter(ctx context.Context, places chan<- struct{}) bool {
	select {
	case places <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

// join returns nil if there is no room.
func (t *turns) join(address netip.Prefix) *lane {
	t.mu.Lock()
	defer t.mu.Unlock()
	own := t.lanes[address]
	if t.waiting >= maxWaiting || own != nil && own.waiting >= maxWaitingByAddress {
		return nil
	}
	if own == nil {
		own = &lane{first: make(chan struct{}, 1)}
		t.lanes[address] = own
	}
	own.waiting++
	t.waiting++
	return own
}

func (t *turns) quit(address netip.Prefix) {
	t.mu.Lock()
	defer t.mu.Unlock()
	own := t.lanes[address]
	own.waiting--
	t.waiting--
	if own.waiting == 0 {
		delete(t.lanes, address)
	}
}
