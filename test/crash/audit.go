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

// ackWindow is the processors' ack.window, which they take by default.
const ackWindow = 64

// exits is the kind of finding for an esb that ended when no fault had ended it.
const exits = "exits of esb"

// findings has, for each way of breaking a promise, the cases.
type findings map[string][]string

func (f findings) add(kind, format string, args ...any) {
	f[kind] = append(f[kind], fmt.Sprintf(format, args...))
}

type tally struct {
	times, repeats int
	most           [lanes]int
}

type result struct {
	accepted, unsure, parked, rewritten int
	faults                              map[string]tally
	findings                            findings
}

// audit holds the ledger to the promises. Parked is the bodies in the fail store.
func (l *ledger) audit(struck []fault, parked [][]byte) result {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := result{rewritten: l.rewritten, faults: map[string]tally{}, findings: l.findings}
	isParked := map[number]bool{}
	for _, body := range parked {
		m, known := l.identify(body)
		if isParked[m] = true; known && !m.poison(l.seed) {
			r.findings.add("parked without cause", "%v", m)
		}
	}
	r.parked = len(isParked)
	for client, entries := range l.entries {
		lastRank := 0
		for n, e := range entries {
			m := number{client, n}
			if !e.accepted {
				r.unsure++
				continue
			}
			r.accepted++
			switch {
			case e.rank == 0 || m.poison(l.seed) && !isParked[m]:
				r.findings.add("lost", "%v", m)
			case m.lane() != ordered:
			case e.rank < lastRank:
				r.findings.add("out of order", "%v", m)
			default:
				lastRank = e.rank
			}
		}
	}
	for i, repeats := range l.repeats {
		f := fault{name: "none"}
		if i < len(struck) {
			f = struck[i]
		}
		t := r.faults[f.name]
		t.times++
		for lane, n := range repeats {
			t.repeats, t.most[lane] = t.repeats+n, max(t.most[lane], n)
			if allowed := mayRepeat(f.crashes+l.crashes[i], lane) + l.allowed[i]; n > allowed {
				r.findings.add("repeated too often", "%d on the %s store for fault %d (%s), which may repeat %d", n, laneNames[lane], i+1, f.name, allowed)
			}
		}
		if i < len(struck) {
			r.faults[f.name] = t
		}
	}
	return r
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
	fmt.Fprintf(out, "| Fault | Times | Repeats | Most at once, in order | Most at once, %d workers |\n|---|---:|---:|---:|---:|\n", laneWorkers[parallel])
	var total tally
	for _, name := range slices.Sorted(maps.Keys(r.faults)) {
		t := r.faults[name]
		total.times, total.repeats = total.times+t.times, total.repeats+t.repeats
		fmt.Fprintf(out, "| %s | %d | %d | %d | %d |\n", name, t.times, t.repeats, t.most[ordered], t.most[parallel])
	}
	fmt.Fprintf(out, "\n%s, seed %d, %v: %d faults, %d accepted, %d not accepted, %d parked, %d repeated, %d written twice, %d exits, %d lost\n",
		s.store, s.seed, took.Round(time.Second), total.times, r.accepted, r.unsure, r.parked, total.repeats, r.rewritten, len(r.findings[exits]), len(r.findings["lost"]))
}
