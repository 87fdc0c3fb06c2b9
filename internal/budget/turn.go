package budget

import (
	"container/list"
	"context"
	"io"
	"time"
)

// Large bodies take turns. If hundreds were read at once, they would fill the account between them
// and most would be refused half way: a caller would send its bytes again and again, and a backend
// would have done its work for nothing.
//
// This is the only wait in the package, and it cannot deadlock: a body waits only while its claim is
// as small as those of the small pool, and only for a bounded time. The length that a body announces
// can make another wait, but is charged to nothing.

const (
	// replyShare is how full the large pool may be once the replies that have their turn are read.
	// It is above what requests can fill, and leaves room for what flows build from the replies.
	replyShare share = 7

	// A body that takes longer than turnStall for turnProgress bytes no longer makes others wait.
	turnStall    = time.Second
	turnProgress = 256 << 10
	// A body that waits looks again at whether it should after each turnCheck.
	turnCheck      = 2 * time.Second
	maxRequestWait = 10 * time.Second
	maxReplyWait   = 30 * time.Second
)

// line is the bodies of one kind that wait for their turn. The account's mu guards it.
type line struct {
	waiting list.List
	// ended counts the turns that did not stall, which shows whether the line moves.
	ended int
	// expected is the bytes that the bodies which have their turn may yet take.
	expected int64
}

// turn is one body that may turn out large.
type turn struct {
	claim  *Claim
	reader io.Reader
	line   *line
	// await returns when the body is to be read. It is called once taken is above freeBytes.
	await            func() error
	taken, freeBytes int64
	// stall is nil until the turn has come. It ends that, unless progress reaches turnProgress first.
	stall    *time.Timer
	progress int

	// The account's mu guards the rest. remaining is the bytes that the body may yet take, which
	// are in the line's expected while it is running.
	remaining int64
	running   bool
	// jumped is set if it went ahead without its turn.
	jumped bool
	// place is its place in the line, and started is closed when it leaves that to run.
	place   *list.Element
	started chan struct{}
}

// newTurn is for a body of the given length, or -1 if that is not known.
func (c *Claim) newTurn(r io.Reader, length int64, in *line) *turn {
	if length < 0 {
		// Most of these turn out small, and need no turn.
		return &turn{claim: c, reader: r, line: in, remaining: c.account.maxBody, freeBytes: smallClaim / 2}
	}
	return &turn{claim: c, reader: r, line: in, remaining: length, freeBytes: firstIfAnnounced}
}

func (t *turn) Read(p []byte) (int, error) {
	n, err := t.reader.Read(p)
	t.progress += n
	if t.stall != nil && t.progress >= turnProgress {
		t.progress = 0
		t.stall.Reset(turnStall)
	}
	return n, err
}

func (t *turn) take(bytes int64, p priority) error {
	t.taken += bytes
	if t.stall == nil && t.taken > t.freeBytes {
		if err := t.await(); err != nil {
			return err
		}
		t.stall = time.AfterFunc(turnStall, t.leave)
	}
	a := t.claim.account
	a.mu.Lock()
	if t.running && !t.jumped {
		// There was room for all of it, and what other flows have built since is no reason to cut it off.
		p = max(p, working)
	}
	a.mu.Unlock()
	if err := t.claim.take(bytes, p); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	bytes = min(bytes, t.remaining)
	t.remaining -= bytes
	if t.running {
		t.line.expected -= bytes
	}
	return nil
}

// awaitAsRequest waits only while the line moves, so a caller learns quickly that there is no room.
func (t *turn) awaitAsRequest(ctx context.Context) error {
	a := t.claim.account
	ctx, cancel := context.WithTimeout(ctx, maxRequestWait)
	defer cancel()
	for seen := t.join(arriving); !t.wait(ctx); {
		a.mu.Lock()
		moves := t.line.ended != seen && ctx.Err() == nil
		seen = t.line.ended
		// With the pool so empty, those ahead are not sending what they have announced.
		isEmpty := a.large < a.bytes(arriving)/2
		givesUp := !t.running && !moves && !isEmpty
		if givesUp {
			t.line.waiting.Remove(t.place)
			a.startTurns()
		}
		a.mu.Unlock()
		if givesUp {
			return a.refuseBusy(t.remaining)
		}
		if !moves {
			t.goAhead()
		}
	}
	return nil
}

// awaitAsReply refuses nothing: a reply that gets no turn is read all the same, if there is room.
func (t *turn) awaitAsReply(ctx context.Context) {
	patience := maxReplyWait
	if deadline, set := ctx.Deadline(); set {
		// The rest of the time is for reading.
		patience = min(patience, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	t.join(replyShare)
	// Other branches can leave bytes with the claims above this one while it waits.
	for ctx.Err() == nil && t.claim.mayWait() {
		if t.wait(ctx) {
			return
		}
	}
	t.goAhead()
}

// mayWait reports whether the claim and those that wait for it to end hold next to nothing.
func (c *Claim) mayWait() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	held := c.reserved
	for above := c; above != nil; above = above.parent {
		held += above.loose + above.pinned
	}
	return held <= smallClaim
}

// join puts the body in its line, and returns how many turns have ended in that.
func (t *turn) join(within share) int {
	a := t.claim.account
	a.makeRoom(t.remaining, within)
	t.started = make(chan struct{})
	a.mu.Lock()
	defer a.mu.Unlock()
	t.place = t.line.waiting.PushBack(t)
	a.startTurns()
	return t.line.ended
}

// wait reports whether the turn has come within turnCheck, and before ctx has ended.
func (t *turn) wait(ctx context.Context) bool {
	select {
	case <-t.started:
		return true
	case <-ctx.Done():
	case <-time.After(turnCheck):
	}
	return false
}

// goAhead starts the body whether or not its turn has come.
func (t *turn) goAhead() {
	a := t.claim.account
	a.mu.Lock()
	defer a.mu.Unlock()
	if !t.running {
		t.jumped = true
		t.start()
		a.startTurns()
	}
}

// startTurns starts the bodies that there is room for, replies first. The caller holds mu.
func (a *Account) startTurns() {
	if a.startLine(&a.replies, a.bytes(replyShare)) {
		a.startLine(&a.requests, a.bytes(arriving)-a.replies.expected)
	}
}

// startLine reports whether it has started all that waited. The caller holds mu.
func (a *Account) startLine(l *line, within int64) bool {
	for l.waiting.Len() > 0 {
		t := l.waiting.Front().Value.(*turn)
		if a.large+l.expected+t.remaining > within {
			return false
		}
		t.start()
	}
	return true
}

// start gives a waiting body its turn. The caller holds the account's mu.
func (t *turn) start() {
	t.line.waiting.Remove(t.place)
	t.line.expected += t.remaining
	t.running = true
	close(t.started)
}

// leave lets others have the room that the body has not taken.
func (t *turn) leave() {
	a := t.claim.account
	a.mu.Lock()
	defer a.mu.Unlock()
	if t.running {
		t.running = false
		t.line.expected -= t.remaining
		a.startTurns()
	}
}

func (t *turn) end() {
	if t.stall == nil {
		return
	}
	if t.stall.Stop() {
		a := t.claim.account
		a.mu.Lock()
		t.line.ended++
		a.mu.Unlock()
	}
	t.leave()
}
