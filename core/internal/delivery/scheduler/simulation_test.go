//go:build !race

package scheduler

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/esb/esb/internal/cron"
	"github.com/esb/esb/sdk"
)

// The simulation has one goroutine, so the race detector would only make it slow.
const (
	seeds        = 800
	stepsPerSeed = 2500
)

// Each seed is a processor with other settings. It meets failures, outages, pauses, operators'
// commands, revoked leases, crashes and a clock that is set, and is then left to finish.
func TestNothingIsLostOrOutOfOrderAndEveryMessageEnds(t *testing.T) {
	var reached totals
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorld(t, seed, &reached)
			for range stepsPerSeed {
				w.disturb()
				w.step()
			}
			w.finish()
		})
		if t.Failed() {
			return
		}
	}
	t.Logf("%+v", reached)
	counts := reflect.ValueOf(reached)
	for i := range counts.NumField() {
		if counts.Field(i).Int() == 0 {
			t.Errorf("the simulation has no %s", counts.Type().Field(i).Name)
		}
	}
}

func newWorld(t *testing.T, seed uint64, reached *totals) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), totals: reached}
	w.store.fail = w.failf
	pick := func(values ...int) int { return values[w.random.IntN(len(values))] }
	w.faulty, w.givesUp, w.badStatus = w.oneIn(2), w.oneIn(5), pick(422, 500)
	w.config = Config{
		Plan:   sdk.Plan{Workers: pick(1, 1, 2, 5), Batch: pick(0, 0, 3, 20)},
		Window: pick(0, 3, 64), Rate: float64(pick(0, 0, 0, 200)),
		Keyed: w.oneIn(2), LookAhead: pick(1, 8, 10_000),
		CanDefer: !w.oneIn(6),
	}
	c := &w.config
	if c.DefersRetries = c.CanDefer && w.oneIn(2); c.DefersRetries {
		c.BreakerFailures = pick(0, 3, 20)
	}
	if c.Plan.Batch > 0 {
		c.Plan.BatchWait = time.Duration(pick(0, 50)) * time.Millisecond
	}
	if !w.oneIn(4) {
		c.Plan.First = sdk.Send("shop")
	}
	switch w.random.IntN(8) {
	case 0:
		c.Plan.Interval = 20 * time.Millisecond
	case 1:
		everySecond, _ := cron.Parse("* * * * * ?")
		c.Cron, c.Plan.Drain = &everySecond, w.oneIn(2)
	}
	w.activeSince = w.now()
	w.s = New(w.now(), w.config, w.activeSince)
	return w
}

// disturb does, now and then, what callers, operators and faults do.
func (w *world) disturb() {
	switch roll := w.random.IntN(1000); {
	case roll < 30 && w.store.len() < 60:
		for range 1 + w.random.IntN(8) {
			w.add()
		}
	case roll >= 30 && roll < 34:
		w.paused = true
		w.s.Pause()
	case roll == 34:
		w.deactivate()
	case roll >= 35 && roll < 75:
		w.activate()
	case roll >= 75 && roll < 80:
		w.s.Suspend() // An operator holds the processor, and may give up waiting for that.
		w.held = true
	case roll == 80:
		w.downUntil = w.elapsed + time.Duration(w.random.IntN(20))*time.Second
	case roll >= 81 && roll < 111:
		w.elapsed += time.Duration(w.random.IntN(300)) * time.Millisecond
	case roll == 115 && w.oneIn(3):
		w.fullUntil = w.elapsed + time.Duration(w.random.IntN(10))*time.Second
	case !w.faulty:
	case roll == 111 || roll == 112:
		w.revoke()
	case roll == 113 || roll == 114:
		w.crash()
	}
	if w.held && (!w.s.Performing() || w.oneIn(10)) {
		w.endHold()
	}
	w.next()
}

func (w *world) endHold() {
	if !w.s.Performing() {
		w.s.End()
	}
	w.held = false
	w.s.Resume(w.now())
}

func (w *world) activate() {
	if !w.paused && !w.deactivated {
		return
	}
	w.elapsed += time.Millisecond
	w.paused, w.deactivated, w.activeSince = false, false, w.now()
	w.s.Activate(w.now(), w.activeSince)
}

func (w *world) revoke() {
	w.s.End()
	w.close()
}

func (w *world) crash() {
	w.revoke()
	w.clockError += time.Duration(w.random.IntN(3)-1) * time.Hour
	w.s = New(w.now(), w.config, w.activeSince)
	w.held, w.lastRequest = false, 0
	if w.paused || w.deactivated {
		w.s.Pause()
	}
}

// step advances one call that can go on, or else the time. It returns false if nothing will ever happen.
func (w *world) step() bool {
	w.totals.steps++
	if !w.open {
		w.reopen()
		return true
	}
	offset := w.random.IntN(max(1, len(w.calls)))
	for i := range w.calls {
		if w.advanceCall(w.calls[(i+offset)%len(w.calls)]) {
			w.next()
			return true
		}
	}
	next := w.store.nextDue(w.elapsed)
	if wake := w.elapsed + w.wakeAt.Sub(w.now()); !w.wakeAt.IsZero() && (next == 0 || wake < next) {
		next = wake
	}
	w.elapsed = max(w.elapsed, next)
	w.next()
	return next != 0
}

