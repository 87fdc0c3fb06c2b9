package sdktest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/esb/esb/sdk"
)

func numberedIDs(prefix string, n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprint(prefix, i))
	}
	return ids
}

func savedAttemptsStayWithTheRecord(r *rig) {
	d := r.newDeferring()
	d.enqueueRecords(plainRecord("a"), plainRecord("b").WithAttempts("earlier"), plainRecord("c"))
	d.take(sdk.TakesQueued, "a", "b")
	d.saveAttempts("one", "a")
	d.saveAttempts(strings.Repeat("a long reply ", 6000), "a")
	d.saveAttempts("", "b")
	d.wantHeld(nil, "a", "b", "c")
	d.wantFound("a")
	d.take(sdk.TakesQueued, "c")
	d.putBack("a")
	d.take(sdk.TakesQueued, "a")
	d.restart()
	d.take(sdk.TakesQueued, "a", "b", "c")
	d.saveAttempts("two", "a", "c")
	d.remove("a")
	d.restart()
	d.wantHeld(nil, "b", "c")
	d.take(sdk.TakesQueued, "b", "c")
}

func aDeferredRecordWaitsAndTheQueueGoesOn(r *rig) {
	d := r.newDeferring()
	d.enqueue("late", "soon", "now", "healthy")
	d.take(sdk.TakesQueued, "late", "soon", "now")
	d.deferLeased(sdk.Wait{For: forEver}, "one", "late")
	d.takeNone(sdk.TakesDue)
	d.deferLeased(sdk.Wait{}, "one", "now")
	start := time.Now()
	d.deferLeased(sdk.Wait{For: 2 * r.opts.Quiet}, "two", "soon")
	d.take(sdk.TakesQueued, "healthy")
	d.take(sdk.TakesDue, "now", "soon")
	if waited := time.Since(start); waited < 2*r.opts.Quiet-time.Millisecond {
		r.Fatalf("a record was lent after %v of its wait of %v", waited, 2*r.opts.Quiet)
	}
	d.remove("soon")
	d.restart()
	d.take(sdk.TakesQueued, "healthy")
	d.take(sdk.TakesDue, "now")
	d.takeNone(sdk.TakesDue)
	d.takeNone(sdk.TakesQueued)
}

func everyFieldSurvivesADeferral(r *rig) {
	d := r.newDeferring()
	records := slices.CompactFunc(awkwardRecords(), func(a, b *sdk.Record) bool { return a.ID == b.ID })
	records = append(records, sizedRecord("biggest", r.opts.MaxBody), plainRecord("after"))
	var ids []string
	for _, record := range records {
		ids = append(ids, record.ID)
	}
	d.enqueueRecords(records...)
	d.take(sdk.TakesQueued, ids...)
	d.deferLeased(sdk.Wait{}, "one", ids[:len(ids)-1]...)
	d.deferLeased(sdk.Wait{}, "", "after")
	d.restart()
	d.take(sdk.TakesDue, ids...)
	d.remove(ids...)
	d.wantHeld(nil)
}

func theLongestDueComesFirst(r *rig) {
	d := r.newDeferring()
	d.appendDeferred(sdk.Wait{For: forEver}, numberedIDs("late", 3)...)
	ids := numberedIDs("due", 2500)
	d.appendDeferred(sdk.Wait{}, ids...)
	d.take(sdk.TakesDue, ids[:3]...)
	d.putBack(ids[1])
	d.deferLeased(sdk.Wait{For: time.Millisecond}, "two", ids[0])
	d.take(sdk.TakesDue, slices.Concat(ids[1:2], ids[3:], ids[:1])...)
	d.remove(ids...)
	d.takeNone(sdk.TakesDue)
}

func aWaitingReceiveGetsWhatBecomesDue(r *rig) {
	d := r.newDeferring()
	d.appendDeferred(sdk.Wait{For: forEver}, "late")
	c := d.consumerOf(sdk.TakesDue)
	wakes := func(event string, cause func()) {
		r.Helper()
		result := make(chan error, 1)
		var leases []sdk.Lease
		go func() {
			result <- r.try(func(ctx context.Context) (err error) {
				leases, err = receive(ctx, c, 1)
				return err
			})
		}()
		time.Sleep(r.opts.Quiet / 4)
		cause()
		if err := <-result; err != nil {
			r.Fatalf("a Receive that waited during %s: %v", event, err)
		}
		d.leases[leases[0].Record.ID] = heldLease{takes: sdk.TakesDue, receipt: leases[0].Receipt}
	}
	wakes("AppendDeferred", func() { d.appendDeferred(sdk.Wait{Key: "k"}, "a", "b") })
	wakes("the Ack of the record ahead", func() { d.remove("a") })
	wakes("Release", func() { d.putBack("b") })
	wakes("Defer", func() { d.deferLeased(sdk.Wait{For: time.Millisecond}, "two", "b") })
}

