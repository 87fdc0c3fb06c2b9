package admin

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/internal/adminapi"
)

const (
	// setLife is how long a set is kept after its dry run, and after each request that has worked on it.
	setLife = 15 * time.Minute
	// Beyond maxSets, or maxFingerprints in all of them, the oldest sets expire early.
	maxSets         = 1000
	maxFingerprints = 4 * maxListed
)

// ErrNoSet refuses a set that is unknown, has expired, or is another store's.
var ErrNoSet = errors.New("no such set")

// set is what a dry run counted, and how far the work on that has come. The mutex of [sets] guards it.
type set struct {
	id    string
	store string
	// definition tells when a reload has given the store's name to another queue.
	definition store.Definition
	// choice is nil once nothing is left to take, and in a set that only records the progress of a request.
	choice   *choice
	progress adminapi.Progress
	expires  time.Time
	// verb and to are those of the first request that worked on it.
	verb    Verb
	to      string
	working bool
}

func (s *set) hasExpired() bool { return !s.working && !time.Now().Before(s.expires) }

// sets holds the sets of all stores, oldest first. They are in memory only.
type sets struct {
	mu  sync.Mutex
	all []*set
}

// add gives a set its ID and its time, and returns its progress with those.
func (ss *sets) add(s *set) adminapi.Progress {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s.id = strings.ToLower(rand.Text()[:16])
	s.expires = time.Now().Add(setLife)
	s.progress.Set = s.id
	if s.choice != nil {
		s.progress.ExpiresAt = s.expires.UTC()
	}
	ss.makeRoom(s)
	ss.all = append(ss.all, s)
	return s.progress
}

// makeRoom drops no set that is at work. There is at most one of those for each store.
func (ss *sets) makeRoom(next *set) {
	ss.all = slices.DeleteFunc(ss.all, (*set).hasExpired)
	// A record of finished work goes before a set that somebody may be about to confirm.
	if len(ss.all) >= maxSets && !ss.dropOldest(func(s *set) bool { return s.choice == nil }) {
		ss.dropOldest(func(*set) bool { return true })
	}
	for ss.fingerprints()+next.choice.size() > maxFingerprints {
		if !ss.dropOldest(func(s *set) bool { return s.choice.size() > 0 }) {
			return
		}
	}
}

func (ss *sets) dropOldest(qualifies func(*set) bool) bool {
	i := slices.IndexFunc(ss.all, func(s *set) bool { return !s.working && qualifies(s) })
	if i >= 0 {
		ss.all = slices.Delete(ss.all, i, i+1)
	}
	return i >= 0
}

func (ss *sets) fingerprints() int {
	total := 0
	for _, s := range ss.all {
		total += s.choice.size()
	}
	return total
}

// find needs the mutex.
func (ss *sets) find(storeName, id string) (*set, error) {
	ss.all = slices.DeleteFunc(ss.all, (*set).hasExpired)
	for _, s := range ss.all {
		if s.id == id && s.store == storeName {
			return s, nil
		}
	}
	return nil, fmt.Errorf("%w: message store %q has no set %.40q; a set lasts for %.0f minutes or until esb stops, so count the messages again",
		ErrNoSet, storeName, id, setLife.Minutes())
}

// begin puts a set to work for a job. If an earlier request was cut short, the job counts on from there.
func (ss *sets) begin(j *job) error {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s, err := ss.find(j.Store, j.SetID)
	switch {
	case err != nil:
		return err
	case s.choice == nil:
		return fmt.Errorf("%w: set %q has been used, and took %d of %d messages; count the messages again", ErrConflict, s.id, s.progress.Done, s.progress.Total)
	case s.definition.Plugin.Name != j.source.Plugin.Name || !maps.Equal(s.definition.Params, j.source.Params):
		return fmt.Errorf("%w: the configuration of %q has changed since its messages were counted; count them again", ErrConflict, j.Store)
	case s.progress.Done > 0 && (s.verb != j.Verb || s.to != j.To):
		return fmt.Errorf("%w: set %q is partly used by another %s; finish that, or count the messages again", ErrConflict, s.id, s.verb)
	}
	s.verb = j.Verb
	s.to = j.To
	s.working = true
	s.progress = adminapi.Progress{Set: s.id, Done: s.progress.Done, Total: s.choice.total, Partial: s.choice.partial}
	j.set = s
	j.choice = s.choice
	j.IDs = s.choice.ids
	j.Progress = s.progress
	return nil
}

func (ss *sets) update(s *set, progress adminapi.Progress) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s.progress = progress
	s.progress.Reasons = slices.Clone(progress.Reasons)
}

// end records the result. After an error, the set may be asked for again.
func (ss *sets) end(s *set, progress adminapi.Progress, err error) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s.working = false
	s.expires = time.Now().Add(setLife)
	s.progress = progress
	s.progress.Reasons = slices.Clone(progress.Reasons)
	s.progress.Finished = true
	if err != nil {
		s.progress.Error = err.Error()
	} else {
		s.choice = nil
	}
}

// SetProgress returns how far the latest request for a set has come, or the result of its dry run if
// there has been no other. It is finished unless a request is at work.
func (op *Operator) SetProgress(storeName, id string) (adminapi.Progress, error) {
	op.sets.mu.Lock()
	defer op.sets.mu.Unlock()
	s, err := op.sets.find(storeName, id)
	if err != nil {
		return adminapi.Progress{}, err
	}
	progress := s.progress
	progress.Reasons = slices.Clone(progress.Reasons)
	progress.Finished = !s.working
	return progress, nil
}