// reopen lets an operator remove a message first, since no consumer holds any.
func (w *world) reopen() {
	w.removeAll(w.blocker)
	w.blocker = nil
	if queued := w.store.records[Queued]; !w.calm && len(queued) > 0 && w.oneIn(20) {
		w.removeAll(queued[w.random.IntN(len(queued))].account)
	}
	if !w.paused && !w.deactivated {
		w.open = true
		w.s.Open(w.now())
		w.next()
	}
}

func (w *world) removeAll(a *account) {
	// A message that only met bad luck is left to start again.
	if a == nil || a == w.blocker && !a.bad {
		return
	}
	a.ends = max(a.ends, 1)
	for from, records := range w.store.records {
		w.store.records[from] = slices.DeleteFunc(records, func(r *storedRecord) bool { return r.account == a })
	}
}

// finish ends all faults, and checks what has become of each message.
func (w *world) finish() {
	w.calm, w.downUntil = true, 0
	w.endHold()
	began := w.elapsed
	for steps := 0; w.store.len() > 0; steps++ {
		w.activate()
		w.next()
		// A clock that was set back by an hour must cost nothing like that.
		if !w.step() || steps > 200_000 || w.elapsed-began > 20*time.Minute {
			w.failf("%d messages never end; the scheduler has %+v", w.store.len(), w.s.Status(w.now()))
		}
	}
	repeats := 0
	for _, a := range w.accounts {
		if a.ends == 0 {
			w.failf("message %d is lost", a.number)
		}
		repeats += a.ends - 1
	}
	if repeats > w.mayRepeat {
		w.failf("%d repeats, and the faults explain %d", repeats, w.mayRepeat)
	}
	w.totals.repeats += repeats
	for _, o := range w.s.origins {
		if o.held+o.heldBytes+o.inLines+len(o.lines)+w.s.tried+len(w.s.failing) != 0 && !w.faulty {
			w.failf("the store is empty, and the scheduler still counts %d messages and %d lines", o.held, len(o.lines))
		}
	}
}

// checkStart checks an action against all that is under way.
func (w *world) checkStart(action Action) {
	var performs, probes, writes int
	var receiving [OriginCount]bool
	for _, c := range w.calls {
		switch a := c.action.(type) {
		case *Perform:
			performs++
			if a.probe && w.s.openBreaker(a.route) != nil {
				probes++
			}
		case *Write:
			writes++
		case *Receive:
			receiving[a.From] = true
		}
	}
	switch a := action.(type) {
	case *Receive:
		if receiving[a.From] || w.paused || w.deactivated {
			w.failf("a Receive beside another, or of a processor that is not active")
		}
	case *Write:
		if writes > 0 || len(a.To[Queued].Releases) > 0 && receiving[Queued] {
			w.failf("a write beside another, or a Release beside a Receive")
		}
	case *Perform:
		if performs >= w.config.Plan.Workers || w.deactivated || w.held || len(a.Messages) > max(1, w.config.Plan.Batch) {
			w.failf("too much at once: %d messages beside %d actions", len(a.Messages), performs)
		}
		if w.s.openBreaker(a.route) != nil && (!a.probe || probes > 0) {
			w.failf("an attempt beside the probe")
		}
		if a.probe {
			w.totals.probes++
		}
		w.totals.batches += min(1, len(a.Messages)-1)
		w.checkOrderAndWaits(a)
		w.checkPace(a)
	}
}

func (w *world) checkPace(p *Perform) {
	if p.Decision.Action != sdk.ActionSend {
		return
	}
	if gap := w.elapsed - w.lastRequest; w.lastRequest > 0 && gap.Seconds()*w.config.Rate < 0.999 && w.config.Rate > 0 {
		w.failf("two requests are %v apart", gap)
	}
	w.lastRequest = w.elapsed
	if w.paused && p.triedBefore < len(p.Messages) {
		w.failf("a paused processor starts a message")
	}
}

func (w *world) checkOrderAndWaits(p *Perform) {
	ordered := w.config.Keyed || w.config.Plan.Workers == 1 && !w.config.DefersRetries
	var together []*account
	for _, m := range p.Messages {
		a := w.accountOf(m)
		if !w.faulty && !w.wasFull && p.Decision.Action == sdk.ActionSend && w.elapsed < a.earliest {
			w.failf("message %d is tried %v early", a.number, a.earliest-w.elapsed)
		}
		together = append(together, a)
		if !ordered || a.ends > 0 {
			continue
		}
		for _, earlier := range w.accounts[:a.number] {
			if earlier.ends == 0 && earlier.key == a.key && !slices.Contains(together, earlier) {
				w.failf("message %d goes before %d, with the key %q", a.number, earlier.number, a.key)
			}
		}
	}
}

func (w *world) checkGivingUp(a *account, m *Message) {
	if a.failures < maxAttempts || m.Attempts.Tries() != maxAttempts {
		w.failf("message %d is given up after %d failures, and counts %d", a.number, a.failures, m.Attempts.Tries())
	}
	if w.faulty || w.wasFull {
		return
	}
	if !a.failedAlone {
		w.failf("message %d is given up for the failure of a batch", a.number)
	}
	// Whatever operators do, the count goes on. Only these add failures that do not count.
	if a.failures > maxAttempts && !w.givesUp && w.config.BreakerFailures == 0 && w.config.Plan.Batch == 0 {
		w.failf("message %d had %d attempts", a.number, a.failures)
	}
}