func aKeyHoldsUpOnlyItself(r *rig) {
	d := r.newDeferring()
	d.wantKeys(map[string]bool{"stuck": false})
	behind := numberedIDs("behind", 600)
	d.enqueue("head", behind[0])
	d.take(sdk.TakesQueued, "head", behind[0])
	d.deferLeased(sdk.Wait{Key: "stuck"}, "one", "head", behind[0])
	d.appendDeferred(sdk.Wait{Key: "stuck"}, behind[1:]...)
	d.appendDeferred(sdk.Wait{Key: "Stuck"}, "other")
	d.appendDeferred(sdk.Wait{}, "free", "free too")
	d.take(sdk.TakesDue, "head", "other", "free", "free too")
	d.takeNone(sdk.TakesDue)
	d.wantKeys(map[string]bool{"stuck": true, "Stuck": true, "stuc": false, "": false})
	d.remove("other", "free", "free too")
	d.wantKeys(map[string]bool{"stuck": true, "Stuck": false})

	d.restart()
	d.wantKeys(map[string]bool{"stuck": true, "Stuck": false})
	for _, id := range append([]string{"head"}, behind[:5]...) {
		if got := d.takeSome(sdk.TakesDue, 10); !slices.Equal(got, []string{id}) {
			r.Fatalf("of one key, %q were lent; want only %q", got, id)
		}
		d.remove(id)
	}
	d.take(sdk.TakesDeferred, behind[5:]...)
	d.remove(behind[5:]...)
	d.wantKeys(map[string]bool{"stuck": false})
}

// A store may lend runs of any length, so this takes what it gives, acknowledges the first half, and
// releases the rest.
func aRunKeepsItsKeysOrder(r *rig) {
	d := r.newDeferring()
	want := numberedIDs("m", 30)
	d.appendDeferred(sdk.Wait{Key: "k"}, want...)
	d.appendDeferred(sdk.Wait{For: forEver, Key: "k"}, "not yet")
	d.appendDeferred(sdk.Wait{Key: "k"}, "behind it")
	for len(want) > 0 {
		run := d.takeSome(sdk.TakesDueRuns, 12)
		if len(run) > len(want) || !slices.Equal(run, want[:len(run)]) {
			r.Fatalf("%q were lent; want the first of %q", run, want)
		}
		d.wantOneLane(run)
		half := (len(run) + 1) / 2
		if half < len(run) {
			d.putBack(run[half:]...)
			d.takeNone(sdk.TakesDueRuns)
		}
		d.remove(run[:half]...)
		want = want[half:]
	}
	d.takeNone(sdk.TakesDueRuns)
}

func aRecordThatIsDeferredAgainKeepsItsKeyAndPlace(r *rig) {
	d := r.newDeferring()
	d.appendDeferred(sdk.Wait{Key: "k"}, "a", "b")
	d.appendDeferred(sdk.Wait{For: forEver, Key: "k"}, "c")
	d.take(sdk.TakesDue, "a")
	d.saveAttempts("two", "a")
	d.wantFound("a")
	d.deferLeased(sdk.Wait{For: r.opts.Quiet, Key: "another"}, "three", "a")
	d.wantKeys(map[string]bool{"k": true, "another": false})
	d.wantHeld([]string{"a", "b", "c"})
	d.restart()
	d.take(sdk.TakesDue, "a")
	d.remove("a")
	d.take(sdk.TakesDue, "b")
	d.remove("b")
	// The last still has its own wait.
	d.takeNone(sdk.TakesDue)
}

