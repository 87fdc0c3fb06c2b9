// Package lograte keeps a failure that repeats from flooding the log.
package lograte

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// A Limiter passes Burst lines in each Period.
const (
	Burst  = 10
	Period = time.Minute
)

// Limiter withholds the lines beyond its limit. The next line that it passes says how many, in the
// attribute "unlogged". The zero value is ready, and its methods may be called concurrently.
type Limiter struct {
	mu       sync.Mutex
	since    time.Time
	lines    int
	withheld int
}

// Warn logs a warning, unless the limit is reached.
func (l *Limiter) Warn(log *slog.Logger, text string, args ...any) {
	l.log(log, slog.LevelWarn, text, args)
}

// Error logs an error, unless the limit is reached.
func (l *Limiter) Error(log *slog.Logger, text string, args ...any) {
	l.log(log, slog.LevelError, text, args)
}

func (l *Limiter) log(log *slog.Logger, level slog.Level, text string, args []any) {
	withheld, ok := l.admit()
	if !ok {
		return
	}
	if withheld > 0 {
		args = append(args, "unlogged", withheld)
	}
	log.Log(context.Background(), level, text, args...)
}

// admit reports whether a line may be logged, and how many were withheld since the last that was.
func (l *Limiter) admit() (withheld int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if now.Sub(l.since) >= Period {
		l.since = now
		l.lines = 0
	}
	if l.lines == Burst {
		l.withheld++
		return 0, false
	}
	l.lines++
	withheld = l.withheld
	l.withheld = 0
	return withheld, true
}
