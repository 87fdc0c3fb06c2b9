//go:build !race

package scheduler

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

// This file is all that surrounds a scheduler in the simulation: a store, a processor, a backend and
// a clock. Each action is done in stages, so that other events can come between any two.

const maxAttempts = 3

// account is the truth about a message.
type account struct {
	number int
	key    string
	// A bad message is refused every time, and so is any batch that it is in.
	bad bool
	// The processor defers the first attempt of one that is postponed.
	postponed bool

	// ends counts its hand-offs and removals.
	ends int
	// failures counts its failed sends, and failedAlone says that the last was not in a batch.
	failures    int
	failedAlone bool
	// earliest is the end of the wait that was first chosen after its last failure.
	earliest time.Duration
}

// call is an action that is under way.
type call struct {
	action Action
	// answer is set once it has had its effect.
	answer func()
}

type world struct {
	t      *testing.T
	random *rand.Rand
	config Config
	// faulty allows crashes and revocations. Without them, nothing may be repeated.
	faulty bool
	// badStatus is the backend's answer to a bad message, and givesUp says that attempts end in a deactivation.
	badStatus int
	givesUp   bool

	elapsed, clockError time.Duration
	// downUntil ends an outage of the backend, and fullUntil one of the store's room for retries.
	downUntil, fullUntil time.Duration
	calm                 bool

	store    storeModel
	accounts []*account
	s        *Scheduler
	calls    []*call
	wakeAt   time.Time
	// open is set while the scheduler has consumers.
	open                      bool
	paused, deactivated, held bool
	activeSince               time.Time
	blocker                   *account
	// unacknowledged counts the hand-offs on these consumers that are still in the store.
	unacknowledged int

	// mayRepeat counts the messages that a fault has found handed off, or copied, and still in their place.
	mayRepeat int
	// wasFull is set once the store has refused to save attempts, which may cost a count or a wait.
	wasFull bool
	// lastRequest is when the last one began.
	lastRequest time.Duration
	totals      *totals
}

// totals counts what happened, to show that the simulation reaches it.
type totals struct {
	steps, batches, deferrals, probes, refusals, releases, parked, repeats, resumed int
}

func (w *world) failf(format string, args ...any) {
	w.t.Helper()
	w.t.Fatalf("after %v, with %+v: %s", w.elapsed, w.config, fmt.Sprintf(format, args...))
}

func (w *world) now() time.Time {
	return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).Add(w.elapsed + w.clockError)
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *world) add() {
	a := &account{number: len(w.accounts), bad: w.oneIn(25)}
	if w.config.Keyed {
		a.key = "k" + strconv.Itoa(w.random.IntN(1+w.random.IntN(12)))
	}
	a.postponed = w.config.Plan.First.Action == "" && w.config.DefersRetries && w.oneIn(10)
	w.accounts = append(w.accounts, a)
	w.store.records[Queued] = append(w.store.records[Queued], &storedRecord{account: a})
}

func (w *world) accountOf(m *Message) *account {
	number, _ := strconv.Atoi(m.Lease.Record.ID)
	return w.accounts[number]
}

// next starts what the scheduler wants done, and closes the consumers once it has no use for them.
func (w *world) next() {
	if !w.open {
		return
	}
	var actions []Action
	actions, w.wakeAt = w.s.Next(w.now())
	if !w.wakeAt.IsZero() && !w.wakeAt.After(w.now()) {
		w.failf("the scheduler asks to be woken at once")
	}
	for _, a := range actions {
		if _, isNotice := a.(*Notice); !isNotice {
			w.checkStart(a)
			w.calls = append(w.calls, &call{action: a})
		}
	}
	if w.s.Done() {
		if unconfirmed := w.close(); unconfirmed > 0 && !w.faulty {
			w.failf("%d messages were left unacknowledged", unconfirmed)
		}
	}
}

func (w *world) close() (unconfirmed int64) {
	w.mayRepeat += w.unacknowledged
	w.open, w.calls, w.wakeAt, w.unacknowledged = false, nil, time.Time{}, 0
	w.store.releaseAll()
	return w.s.Close()
}

// advanceCall takes a call one stage further, and reports whether it could.
func (w *world) advanceCall(c *call) bool {
	if c.answer != nil {
		w.calls = slices.DeleteFunc(w.calls, func(other *call) bool { return other == c })
		c.answer()
		return true
	}
	switch a := c.action.(type) {
	case *Receive:
		c.answer = w.receive(a)
	case *Ask:
		c.answer = w.decide(a)
	case *Perform:
		c.answer = w.perform(a)
	case *Write:
		c.answer = w.write(a)
	}
	return c.answer != nil
}

// receive returns nil for as long as the call blocks.
func (w *world) receive(r *Receive) func() {
	var messages []*Message
	for _, stored := range w.store.lendable(r.From, w.elapsed, 1+w.random.IntN(r.Limit), w.config.Plan.Batch > 1) {
		record := &sdk.Record{ID: strconv.Itoa(stored.number)}
		m := &Message{Lease: sdk.Lease{Receipt: w.store.lease(stored), Record: record}}
		m.Attempts = message.AttemptsOf(record.WithAttempts(stored.attempts))
		if r.From == Queued || w.config.Plan.Batch > 1 {
			m.Key = stored.account.key
		}
		if r.From == Queued {
			w.totals.resumed += min(1, m.Attempts.Failures())
		}
		messages = append(messages, m)
	}
	switch {
	case messages != nil || w.paused:
		return func() { w.s.Received(w.now(), r.From, messages) }
	case r.UntilEmpty:
		return func() {
			w.elapsed += EmptyAfter
			w.s.FoundEmpty(w.now())
		}
	}
	return nil
}

