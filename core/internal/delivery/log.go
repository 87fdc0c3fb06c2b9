package delivery

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"
)

const (
	// A limiter passes logBurst lines in each logPeriod.
	logBurst  = 10
	logPeriod = time.Minute

	// maxText bounds text from backends and plugins that ends up in logs and in the saved state.
	maxText = 1024
)

// limiter keeps a failure that repeats from flooding the log.
type limiter struct {
	mu              sync.Mutex
	since           time.Time
	lines, withheld int
}

func (l *limiter) warn(log *slog.Logger, text string, args ...any) {
	l.mu.Lock()
	if now := time.Now(); now.Sub(l.since) >= logPeriod {
		l.since, l.lines = now, 0
	}
	if l.lines == logBurst {
		l.withheld++
		l.mu.Unlock()
		return
	}
	if l.withheld > 0 {
		args = append(args, "unlogged", l.withheld)
	}
	l.lines++
	l.withheld = 0
	l.mu.Unlock()
	log.Warn(text, args...)
}

func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "…"
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
