package broker

import (
	"errors"
	"strings"
	"testing"

	"github.com/esb/esb/sdk"
)

// pageOf browses a queue that has a record for each letter.
func pageOf(queue string, from place) (letters string, end place) {
	p := pager{from: from, limit: 3}
	for id := range strings.SplitSeq(queue, "") {
		if !p.visit(&sdk.Record{ID: id}) {
			break
		}
	}
	for _, r := range p.records {
		letters += r.ID
	}
	return letters, p.end
}

func TestAPageGoesOnInItsPlaceWhateverHasLeftOrCome(t *testing.T) {
	_, first := pageOf("abcdefghij", place{})
	_, second := pageOf("abcdefghij", first)
	for left, want := range map[string]string{
		"abcdefghij": "ghi",
		"efghij":     "ghi",
		"abcdeghij":  "ghi",
		"abcghij":    "ghi",
		"abcdefhij":  "hij",
		"ij":         "ij",
		// Others have got in front.
		"xabcdefghij":   "ghi",
		"wxyzabcdeghij": "ghi",
		// A crash has left a message in the queue twice.
		"abcdefgfhij": "gfh",
	} {
		if got, _ := pageOf(left, second); got != want {
			t.Errorf("with %s left: got %s, want %s", left, got, want)
		}
	}
}

func TestALookThatFallsShortOfItsPlaceRepeatsNothing(t *testing.T) {
	_, first := pageOf("abcdefghij", place{})
	p := pager{from: first, limit: 3}
	p.visit(&sdk.Record{ID: "a"})
	page, err := p.page(ErrHidden)
	if len(page.Records) > 0 || !errors.Is(err, sdk.ErrHidden) {
		t.Errorf("got %+v, %v", page, err)
	}
}
