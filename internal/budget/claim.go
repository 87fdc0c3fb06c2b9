package budget

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"
)

// Claim is the bytes that one piece of work holds, such as a flow or a Wasm instance. Its methods
// may be called concurrently.
//
// Work that builds and drops many things need not give each back. It takes for all that it builds,
// and now and then calls [Claim.Trim] with the size of what it still has.
type Claim struct {
	*family
	// parent is nil unless the claim is a branch.
	parent *Claim
	// loose is the bytes that Give and Trim may hand back, and pinned those that only Release does.
	loose, pinned int64
	// trimmed is what was loose after the last Trim.
	trimmed int64
}

// family is what a claim shares with its branches. mu guards the fields of all those claims too.
type family struct {
	account *Account
	root    Claim
	// refusal is the first ErrBusy, or the error given to Fail.
	refusal atomic.Pointer[LimitError]

	mu sync.Mutex
	// used is the sum of the claims. The pools are charged that, or reserved if it is more.
	used, reserved int64
	// small and large are the bytes held in each pool.
	small, large int64
	priority     priority
}

// NewClaim returns a claim that holds nothing.
func (a *Account) NewClaim() *Claim {
	if a == nil {
		return nil
	}
	f := &family{account: a, priority: working}
	f.root.family = f
	return &f.root
}

// Branch returns a claim for a part of the work. It can be released alone, but counts towards the
// same [Account.MaxClaim], and is released with the claim that [Account.NewClaim] gave.
func (c *Claim) Branch() *Claim {
	if c == nil {
		return nil
	}
	return &Claim{family: c.family, parent: c}
}

// Take adds bytes to the claim without waiting. If it fails, the claim holds what it did, and the
// error is a [LimitError].
func (c *Claim) Take(bytes int64) error { return c.remember(c.take(bytes, working)) }

// remember keeps an error for [Claim.Refusal], and returns it.
func (c *Claim) remember(err error) error {
	if errors.Is(err, ErrBusy) {
		c.Fail(err)
	}
	return err
}

func (c *Claim) take(bytes int64, p priority) error {
	if c == nil || bytes <= 0 {
		return nil
	}
	for reclaimed := false; ; reclaimed = true {
		c.mu.Lock()
		if bytes > c.account.MaxClaim()-c.used {
			c.mu.Unlock()
			return c.account.refuseTooLarge()
		}
		needed := c.used + bytes
		p = c.priorityFor(needed, p)
		if c.grow(needed, p) {
			c.used = needed
			c.loose += bytes
			c.mu.Unlock()
			return nil
		}
		c.mu.Unlock()
		if reclaimed {
			return c.account.refuseBusy(needed)
		}
		c.account.makeRoom(bytes, p)
	}
}

// priorityFor raises a take's own priority to that of the claim. A small request is not refused
// along with the large ones, even if the small pool is full.
func (f *family) priorityFor(needed int64, own priority) priority {
	if own == arriving && needed > smallClaim {
		return own
	}
	return max(own, f.priority)
}

// grow has the pools charged at least total. The caller holds mu.
func (f *family) grow(total int64, p priority) bool {
	switch more := total - f.small - f.large; {
	case more <= 0:
	case f.small+more <= smallClaim && f.account.takeSmall(more):
		f.small += more
	case f.account.takeLarge(more, p):
		f.large += more
	default:
		return false
	}
	return true
}

// shrink hands the pools what is neither used nor reserved. The caller holds mu.
func (f *family) shrink() {
	spare := f.small + f.large - max(f.used, f.reserved)
	large := min(spare, f.large)
	if large > 0 {
		f.large -= large
		f.account.giveLarge(large)
	}
	if small := spare - large; small > 0 {
		f.small -= small
		f.account.small.Add(-small)
	}
}

// Reserve sets bytes aside until the claim is released, so that takes up to that total cannot fail.
// More than [Account.MaxClaim] counts as that. It is for work that has been refused half way before.
func (c *Claim) Reserve(bytes int64) error {
	if c == nil || bytes <= 0 {
		return nil
	}
	bytes = min(bytes, c.account.MaxClaim())
	c.account.makeRoom(bytes, working)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.grow(bytes, c.priority) {
		return c.remember(c.account.refuseBusy(bytes))
	}
	c.reserved = max(c.reserved, bytes)
	return nil
}

