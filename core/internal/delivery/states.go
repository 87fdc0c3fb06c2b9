package delivery

import (
	"maps"
	"sync"
	"time"

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/sdk"
)

// State is whether a processor works.
type State string

// The states of a processor.
const (
	Active State = "active"
	// Paused takes no new message, releases those that it has not tried, and keeps retrying the others.
	Paused State = "paused"
	// Deactivated does nothing and holds no message.
	Deactivated State = "deactivated"
)

type savedState struct {
	State  State     `json:"state"`
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since"`
	// Self is set when the processor, and no operator, chose the state.
	Self bool `json:"self,omitempty"`
	// Confirmed is set when an operator has then chosen it too, so that it does not end by itself.
	Confirmed bool `json:"confirmed,omitempty"`
	// Blocker and Failure are those of [Status].
	Blocker string       `json:"blocker,omitempty"`
	Failure *sdk.Failure `json:"failure,omitempty"`
	// Unshared is set while the other nodes have yet to be told.
	Unshared bool `json:"unshared,omitempty"`
}

// States keeps the states of a node's processors across restarts. A change that cannot be written
// still holds for as long as the process lives, and is written with the next.
type States struct {
	dataDir string

	mu      sync.Mutex
	byName  map[string]savedState
	unsaved bool
	// outdated is set until there is a file of the latest format.
	outdated bool
}

// OpenStates reads the states that a data directory holds, and changes no file.
func OpenStates(dataDir string) (*States, error) {
	file, _, err := readStates(dataDir)
	if err != nil {
		return nil, err
	}
	s := &States{dataDir: dataDir, byName: map[string]savedState{}, outdated: file.Version < statesVersion}
	maps.Copy(s.byName, file.Processors)
	return s, nil
}

// Upgrade writes the file if there is none, or one of an earlier format.
func (s *States) Upgrade() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.outdated {
		return nil
	}
	return s.write()
}

// Forget clears the state of a processor that has been stopped and undeployed.
func (s *States) Forget(name string) error {
	return s.update(func() {
		if _, ok := s.byName[name]; ok {
			delete(s.byName, name)
			s.unsaved = true
		}
	})
}

func (s *States) get(name string) (savedState, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	saved, ok := s.byName[name]
	return saved, ok
}

func (s *States) set(name string, saved savedState) error {
	return s.update(func() { s.byName[name], s.unsaved = saved, true })
}

// flush writes what could not be written before.
func (s *States) flush() error { return s.update(func() {}) }

func (s *States) update(change func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if change(); !s.unsaved {
		return nil
	}
	err := s.write()
	s.unsaved = err != nil
	return err
}

// write needs mu to be held.
func (s *States) write() error {
	data, err := encodeStates(s.byName)
	if err != nil {
		return err
	}
	if err := datadir.WriteFile(s.dataDir, datadir.StatesFile, data); err != nil {
		return err
	}
	s.outdated = false
	return nil
}