func deferredRecordsAreCountedShownAndFound(r *rig) {
	d := r.newDeferring()
	d.enqueue("a", "b", "c", "d")
	d.wantNextDue(time.Time{}, time.Time{})
	d.take(sdk.TakesQueued, "a", "b", "c")
	start := time.Now()
	d.deferLeased(sdk.Wait{For: time.Hour, Key: "k"}, "one", "c")
	d.deferLeased(sdk.Wait{Key: "k"}, "", "a")
	d.appendDeferred(sdk.Wait{For: forEver}, "e")
	end := time.Now()
	d.restart()
	d.wantHeld([]string{"c", "a", "e"}, "b", "d")
	d.wantFound("a")
	d.wantFound("d")
	d.wantNextDue(start.Add(time.Hour), end.Add(time.Hour))
	d.take(sdk.TakesDeferred, "c")
	d.wantNextDue(start.Add(forEver), end.Add(forEver))
	d.take(sdk.TakesDeferred, "a", "e")
	d.wantNextDue(time.Time{}, time.Time{})
	d.wantHeld([]string{"c", "a", "e"}, "b", "d")
}

func anOperatorTakesDeferredRecordsDueOrNot(r *rig) {
	d := r.newDeferring()
	d.enqueue("queued")
	d.appendDeferred(sdk.Wait{}, "in flight")
	d.appendDeferred(sdk.Wait{For: forEver, Key: "k"}, "head")
	d.appendDeferred(sdk.Wait{Key: "k"}, "second", "third", "last")
	d.take(sdk.TakesDue, "in flight")
	d.take(sdk.TakesDeferred, "head", "second", "third", "last")
	d.takeNone(sdk.TakesDeferred)
	d.deferLeased(sdk.Wait{For: forEver}, "two", "in flight")
	d.take(sdk.TakesDeferred, "in flight")

	d.remove("last", "second")
	d.putBack("third", "head")
	d.appendDeferred(sdk.Wait{Key: "k"}, "new")
	d.takeNone(sdk.TakesDue)
	d.take(sdk.TakesDeferred, "head")
	d.remove("head")
	d.take(sdk.TakesDue, "third")
	d.remove("third")
	d.take(sdk.TakesDue, "new")
	d.deferLeased(sdk.Wait{}, "", "in flight")
	d.take(sdk.TakesDue, "in flight")
	d.wantHeld([]string{"in flight", "new"}, "queued")
}

func deferredRecordsCountAgainstTheLimit(r *rig) {
	const limit = "max.messages"
	if !slices.ContainsFunc(r.plugin.Params, func(p sdk.Param) bool { return p.Name == limit }) {
		r.Skipf("the store does not declare the parameter %q", limit)
	}
	config := r.config(newName())
	config.Params[limit] = "3"
	d := r.deferringOf(config)
	wantFull := func(call string, err error) {
		r.Helper()
		if !errors.Is(err, sdk.ErrFull) {
			r.Fatalf("%s beyond the limit: %v; want sdk.ErrFull", call, err)
		}
	}
	d.enqueue("a", "b")
	wantFull("AppendDeferred", d.tryAppendDeferred(sdk.Wait{Key: "refused"}, "fits", "does not"))
	d.wantKeys(map[string]bool{"refused": false})
	d.appendDeferred(sdk.Wait{}, "c")

	// What a full store holds can still fail.
	d.take(sdk.TakesQueued, "a", "b")
	d.saveAttempts("one", "b")
	d.deferLeased(sdk.Wait{For: forEver}, "one", "a")
	d.restart()
	wantFull("Append", r.try(func(ctx context.Context) error { return appendAll(ctx, d.store, []*sdk.Record{plainRecord("no")}) }))
	d.take(sdk.TakesDue, "c")
	d.remove("c")
	d.enqueue("d")
	d.wantHeld([]string{"a"}, "b", "d")
}

