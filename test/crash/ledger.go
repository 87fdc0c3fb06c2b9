package main

import (
	"bytes"
	"hash/maphash"
	"slices"
	"sync"
)

// entry is what is known of a message.
type entry struct {
	// accepted is set by a 202. Without one, the message may or may not have been stored.
	accepted bool
	// rewritable is set if the message was sent across a broker's fault, where a write is made again.
	rewritable bool
	// rank is its place among the first arrivals, from 1.
	rank int
	// epoch is the fault that a repeat of its last arrival is charged to.
	epoch int
	id    uint64
}

// ledger records every message, from its client to the backend.
type ledger struct {
	seed uint64
	hash maphash.Seed

	mu      sync.Mutex
	entries [][]entry
	// accepted and arrived count messages, each once.
	accepted, arrived [lanes]int
	// owed counts the accepted that have not arrived.
	owed int
	// repeats has an element for each fault so far, and one for the next.
	repeats   [][lanes]int
	rewritten int
	// allowed has, by the index of repeats, how many more than its crashes explain.
	allowed map[int]int
	// crashes has, by the same index, the crashes of a fault that cannot know their number beforehand.
	crashes map[int]int
	// brokerFaults is odd while one lasts.
	brokerFaults int
	findings     findings
}

func newLedger(seed uint64, clients int) *ledger {
	return &ledger{
		seed: seed, hash: maphash.MakeSeed(), entries: make([][]entry, clients), repeats: make([][lanes]int, 1),
		allowed: map[int]int{}, crashes: map[int]int{}, findings: findings{},
	}
}

// open gives a client its next number, and a function to call with the outcome.
func (l *ledger) open(client int) (number, func(accepted bool)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	m, before := number{client, len(l.entries[client])}, l.brokerFaults
	l.entries[client] = append(l.entries[client], entry{})
	return m, func(accepted bool) {
		l.mu.Lock()
		defer l.mu.Unlock()
		e := &l.entries[client][m.n]
		e.accepted, e.rewritable = accepted, before%2 == 1 || before != l.brokerFaults
		if accepted {
			if l.accepted[m.lane()]++; e.rank == 0 {
				l.owed++
			}
		}
	}
}

// identify returns the number of a body that was sent, and notes any other. The caller holds mu.
func (l *ledger) identify(body []byte) (number, bool) {
	m, err := numberOf(body)
	if err != nil || m.client < 0 || m.client >= len(l.entries) || m.n < 0 || m.n >= len(l.entries[m.client]) {
		l.findings.add("never sent", "%.24q", body)
		return m, false
	}
	if !bytes.Equal(body, m.body(l.seed)) {
		l.findings.add("changed", "%v", m)
	}
	return m, true
}

// arrive records a request that the backend answers for good, and reports whether it is poison.
func (l *ledger) arrive(body []byte, numberHeader, id string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	m, known := l.identify(body)
	if !known {
		return false
	}
	e, hash := &l.entries[m.client][m.n], maphash.String(l.hash, id)
	if numberHeader != m.String() || id == "" || e.rank != 0 && e.id != hash {
		l.findings.add("changed", "the headers of %v", m)
	}
	switch {
	case e.rank == 0:
		l.arrived[m.lane()]++
		if e.rank, e.id = l.arrived[m.lane()], hash; e.accepted {
			l.owed--
		}
	case m.poison(l.seed):
		// A refusal is no delivery, so another attempt repeats none.
	case e.rewritable:
		e.rewritable = false
		l.rewritten++
	default:
		l.repeats[e.epoch][m.lane()]++
	}
	e.epoch = len(l.repeats) - 1
	return m.poison(l.seed)
}

func (l *ledger) counts() (arrived [lanes]int, owed int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.arrived, l.owed
}

// nextFault charges repeats of what arrives from now on to the next fault.
func (l *ledger) nextFault() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.repeats = append(l.repeats, [lanes]int{})
}

// allowRepeats lets the next fault repeat n more from each store.
func (l *ledger) allowRepeats(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.allowed[len(l.repeats)-1] = n
}

// allowCrashes charges n crashes to the present fault.
func (l *ledger) allowCrashes(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.crashes[len(l.repeats)-1] = n
}

// note adds findings from outside the ledger. It leaves out those that it has already.
func (l *ledger) note(found findings) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for kind, cases := range found {
		for _, c := range cases {
			if !slices.Contains(l.findings[kind], c) {
				l.findings[kind] = append(l.findings[kind], c)
			}
		}
	}
}

// brokerFault marks the start of one, and then its end.
func (l *ledger) brokerFault() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.brokerFaults++
}
