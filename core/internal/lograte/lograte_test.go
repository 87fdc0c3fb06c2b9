package lograte

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestLinesBeyondTheLimitAreCountedInTheNextThatPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := slog.New(slog.NewTextHandler(&out, nil))
		var limiter Limiter
		for range Burst + 7 {
			limiter.Warn(log, "flood")
		}
		time.Sleep(Period)
		limiter.Error(log, "later")
		limiter.Warn(log, "last")
		got := out.String()
		if strings.Count(got, "flood") != Burst || !strings.Contains(got, "ERROR msg=later unlogged=7\n") || !strings.HasSuffix(got, "msg=last\n") {
			t.Errorf("logged:\n%s", got)
		}
	})
}
