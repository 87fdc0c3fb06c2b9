package badger

import (
	"bytes"
	"encoding/hex"
	"errors"
	"testing"
	"time"

	"github.com/esb/esb/sdk"
)

func TestTheValueOfAMarkNeverChanges(t *testing.T) {
	const instant = "17979cfe362a0001"
	at := time.Unix(1700000000, 1)
	got := hex.EncodeToString(newMark{mark{note: []byte("hi")}, time.Hour}.entry(at).Value)
	if got != instant+"01"+"6869" {
		t.Errorf("the value is %s", got)
	}
	for name, c := range map[string]struct {
		value string
		at    time.Time
		note  string
	}{
		"with a note":        {instant + "01" + "6869", at, "hi"},
		"from before notes":  {instant, at, ""},
		"of a later version": {instant + "02" + "6869", time.Time{}, ""},
		"cut short":          {instant[:14], time.Time{}, ""},
	} {
		value, err := hex.DecodeString(c.value)
		check(t, err)
		at, note := decodeMark(value)
		if !at.Equal(c.at) || string(note) != c.note {
			t.Errorf("%s: got %v and %q", name, at, note)
		}
	}
}

func TestTheLargestMarkStaysOutOfTheValueLog(t *testing.T) {
	size := len(newMark{mark{note: make([]byte, sdk.MaxIdempotencyNote)}, time.Hour}.entry(time.Now()).Value)
	if size >= valueThreshold {
		t.Errorf("it has %d bytes", size)
	}
}

// The conformance suite also lets a store answer nil.
func TestARepeatGetsTheFirstNoteInItsCommitAndAfterAReopen(t *testing.T) {
	c := sdk.StoreConfig{Name: "orders", Dir: t.TempDir()}
	s := openKeyed(t, c)
	repeat := numbered(1, 20).WithIdempotency("a", []byte("second"))
	results := s.Append(t.Context(), []*sdk.Record{numbered(0, 20).WithIdempotency("a", []byte("first")), repeat})
	check(t, results[0])
	check(t, s.Close())
	results = append(results, openKeyed(t, c).Append(t.Context(), []*sdk.Record{repeat})...)
	for _, result := range results[1:] {
		got, isRepeat := errors.AsType[*sdk.RepeatError](result)
		if !isRepeat || string(got.Note) != "first" {
			t.Errorf("got %#v", result)
		}
	}
}

func FuzzWhateverMarkDecodesSurvivesARoundTrip(f *testing.F) {
	f.Add([]byte("12345678\x01note"))
	f.Add([]byte("12345678"))
	f.Fuzz(func(t *testing.T, value []byte) {
		at, note := decodeMark(value)
		if at.IsZero() {
			return
		}
		atAgain, noteAgain := decodeMark(newMark{mark{note: note}, time.Hour}.entry(at).Value)
		if !atAgain.Equal(at) || !bytes.Equal(noteAgain, note) {
			t.Errorf("%v %q came back as %v %q", at, note, atAgain, noteAgain)
		}
	})
}