func (w *world) decide(a *Ask) func() {
	var decisions []sdk.Decision
	for _, m := range a.Messages {
		decisions = append(decisions, w.decision(m))
	}
	return func() {
		for i, m := range a.Messages {
			// The wait runs from the failure if the decision on that was never saved.
			if truth := w.accountOf(m); truth.earliest == 0 && decisions[i].Action == sdk.ActionSend && m.failedHere && w.s.Running() {
				truth.earliest = w.elapsed + decisions[i].Delay
			}
		}
		w.s.Decided(w.now(), a, decisions)
	}
}

func (w *world) decision(m *Message) sdk.Decision {
	send := sdk.Send("shop")
	switch tries := m.Attempts.Tries(); {
	case tries == 0 && w.accountOf(m).postponed:
		return send.Defer(time.Second)
	case tries == 0:
		return send
	case tries < maxAttempts:
		return send.After(time.Duration(w.random.IntN(4)) * 300 * time.Millisecond)
	case w.givesUp:
		return sdk.Deactivate("attempts ran out")
	}
	return sdk.MoveTo("failed").After(time.Duration(m.Attempts.Of(sdk.ActionMove).Count) * 100 * time.Millisecond)
}

func (w *world) perform(p *Perform) func() {
	first := w.accountOf(p.Messages[0])
	result := Result{Count: 1}
	switch p.Decision.Action {
	case sdk.ActionDeactivate:
		w.checkGivingUp(first, p.Messages[0])
		return func() {
			if w.s.Running() {
				w.blocker = first
				w.deactivate()
			}
			w.s.Performed(w.now(), p, Result{Cut: true})
		}
	case sdk.ActionMove:
		w.checkGivingUp(first, p.Messages[0])
		if !w.calm && w.oneIn(5) {
			result.Failure = &sdk.Outcome{Action: sdk.ActionMove, Error: "full"}
			break
		}
		w.totals.parked++
		w.end(first)
	default:
		if !w.calm && w.oneIn(40) {
			result = Result{Again: true}
			break
		}
		result = w.send(p)
	}
	return func() { w.s.Performed(w.now(), p, result) }
}

func (w *world) send(p *Perform) Result {
	// As if a neighbour had another path, now and then.
	result := Result{Count: len(p.Messages)}
	if w.oneIn(8) {
		result.Count = 1 + w.random.IntN(result.Count)
	}
	sent := p.Messages[:result.Count]
	status := 0
	switch {
	case w.elapsed < w.downUntil:
		status, result.Down = 503, true
	case slices.ContainsFunc(sent, func(m *Message) bool { return w.accountOf(m).bad }):
		status, result.Singly = w.badStatus, w.badStatus == 422
	case !w.calm && w.oneIn(15):
		status = 500
	}
	for _, m := range sent {
		truth := w.accountOf(m)
		if status == 0 {
			w.end(truth)
		} else if len(sent) == 1 || !result.Singly {
			truth.failures++
			truth.failedAlone, truth.earliest = len(sent) == 1, 0
		}
	}
	if status != 0 {
		result.Failure = &sdk.Outcome{Action: sdk.ActionSend, Status: status, Error: "refused"}
	}
	return result
}

func (w *world) end(a *account) {
	a.ends++
	w.unacknowledged++
	if a.ends > 1 && !w.faulty {
		w.failf("message %d was repeated, though nothing had failed", a.number)
	}
	if most := w.s.MaxRepeats(); w.unacknowledged > most {
		w.failf("a crash would repeat %d messages, and the bound is %d", w.unacknowledged, most)
	}
}

func (w *world) write(write *Write) func() {
	for from := range OriginCount {
		for _, receipt := range write.To[from].Acks {
			r := w.store.leased(from, receipt)
			if r.ends == 0 {
				w.failf("message %d was acknowledged, and is lost", r.number)
			}
			w.store.remove(from, r)
			w.unacknowledged--
		}
	}
	if w.oneIn(2) {
		w.s.Acked(w.now())
	}
	var result WriteResult
	result.Failed = w.faulty && !w.calm && w.oneIn(300)
	for from := range OriginCount {
		changes := write.To[from]
		if w.elapsed < w.fullUntil {
			result.SavesRefused[from], result.DeferralsRefused[from] = len(changes.Saves) > 0, len(changes.Deferrals) > 0
			w.wasFull = w.wasFull || len(changes.Saves)+len(changes.Deferrals) > 0
			w.totals.refusals += len(changes.Deferrals)
			changes.Saves, changes.Deferrals = nil, nil
		}
		for _, save := range changes.Saves {
			w.store.leased(from, save.Receipt).attempts = save.Attempts
		}
		if len(changes.Deferrals) > w.s.MaxRepeats() {
			w.failf("a crash would repeat %d deferrals", len(changes.Deferrals))
		}
		if result.Failed && from == Queued {
			w.mayRepeat += len(changes.Deferrals)
		}
		for _, d := range changes.Deferrals {
			w.store.deferRecord(from, d, w.elapsed, result.Failed)
			w.totals.deferrals++
		}
		for _, receipt := range changes.Releases {
			w.store.leased(from, receipt).receipt = 0
			w.totals.releases++
		}
	}
	for _, key := range write.Keys {
		result.HasDeferred = append(result.HasDeferred, w.store.hasDeferred(key))
	}
	return func() { w.s.Written(w.now(), result) }
}

func (w *world) deactivate() {
	w.deactivated = true
	w.s.Pause()
	w.s.End()
}
