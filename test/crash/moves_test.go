package main

import (
	"strings"
	"testing"

	"github.com/esb/esb/test/internal/harness"
)

func TestTheStocksAuditFindsEachKindOfBreach(t *testing.T) {
	// Each letter is a message, and a capital is one with another body.
	listing := func(letters string) (messages []harness.Stored) {
		for _, letter := range letters {
			messages = append(messages, harness.Stored{ID: strings.ToLower(string(letter)), BodySize: int(letter)})
		}
		return messages
	}
	for _, c := range []struct{ here, behind, want string }{
		{"abc", "", ""},
		{"ac", "", "lost"},
		{"abc", "c", "stored twice"},
		{"abbc", "", "stored twice"},
		{"ab", "c", "misplaced"},
		{"abcd", "", "misplaced"},
		{"acb", "", "out of order"},
		{"aBc", "", "changed"},
	} {
		found := compareStock(listing("abc"), listing(c.here), listing(c.behind))
		if c.want == "" && len(found) > 0 || c.want != "" && (len(found) != 1 || len(found[c.want]) != 1) {
			t.Errorf("%q and %q give %v, want %q", c.here, c.behind, found, c.want)
		}
	}
}
