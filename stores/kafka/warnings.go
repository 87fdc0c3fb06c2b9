package kafka

import (
	"slices"
	"strings"
	"sync"
)

// subject is what a warning is about. Warnings are shown in this order.
type subject int

const (
	ofLoss subject = iota
	ofConsuming
	ofSettings
	ofPositions
	ofTruncation
	subjects
)

// warnings are what `esb store ls` says of a store. They outlive its links.
type warnings struct {
	mu    sync.Mutex
	texts [subjects][]string
}

// set replaces the warnings on a subject, and returns those that are new.
func (w *warnings) set(about subject, texts ...string) (added []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, text := range texts {
		if !slices.Contains(w.texts[about], text) {
			added = append(added, text)
		}
	}
	w.texts[about] = texts
	return added
}

func (w *warnings) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Join(slices.Concat(w.texts[:]...), "; ")
}

// warn replaces the warnings on a subject, and logs those that are new.
func (s *store) warn(about subject, texts ...string) {
	for _, text := range s.warnings.set(about, texts...) {
		s.log.Warn(text, "topic", s.topic)
	}
}
