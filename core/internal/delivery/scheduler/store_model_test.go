//go:build !race

package scheduler

import (
	"slices"
	"time"

	"github.com/esb/esb/sdk"
)

// storedRecord is one copy of a message in the simulation's store.
type storedRecord struct {
	*account
	attempts string
	// receipt is 0 unless it is leased.
	receipt sdk.Receipt
	// These are set once it is deferred. The store's clock is the simulation's elapsed time.
	due time.Duration
	key string
}

// storeModel keeps to the contract of sdk.Deferrer, and fails the test if the scheduler does not.
type storeModel struct {
	fail     func(format string, args ...any)
	records  [OriginCount][]*storedRecord
	receipts sdk.Receipt
}

func (s *storeModel) len() int { return len(s.records[Queued]) + len(s.records[Due]) }

// lendable returns the records that a consumer could be given now.
func (s *storeModel) lendable(from Origin, now time.Duration, limit int, withRuns bool) (free []*storedRecord) {
	blocked := map[string]bool{}
	for _, r := range s.records[from] {
		lent := len(free) < limit && r.receipt == 0 && r.due <= now && !blocked[r.key]
		if lent {
			free = append(free, r)
		}
		if r.key != "" {
			blocked[r.key] = !lent || !withRuns
		}
	}
	return free
}

func (s *storeModel) lease(r *storedRecord) sdk.Receipt {
	s.receipts++
	r.receipt = s.receipts
	return r.receipt
}

// nextDue returns 0 if no record becomes due after now.
func (s *storeModel) nextDue(now time.Duration) (next time.Duration) {
	for _, r := range s.records[Due] {
		if r.due > now && (next == 0 || r.due < next) {
			next = r.due
		}
	}
	return next
}

func (s *storeModel) leased(from Origin, receipt sdk.Receipt) *storedRecord {
	i := slices.IndexFunc(s.records[from], func(r *storedRecord) bool { return r.receipt == receipt })
	if i < 0 {
		s.fail("receipt %d is not leased", receipt)
	}
	return s.records[from][i]
}

func (s *storeModel) remove(from Origin, r *storedRecord) {
	i := slices.Index(s.records[from], r)
	s.records[from] = slices.Delete(s.records[from], i, i+1)
}

// deferRecord leaves the original in the queue if onlyCopies is set, as a crash on a broker does.
func (s *storeModel) deferRecord(from Origin, d sdk.Deferral, now time.Duration, onlyCopies bool) {
	r := s.leased(from, d.Receipt)
	if from == Due {
		r.attempts, r.receipt, r.due = d.Attempts, 0, now+d.Wait.For
		return
	}
	s.records[Due] = append(s.records[Due], &storedRecord{account: r.account, attempts: d.Attempts, due: now + d.Wait.For, key: d.Wait.Key})
	if !onlyCopies {
		s.remove(from, r)
	}
}

func (s *storeModel) hasDeferred(key string) bool {
	return slices.ContainsFunc(s.records[Due], func(r *storedRecord) bool { return r.key == key })
}

func (s *storeModel) releaseAll() {
	for _, records := range s.records {
		for _, r := range records {
			r.receipt = 0
		}
	}
}