// Favour has the claim refused last from now on. It is for work that has had an effect outside esb.
func (c *Claim) Favour() {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.priority = finishing
}

// Fail makes the error of a Take the claim's [Claim.Refusal], for code that cannot return it.
func (c *Claim) Fail(err error) {
	if limit, is := errors.AsType[*LimitError](err); is && c != nil {
		c.refusal.CompareAndSwap(nil, limit)
	}
}

// Refusal returns the first error with [ErrBusy] from a Take or a Reserve of the claim or a relative,
// or the one given to [Claim.Fail], or nil. Code that takes an unreadable body for an empty one would
// otherwise act differently when esb is busy.
func (c *Claim) Refusal() error {
	if c == nil {
		return nil
	}
	if err := c.refusal.Load(); err != nil {
		return err
	}
	return nil
}

// Give hands back some of the claim's bytes, or all that are not pinned if those are fewer.
func (c *Claim) Give(bytes int64) {
	if c == nil || bytes <= 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.give(min(bytes, c.loose))
}

// give hands back loose bytes. The caller holds mu.
func (c *Claim) give(bytes int64) {
	c.loose -= bytes
	c.trimmed = min(c.trimmed, c.loose)
	// A branch may outlive the release of its root, which has handed its bytes back already.
	c.used = max(c.used-bytes, 0)
	c.shrink()
}

// trimAfter is how much a claim must have grown for Trim to measure again.
const trimAfter = 64 << 10

// Trim hands back the bytes, other than pinned ones, beyond what size returns. It calls size only if
// the claim has grown enough for that to be worth its cost.
func (c *Claim) Trim(size func() int64) {
	if c == nil {
		return
	}
	c.mu.Lock()
	grown := c.loose - c.trimmed
	worthIt := grown > trimAfter+c.trimmed/64
	c.mu.Unlock()
	if !worthIt {
		return
	}
	kept := size()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.give(max(c.loose-kept, 0))
	c.trimmed = c.loose
}

// All stands for all of a claim's bytes that are not pinned yet.
const All = math.MaxInt64

// PinTo moves up to so many bytes to a claim of the same family, or to the claim itself, where they
// stay until that is released or unpins them. It returns how many it moved. It is for what lives on
// somewhere that the size given to [Claim.Trim] does not cover.
func (c *Claim) PinTo(owner *Claim, bytes int64) int64 {
	if c == nil {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	bytes = min(bytes, c.loose)
	c.loose -= bytes
	c.trimmed = min(c.trimmed, c.loose)
	owner.pinned += bytes
	return bytes
}

// Pin is PinTo the claim itself.
func (c *Claim) Pin(bytes int64) int64 { return c.PinTo(c, bytes) }

// Unpin undoes a Pin, given what that returned.
func (c *Claim) Unpin(bytes int64) { c.UnpinTo(c, bytes) }

// UnpinTo is Unpin, but gives the bytes to a claim of the same family.
func (c *Claim) UnpinTo(owner *Claim, bytes int64) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	bytes = min(bytes, c.pinned)
	c.pinned -= bytes
	owner.loose += bytes
}

// Release hands back all of the claim's bytes. The claim may be used, or released, again.
func (c *Claim) Release() {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.parent == nil {
		c.used = 0
		c.reserved = 0
	}
	c.loose += c.pinned
	c.pinned = 0
	c.give(c.loose)
}

// Held is the bytes that the claim holds, without those of its branches.
func (c *Claim) Held() int64 {
	if c == nil {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.loose + c.pinned
}

// IsHeavy reports whether the claim and its relatives hold so much that work which could run side
// by side should take turns.
func (c *Claim) IsHeavy() bool {
	if c == nil {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.used > c.account.MaxClaim()/2
}

// Exceeds reports whether no claim could ever take so many bytes, so that measuring may stop.
func (c *Claim) Exceeds(bytes int64) bool { return c != nil && bytes > c.account.MaxClaim() }
