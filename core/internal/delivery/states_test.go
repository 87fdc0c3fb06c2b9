package delivery

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/datadir"
)

func TestChangesThatComeTogetherShareAWrite(t *testing.T) {
	const processors = 1000
	dir, err := datadir.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	states, err := OpenStates(dir.Path())
	if err != nil {
		t.Fatal(err)
	}
	// All the changes come while a write is in progress.
	states.writing.Lock()
	var changing sync.WaitGroup
	for i := range processors {
		changing.Go(func() {
			if err := states.set(fmt.Sprint(i), savedState{State: Deactivated}); err != nil {
				t.Error(err)
			}
		})
	}
	for i := range processors {
		for _, known := states.get(fmt.Sprint(i)); !known; _, known = states.get(fmt.Sprint(i)) {
			time.Sleep(time.Millisecond)
		}
	}
	writes := 0
	states.writeFile = func(dataDir, name string, data []byte) error {
		writes++
		return datadir.WriteFile(dataDir, name, data)
	}
	states.writing.Unlock()
	changing.Wait()

	reopened, err := OpenStates(dir.Path())
	if err != nil || writes != 1 || len(reopened.byName) != processors {
		t.Errorf("%d writes saved %d states: %v", writes, len(reopened.byName), err)
	}
}
