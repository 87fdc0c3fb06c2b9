package delivery

import (
	"bytes"
	"maps"
	"slices"
	"testing"

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/sdk"
)

func statesIn(t *testing.T, content []byte) string {
	t.Helper()
	dir := t.TempDir()
	if err := datadir.WriteFile(dir, datadir.StatesFile, content); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestACopyOfDamagedStatesKeepsThoseThatHoldMessagesBack(t *testing.T) {
	whole, err := encodeStates(map[string]savedState{
		"a": {State: Paused, Reason: "audit"},
		"b": {State: Active},
		"c": {State: Deactivated, Failure: &sdk.Failure{Status: 500}},
		"d": {State: Paused, Reason: "last"},
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		content []byte
		want    []string
	}{
		{bytes.Replace(whole, []byte(`"audit"`), []byte(`#audit"`), 1), []string{"c", "d"}},
		{whole[:bytes.Index(whole, []byte("last"))], []string{"a", "c"}},
		{nil, nil},
	} {
		copied, problem := CopyStates(statesIn(t, c.content))
		states, err := OpenStates(statesIn(t, copied))
		if problem == nil || err != nil {
			t.Fatalf("the problem is %v, and opening the copy gives %v", problem, err)
		}
		if got := slices.Sorted(maps.Keys(states.byName)); !slices.Equal(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestStatesOfFormat1GainAChecksum(t *testing.T) {
	dir := statesIn(t, []byte(`{"version":1,"processors":{"p":{"state":"paused","since":"2025-01-01T00:00:00Z"}}}`))
	states, err := OpenStates(dir)
	if err == nil {
		err = states.Upgrade()
	}
	if err != nil {
		t.Fatal(err)
	}
	file, content, err := readStates(dir)
	if err != nil || file.Version != statesVersion || file.Processors["p"].State != Paused {
		t.Errorf("got %s, %v", content, err)
	}
}
