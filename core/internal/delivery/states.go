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
	dataDir   string
	writeFile func(dataDir, name string, data []byte) error

	// writing is held while the file is written, and is taken before mu. Changes that come meanwhile
	// share the next write.
	writing sync.Mutex
	// saved is the value of changes that the file has.
	saved int
	// outdated is set until there is a file of the latest format.
	outdated bool

	mu      sync.Mutex
	byName  map[string]savedState
	changes int
}

// OpenStates reads the states that a data directory holds, and changes no file.
func OpenStates(dataDir string) (*States, error) {
	file, _, err := readStates(dataDir)
	if err != nil {
		return nil, err
	}
	s := &States{dataDir: dataDir, writeFile: datadir.WriteFile, byName: map[string]savedState{}, outdated: file.Version < statesVersion}
	maps.Copy(s.byName, file.Processors)
	return s, nil
}

// Upgrade writes the file if there is none, or one of an earlier format.
func (s *States) Upgrade() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if !s.outdated {
		return nil
	}
	return s.write()
}

// Forget clears the state of a processor that has been stopped and undeployed.
func (s *States) Forget(name string) error {
	s.mu.Lock()
	if _, known := s.byName[name]; known {
		delete(s.byName, name)
		s.changes++
	}
	s.mu.Unlock()
	return s.flush()
}

func (s *States) get(name string) (savedState, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	saved, ok := s.byName[name]
	return saved, ok
}

func (s *States) set(name string, saved savedState) error {
	s.mu.Lock()
	s.byName[name] = saved
	s.changes++
	s.mu.Unlock()
	return s.flush()
}

// flush returns nil once the file has every change that was made before the call.
func (s *States) flush() error {
	s.mu.Lock()
	wanted := s.changes
	s.mu.Unlock()
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.saved >= wanted {
		return nil
	}
	return s.write()
}

// write needs writing to be held.
func (s *States) write() error {
	s.mu.Lock()
	states := maps.Clone(s.byName)
	changes := s.changes
	s.mu.Unlock()
	data, err := encodeStates(states)
	if err != nil {
		return err
	}
	if err := s.writeFile(s.dataDir, datadir.StatesFile, data); err != nil {
		return err
	}
	s.saved = changes
	s.outdated = false
	return nil
}
