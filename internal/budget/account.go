// Package budget is the one account of the memory that input can claim: bodies, replies, parsed
// trees, what flows build from them, and Wasm instances.
//
// Each piece of work has a [Claim] on the [Account], takes bytes before it allocates them, and
// releases the claim when it ends. Taking never waits, so the account cannot deadlock. It fails with
// [ErrBusy] if the bytes are not free now, and with [ErrTooLarge] if they never will be.
//
// The account has three pools, so that one kind of work cannot shut out another:
//
//   - The small pool has the first bytes of each claim, which are all that most messages need.
//   - The large pool has the rest. Work that is cheap to refuse is refused first: see [priority].
//   - The stored pool has the messages that processors have read from their stores.
//
// A nil *Account gives nil claims, and a nil *Claim counts nothing and refuses nothing.
package budget

import (
	"slices"
	"sync"
	"sync/atomic"
)

// smallClaim is how much of each claim may come from the small pool.
const smallClaim = 256 << 10

// share is a part of the limit, in sixteenths.
type share int64

const (
	smallPool  share = 1
	storedPool share = 4
	largePool  share = 11
	// oneClaim is less than a claim could get from an idle account, so that work which is told to
	// try again does not need all other work to stop.
	oneClaim share = 8
)

// priority is how full the large pool may be after a take.
type priority = share

const (
	// arriving is a request's body. Its caller still has it, and can send it again.
	arriving priority = 5
	// working is what is built from a message, and Wasm instances.
	working priority = 9
	// finishing is a backend's reply, and all work after a hand-off, which a refusal would repeat.
	finishing priority = largePool
)

// Account bounds the bytes of all its claims together. Its methods may be called concurrently.
type Account struct {
	limit, maxBody int64
	// small and stored are the bytes in use in those pools.
	small, stored  atomic.Int64
	busy, tooLarge atomic.Int64

	mu sync.Mutex
	// large is the bytes in use in the large pool.
	large      int64
	reclaimers []*reclaimer
	// These are the large bodies that take turns. See turn.go.
	requests, replies line
}

type reclaimer struct{ free func(bytes int64) }

// NewAccount returns an account of limit bytes, for bodies of up to maxBody bytes each.
func NewAccount(limit, maxBody int64) *Account {
	return &Account{limit: limit, maxBody: maxBody}
}

// MaxBody is the size of the largest body, or 0 for a nil account.
func (a *Account) MaxBody() int64 {
	if a == nil {
		return 0
	}
	return a.maxBody
}

// MaxClaim is the most that one claim may hold.
func (a *Account) MaxClaim() int64 { return a.bytes(oneClaim) }

func (a *Account) bytes(s share) int64 { return a.limit / 16 * int64(s) }

// Stats is the state of an account.
type Stats struct {
	// Limit and InUse are in bytes.
	Limit, InUse int64
	// Busy and TooLarge count the takes that were refused with [ErrBusy] and [ErrTooLarge].
	Busy, TooLarge int64
}

// Stats returns the state of the account now.
func (a *Account) Stats() Stats {
	a.mu.Lock()
	defer a.mu.Unlock()
	return Stats{
		Limit: a.limit, InUse: a.small.Load() + a.stored.Load() + a.large,
		Busy: a.busy.Load(), TooLarge: a.tooLarge.Load(),
	}
}

// AddStored counts messages that have been read from a store, or uncounts them if bytes is negative.
// It cannot fail, since their size is known only once they are in memory.
func (a *Account) AddStored(bytes int64) {
	if a != nil {
		a.stored.Add(bytes)
	}
}

// StoredIsFull reports whether readers of stores should make do with the messages that they have.
func (a *Account) StoredIsFull() bool { return a != nil && a.stored.Load() >= a.bytes(storedPool) }

// OnShort registers a function that frees idle memory, and returns one that removes it.
//
// Before a take is refused, free is called with the bytes that are lacking. It should release claims
// on about that many, if it has them idle, before it returns. It runs on the goroutine that takes,
// perhaps on several at once. So it must not block or take, and whoever calls [Claim.Take] must not
// hold a lock that free needs.
func (a *Account) OnShort(free func(bytes int64)) (remove func()) {
	if a == nil {
		return func() {}
	}
	added := &reclaimer{free: free}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.reclaimers = append(slices.Clip(a.reclaimers), added)
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.reclaimers = slices.DeleteFunc(slices.Clone(a.reclaimers), func(r *reclaimer) bool { return r == added })
	}
}

// makeRoom asks for idle memory until bytes more would leave the large pool within a share of the
// limit, and reports whether they would.
func (a *Account) makeRoom(bytes int64, within share) bool {
	lacking := func() int64 {
		a.mu.Lock()
		defer a.mu.Unlock()
		return a.large + bytes - a.bytes(within)
	}
	a.mu.Lock()
	reclaimers := a.reclaimers
	a.mu.Unlock()
	for _, r := range reclaimers {
		if n := lacking(); n > 0 {
			r.free(n)
		}
	}
	return lacking() <= 0
}

func (a *Account) takeSmall(bytes int64) bool {
	for {
		used := a.small.Load()
		if used+bytes > a.bytes(smallPool) {
			return false
		}
		if a.small.CompareAndSwap(used, used+bytes) {
			return true
		}
	}
}

func (a *Account) takeLarge(bytes int64, p priority) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.large+bytes > a.bytes(p) {
		return false
	}
	a.large += bytes
	return true
}

func (a *Account) giveLarge(bytes int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.large -= bytes
	a.startTurns()
}
