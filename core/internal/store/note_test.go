package store

import (
	"encoding/hex"
	"testing"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/sdk"
)

const pinnedNote = "0101" + "44c808fd166dbb89" +
	"1f58b9145b24d108d7ac38887338b3ea" + "5d5766cf2d78701614200418ee145069" + "37a680133bd09342f934afb8dd2c7d9e" + "6964"

// Stores keep notes and scoped keys, so a change would let through the repeats of earlier requests.
func TestNotesAndScopedKeysNeverChange(t *testing.T) {
	w := flow.Write{Record: &sdk.Record{Body: []byte("part")}, Request: &flow.Request{ID: "id", Body: []byte("request")}, Part: "0"}
	n := noteOf(w, stateOf(w.Request, "orders"))
	n.whole = digestOf([]byte("whole"))
	n.shared = true
	got := hex.EncodeToString(n.encode())
	if got != pinnedNote || decodeNote(n.encode()) != n {
		t.Errorf("the note is %s, and decodes as %+v", got, decodeNote(n.encode()))
	}
	key := scoped("k", "part", "0")
	if key != "esb-part-5b7f892d45ec3493fa1705ae39baa960" {
		t.Errorf("the key is %s", key)
	}
}

func FuzzWhateverNoteDecodesSurvivesARoundTrip(f *testing.F) {
	pinned, _ := hex.DecodeString(pinnedNote)
	f.Add(pinned)
	f.Add(pinned[:noteHeadLen-1])
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, data []byte) {
		n := decodeNote(data)
		again := decodeNote(n.encode())
		if again != n {
			t.Errorf("%+v came back as %+v", n, again)
		}
	})
}
