package main

import (
	"bytes"
	"hash/maphash"
	"net/http"
	"slices"
	"sync"
	"time"
)

// entry is what is known of a message.
type entry struct {
	// accepted is set by a 202. Without one, the message may or may not have been stored.
	accepted bool
	// rewritable is set if the message was sent across a broker's fault, where a write is made again.
	rewritable bool
	// rank is its place among the first arrivals, from 1.
	rank int
	// sentIn and epoch are the faults during or before which it was sent, and last arrived.
	sentIn, epoch int
	id            uint64
	// refusedUntil is set by its first attempt, if the backend refuses it for a while.
	refusedUntil time.Duration
}

// repeat is an arrival after the first. One of the faults from first to last has caused it.
type repeat struct{ lane, first, last int }

// ledger records every message, from its client to the backend.
type ledger struct {
	seed  uint64
	hash  maphash.Seed
	lanes []lane
	// onBroker says that deferring a message takes two steps: a write on the node, and an acknowledgement.
	onBroker bool
	// prefixOnly says that the store remembers only how far all is acknowledged, as Kafka does.
	prefixOnly bool
	began      time.Time

	mu      sync.Mutex
	entries [][]entry
	// accepted and arrived count messages, each once.
	accepted, arrived counts
	// owed counts the accepted that have not arrived.
	owed int
	// epoch is the index of the present fault, or of the next.
	epoch     int
	repeats   []repeat
	rewritten int
	// batches counts the requests that delivered several messages.
	batches int
	// allowed has, by a fault's index, how many more than its crashes explain.
	allowed map[int]int
	// crashes has, by the same index, the crashes of a fault that cannot know their number beforehand.
	crashes map[int]int
	// brokerFaults is odd while one lasts.
	brokerFaults int
	findings     findings
}

func newLedger(seed uint64, clients int, lanes []lane, onBroker bool) *ledger {
	return &ledger{
		seed: seed, hash: maphash.MakeSeed(), lanes: lanes, onBroker: onBroker, began: time.Now(),
		entries: make([][]entry, clients), accepted: make(counts, len(lanes)), arrived: make(counts, len(lanes)),
		allowed: map[int]int{}, crashes: map[int]int{}, findings: findings{},
	}
}

func (l *ledger) laneOf(m number) int { return m.n % len(l.lanes) }

// open gives a client its next number, and a function to call with the outcome.
func (l *ledger) open(client int) (number, func(accepted bool)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	m, before := number{client, len(l.entries[client])}, l.brokerFaults
	l.entries[client] = append(l.entries[client], entry{sentIn: l.epoch})
	return m, func(accepted bool) {
		l.mu.Lock()
		defer l.mu.Unlock()
		e := &l.entries[client][m.n]
		e.accepted, e.rewritable = accepted, before%2 == 1 || before != l.brokerFaults
		if accepted {
			if l.accepted[l.laneOf(m)]++; e.rank == 0 {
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

// arrive returns the status for a request. It records the messages if that is their last answer.
func (l *ledger) arrive(arrivals ...arrival) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	numbers := make([]number, len(arrivals))
	var refused, poison bool
	for i, a := range arrivals {
		m, known := l.identify(a.body)
		if !known {
			return http.StatusOK
		}
		numbers[i] = m
		refused = l.refuses(m) || refused
		poison = poison || m.poison(l.seed)
	}
	if lane := l.lanes[l.laneOf(numbers[0])]; len(numbers) > max(lane.batch, 1) {
		l.findings.add("too large a batch", "%d messages from the %s store", len(numbers), lane.name)
	}
	switch {
	case refused:
		return http.StatusInternalServerError
	case poison && len(numbers) > 1:
		// esb must now send them singly.
		return http.StatusUnprocessableEntity
	case len(numbers) > 1:
		l.batches++
	}
	for i, m := range numbers {
		l.record(m, arrivals[i])
	}
	if poison {
		return http.StatusUnprocessableEntity
	}
	return http.StatusOK
}

// refuses reports whether it is too soon for a message. The caller holds mu.
func (l *ledger) refuses(m number) bool {
	if !l.lanes[l.laneOf(m)].defers {
		return false
	}
	e, now := &l.entries[m.client][m.n], time.Since(l.began)
	if e.refusedUntil == 0 {
		e.refusedUntil = now + m.refusal(l.seed)
	}
	return now < e.refusedUntil
}

// record notes an arrival. The caller holds mu.
func (l *ledger) record(m number, a arrival) {
	lane := l.laneOf(m)
	e, hash := &l.entries[m.client][m.n], maphash.String(l.hash, a.id)
	if !a.inBatch && a.header != m.String() || a.id == "" || e.rank != 0 && e.id != hash {
		l.findings.add("changed", "the headers of %v", m)
	}
	switch {
	case e.rank == 0:
		l.arrived[lane]++
		if e.rank, e.id = l.arrived[lane], hash; e.accepted {
			l.owed--
		}
	case m.poison(l.seed):
		// A refusal is no delivery, so another attempt repeats none.
	case e.rewritable:
		e.rewritable = false
		l.rewritten++
	case l.copies(lane):
		// The copy may have been made long before either of the two arrived.
		l.repeats = append(l.repeats, repeat{lane, e.sentIn, e.epoch})
	default:
		l.repeats = append(l.repeats, repeat{lane, e.epoch, e.epoch})
	}
	e.epoch = l.epoch
}

// copies reports whether a crash can leave a lane's message both deferred and on its broker.
func (l *ledger) copies(lane int) bool { return l.onBroker && l.lanes[lane].defers }

func (l *ledger) counts() (arrived counts, owed int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.arrived), l.owed
}

// nextFault charges repeats of what arrives from now on to the next fault.
func (l *ledger) nextFault() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.epoch++
}

// allowRepeats lets the next fault repeat n more from each store.
func (l *ledger) allowRepeats(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.allowed[l.epoch] = n
}

// allowCrashes charges n crashes to the present fault.
func (l *ledger) allowCrashes(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.crashes[l.epoch] = n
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
