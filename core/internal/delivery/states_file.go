package delivery

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"

	"github.com/esb/esb/core/internal/datadir"
)

const statesVersion = 2

type savedStates struct {
	Version    int                   `json:"version"`
	Processors map[string]savedState `json:"processors"`
}

func encodeStates(byName map[string]savedState) ([]byte, error) {
	return datadir.MarshalChecked(savedStates{Version: statesVersion, Processors: byName})
}

// readStates also returns the file's content, which is nil if there has never been one.
func readStates(dataDir string) (savedStates, []byte, error) {
	var file savedStates
	data, err := datadir.ReadFile(dataDir, datadir.StatesFile)
	if data == nil {
		return file, nil, err
	}
	path := filepath.Join(dataDir, datadir.StatesFile)
	if err := datadir.Decode(path, data, &file, &file.Version, statesVersion); err != nil {
		return file, data, err
	}
	for name, saved := range file.Processors {
		if saved.State != Active && saved.State != Paused && saved.State != Deactivated {
			return file, data, &datadir.DamageError{Path: path, Problem: fmt.Sprintf("is damaged: processor %q has the unknown state %q", name, saved.State)}
		}
	}
	return file, data, nil
}

// stateEntry matches one processor in the file by its indentation, which survives damage to the others.
var stateEntry = regexp.MustCompile(`(?ms)^    "[^\n]*": \{$.*?^    \}`)

// CopyStates returns the content of a data directory's file of states, or nil if it has never had
// one. With an error it returns a file of the paused and deactivated processors that can still be
// made out. Those are safe to take unchecked, since they only hold messages back.
func CopyStates(dataDir string) ([]byte, error) {
	_, data, problem := readStates(dataDir)
	if problem == nil {
		return data, nil
	}
	stopped := map[string]savedState{}
	for _, entry := range stateEntry.FindAll(data, -1) {
		var one map[string]savedState
		if json.Unmarshal(fmt.Appendf(nil, "{%s}", entry), &one) == nil {
			maps.Copy(stopped, one)
		}
	}
	maps.DeleteFunc(stopped, func(_ string, s savedState) bool { return s.State != Paused && s.State != Deactivated })
	data, err := encodeStates(stopped)
	if err != nil {
		return nil, err
	}
	return data, problem
}
