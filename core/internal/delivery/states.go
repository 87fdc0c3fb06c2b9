package delivery

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/esb/esb/internal/atomicfile"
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

const (
	statesFile    = "processors.json"
	statesVersion = 1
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

type savedStates struct {
	Version    int                   `json:"version"`
	Processors map[string]savedState `json:"processors"`
}

// States keeps the states of a node's processors across restarts. A change that cannot be written
// still holds for as long as the process lives, and is written with the next.
type States struct {
	path string

	mu      sync.Mutex
	byName  map[string]savedState
	unsaved bool
}

// OpenStates reads the states that are saved in dir, which it creates if need be.
func OpenStates(dir string) (*States, error) {
	s := &States{path: filepath.Join(dir, statesFile), byName: map[string]savedState{}}
	data, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(dir, 0o700); err == nil {
			err = atomicfile.SyncDir(filepath.Dir(filepath.Clean(dir)))
		}
		if err == nil {
			return s, nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("opening the processors' states: %w", err)
	}

	// A value of the wrong type does not end decoding, so a newer version is seen whatever its shape.
	var file savedStates
	err = json.Unmarshal(data, &file)
	if file.Version > statesVersion {
		return nil, fmt.Errorf("%s has format %d, and this esb reads up to %d; run the newer esb that wrote it", s.path, file.Version, statesVersion)
	}
	if err == nil && file.Version < 1 {
		err = errors.New("it has no version")
	}
	for name, saved := range file.Processors {
		if err == nil && saved.State != Active && saved.State != Paused && saved.State != Deactivated {
			err = fmt.Errorf("processor %q has the unknown state %q", name, saved.State)
		}
		s.byName[name] = saved
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w; restore it, or delete it to start every processor as its is.active says (it holds no message)", s.path, err)
	}
	return s, nil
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
	data, err := json.MarshalIndent(savedStates{Version: statesVersion, Processors: s.byName}, "", "  ")
	if err == nil {
		err = atomicfile.Write(s.path, bytes.NewReader(append(data, '\n')), 0o600)
	}
	s.unsaved = err != nil
	return err
}
