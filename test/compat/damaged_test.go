package compat

import (
	"strings"
	"testing"
)

func TestAReplyThatTheReleaseParkedAsCutOffIsNotReplayed(t *testing.T) {
	t.Parallel()
	s := newSite(t, esb(t))
	unpack(t, typedArchive, s.Dir)
	s.start()
	result, err := s.Run("store", "replay", "ask.replies", "--admin", s.esb.Admin)
	check(t, err)
	if result.Exit != 1 || !strings.Contains(result.Stdout+result.Stderr, "cut off") {
		t.Errorf("the replay gave %+v", result)
	}
	s.holds("ask.replies", fragment)
	check(t, s.esb.Stop())
}
