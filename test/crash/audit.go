package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
)

// exits is the kind of finding for an esb that ended when no fault had ended it.
const exits = "exits of esb"

// findings has, for each way of breaking a promise, the cases.
type findings map[string][]string

func (f findings) add(kind, format string, args ...any) {
	f[kind] = append(f[kind], fmt.Sprintf(format, args...))
}

type tally struct {
	times, repeats int
	most           counts
}

type result struct {
	accepted, unsure, parked, rewritten, batches, deferredAtFaults int
	faults                                                         map[string]tally
	findings                                                       findings
}

// audit holds the ledger to the promises. Parked is the bodies in the fail store.
func (l *ledger) audit(struck []fault, parked [][]byte) result {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := result{rewritten: l.rewritten, batches: l.batches, faults: map[string]tally{}, findings: l.findings}
	isParked := map[number]bool{}
	for _, body := range parked {
		m, known := l.identify(body)
		if isParked[m] = true; known && !m.poison(l.seed) {
			r.findings.add("parked without cause", "%v", m)
		}
	}
	r.parked = len(isParked)
	for client, entries := range l.entries {
		lastRank := map[string]int{}
		for n, e := range entries {
			m := number{client, n}
			if !e.accepted {
				r.unsure++
				continue
			}
			r.accepted++
			switch sequence, ordered := l.lanes[l.laneOf(m)].sequenceOf(m); {
			case e.rank == 0 || m.poison(l.seed) && !isParked[m]:
				r.findings.add("lost", "%v", m)
			case !ordered:
			case e.rank < lastRank[sequence]:
				r.findings.add("out of order", "%v, from the %s store", m, l.lanes[l.laneOf(m)].name)
			default:
				lastRank[sequence] = e.rank
			}
		}
	}
	faults := append(slices.Clone(struck), fault{name: "none"})
	for i, repeats := range l.chargeRepeats(faults) {
		f := faults[i]
		t, met := r.faults[f.name]
		if !met {
			t.most = make(counts, len(l.lanes))
		}
		t.times++
		for lane, n := range repeats {
			t.repeats, t.most[lane] = t.repeats+n, max(t.most[lane], n)
			if allowed := l.mayRepeat(faults, i, lane); n > allowed {
				r.findings.add("repeated too often", "%d on the %s store for fault %d (%s), which may repeat %d", n, l.lanes[lane].name, i+1, f.name, allowed)
			}
		}
		if i < len(struck) {
			r.faults[f.name] = t
		}
	}
	return r
}

// mayRepeat is the bound for the fault at an index. The caller holds mu.
func (l *ledger) mayRepeat(faults []fault, i, lane int) int {
	each := l.lanes[lane].mayRepeat()
	// A processor that defers may stop with a message unfinished, and what it has finished behind that comes again.
	if l.prefixOnly && l.lanes[lane].defers && faults[i].isPlannedRestart() {
		return each + l.allowed[i]
	}
	if l.copies(lane) {
		each *= 2
	}
	return (faults[i].crashes+l.crashes[i])*each + l.allowed[i]
}

// chargeRepeats counts the repeats by fault. Each goes to the earliest that may have caused it and is
// within its bound, or else to the latest. The caller holds mu.
func (l *ledger) chargeRepeats(faults []fault) []counts {
	charged := make([]counts, l.epoch+1)
	for i := range charged {
		charged[i] = make(counts, len(l.lanes))
	}
	slices.SortFunc(l.repeats, func(a, b repeat) int { return a.last - b.last })
	for _, r := range l.repeats {
		i := r.first
		for i < r.last && charged[i][r.lane] >= l.mayRepeat(faults, i, r.lane) {
			i++
		}
		charged[i][r.lane]++
	}
	return charged
}

func (r result) err() error {
	var all []error
	for _, kind := range slices.Sorted(maps.Keys(r.findings)) {
		cases := r.findings[kind]
		all = append(all, fmt.Errorf("%d %s, first %s", len(cases), kind, strings.Join(cases[:min(len(cases), 5)], "; ")))
	}
	return errors.Join(all...)
}

func (r result) write(out io.Writer, s settings, took time.Duration) {
	fmt.Fprintf(out, "| Fault | Times | Repeats | Most at once: %s |\n|---|---:|---:|%s\n", strings.Join(laneNames(s.lanes), " | "), strings.Repeat("---:|", len(s.lanes)))
	var total tally
	for _, name := range slices.Sorted(maps.Keys(r.faults)) {
		t := r.faults[name]
		total.times, total.repeats = total.times+t.times, total.repeats+t.repeats
		fmt.Fprintf(out, "| %s | %d | %d |", name, t.times, t.repeats)
		for _, most := range t.most {
			fmt.Fprintf(out, " %d |", most)
		}
		fmt.Fprintln(out)
	}
	fmt.Fprintf(out, "\n%d batches were delivered, and on average %d messages were deferred as a fault began", r.batches, r.deferredAtFaults/max(total.times, 1))
	fmt.Fprintf(out, "\n%s, seed %d, %v: %d faults, %d accepted, %d not accepted, %d parked, %d repeated, %d written twice, %d exits, %d lost\n",
		s.store, s.seed, took.Round(time.Second), total.times, r.accepted, r.unsure, r.parked, total.repeats, r.rewritten, len(r.findings[exits]), len(r.findings["lost"]))
}
