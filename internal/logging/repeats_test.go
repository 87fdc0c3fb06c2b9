package logging

import (
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// text is a log that may be read while it is written.
type text struct {
	mu sync.Mutex
	b  strings.Builder
}

func (t *text) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.b.Write(p)
}

func (t *text) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.b.String()
}

func TestAFloodIsLimitedAndCountedAndHidesNoOtherLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out text
		log, _ := LimitRepeats(slog.New(slog.NewTextHandler(&out, nil)))
		for id := range 5000 {
			log.With("processor", "a").Error("flood", "id", id)
		}
		for range 3 * Burst {
			log.Error("flood", "processor", "b")
			log.Warn("other text", "processor", "a")
			log.Info("ordinary", "processor", "a")
			log.Error("no subject")
			log.WarnContext(Unlimited, "dropped", "processor", "a")
		}
		time.Sleep(Period + time.Second)
		log.Error("flood", "processor", "a", "id", "later")
		for line, want := range map[string]int{
			"msg=flood processor=a id=": Burst + 2, "id=4999 unlogged=4990\n": 1, "id=later\n": 1,
			"msg=flood processor=b\n": Burst, `"other text" processor=a` + "\n": Burst,
			"ordinary": 3 * Burst, "no subject": 3 * Burst, "dropped": 3 * Burst,
		} {
			if got := strings.Count(out.String(), line); got != want {
				t.Errorf("%q was logged %d times, want %d", line, got, want)
			}
		}
	})
}

func TestAFlushLogsWhatWasWithheldAndLeavesNothingForLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out text
		log, flush := LimitRepeats(slog.New(slog.NewTextHandler(&out, nil)))
		for id := range Burst + 3 {
			log.With("processor", "a").Error("flood", "id", id)
		}
		flush()
		flushed := out.String()
		if !strings.HasSuffix(flushed, "processor=a id=12 unlogged=3\n") {
			t.Errorf("the log is:\n%s", flushed)
		}
		time.Sleep(2 * Period)
		if later := strings.TrimPrefix(out.String(), flushed); later != "" {
			t.Errorf("logged later: %s", later)
		}
	})
}