func anExportKeepsWaitsKeysAndAttempts(r *rig) {
	r.need(sdk.KeepsData)
	d := r.newDeferring()
	d.enqueue("in place", "head")
	d.take(sdk.TakesQueued, "in place", "head")
	d.saveAttempts("one", "in place")
	d.deferLeased(sdk.Wait{Key: "k"}, "one", "head")
	d.take(sdk.TakesDue, "head")
	d.deferLeased(sdk.Wait{}, "two", "head")
	behind := numberedIDs("behind", 600)
	d.appendDeferred(sdk.Wait{Key: "k"}, behind...)
	start := time.Now()
	d.appendDeferred(sdk.Wait{For: time.Hour}, "late")
	end := time.Now()

	var exported bytes.Buffer
	folder := sdk.DataConfig{Dir: r.dir, Names: []string{d.config.Name}, Logger: r.log}
	r.must("Export", func(ctx context.Context) error {
		report, err := r.plugin.Data.Export(ctx, folder, &exported)
		if err == nil && len(report.Damage) > 0 {
			return brokenf("it reports the damage %v", report.Damage)
		}
		return err
	})
	d.restart()
	d.close()
	folder.Dir = r.TempDir()
	r.must("Import", func(ctx context.Context) error { return r.plugin.Data.Import(ctx, folder, &exported) })
	d.config.Dir = folder.Dir
	d.open()

	d.wantHeld(slices.Concat([]string{"head"}, behind, []string{"late"}), "in place")
	d.take(sdk.TakesDue, "head")
	d.wantNextDue(start.Add(time.Hour), end.Add(time.Hour))
	d.take(sdk.TakesDeferred, behind[:599]...)
	d.remove(behind[:599]...)
	d.takeNone(sdk.TakesDue)
	d.remove("head")
	d.take(sdk.TakesDue, behind[599])
}

// waiting is a deferred record in the model of [randomDeferralsMatchAModel].
type waiting struct {
	id     string
	wait   sdk.Wait
	leased bool
}

// dueOf returns the records that a consumer of those that are due may be lent.
func dueOf(all []*waiting) (due []*waiting) {
	held := map[string]bool{}
	for _, w := range all {
		if !held[w.wait.Key] && w.wait.For == 0 && !w.leased {
			due = append(due, w)
		}
		held[w.wait.Key] = w.wait.Key != ""
	}
	return due
}

func randomDeferralsMatchAModel(r *rig) {
	d := r.newDeferring()
	r.Logf("StoreOptions.Seed is %d", r.opts.Seed)
	random := rand.New(rand.NewPCG(r.opts.Seed, 1))
	keys := []string{"", "a", "b", "c"}
	someWait := func() sdk.Wait {
		return sdk.Wait{For: []time.Duration{0, 0, 0, forEver}[random.IntN(4)], Key: keys[random.IntN(len(keys))]}
	}
	var all []*waiting
	where := func(leased bool) []*waiting {
		return slices.DeleteFunc(slices.Clone(all), func(w *waiting) bool { return w.leased != leased })
	}
	settle := func(w *waiting, attempts string) {
		w.leased = false
		switch n := random.IntN(4); {
		case n < 2:
			d.remove(w.id)
			all = slices.DeleteFunc(all, func(other *waiting) bool { return other == w })
		case n == 2 && d.leases[w.id].takes == sdk.TakesDue:
			wait := someWait()
			d.deferLeased(wait, attempts, w.id)
			w.wait.For = wait.For
		default:
			d.putBack(w.id)
		}
	}
	for step := range 300 {
		name := fmt.Sprint("step ", step)
		due, leased, unleased := dueOf(all), where(true), where(false)
		switch n := random.IntN(100); {
		case n < 20:
			w := &waiting{id: name, wait: someWait()}
			d.enqueue(w.id)
			d.take(sdk.TakesQueued, w.id)
			d.deferLeased(w.wait, "one", w.id)
			all = append(all, w)
		case n < 40 && len(due) > 0:
			for _, id := range d.takeSome(sdk.TakesDue, 1+random.IntN(5)) {
				i := slices.IndexFunc(due, func(w *waiting) bool { return w.id == id })
				if i < 0 {
					r.Fatalf("record %q was lent, and is not due", id)
				}
				due[i].leased = true
			}
		case n < 55 && len(unleased) > 0:
			d.take(sdk.TakesDeferred, unleased[0].id)
			unleased[0].leased = true
		case n < 93 && len(leased) > 0:
			settle(leased[random.IntN(len(leased))], name)
		case n >= 99:
			d.restart()
			for _, w := range leased {
				w.leased = false
			}
		default:
			has := map[string]bool{"a": false, "b": false, "c": false}
			var ids []string
			for _, w := range all {
				has[w.wait.Key] = w.wait.Key != ""
				ids = append(ids, w.id)
			}
			d.wantKeys(has)
			d.wantHeld(ids)
		}
	}
}
