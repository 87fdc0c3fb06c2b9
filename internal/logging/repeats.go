// Package logging keeps the log from harming the server: by a flood of lines, or by a reader that stalls.
package logging

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"
)

// LimitRepeats passes on Burst lines of one kind in each Period.
const (
	Burst  = 10
	Period = time.Minute
)

// unlimited is the key of the context value that [Unlimited] has.
type unlimited struct{}

// Unlimited is the context for a line that is the only trace of a message, such as a drop's.
var Unlimited = context.WithValue(context.Background(), unlimited{}, true)

// subjects are the attributes that say what a line is about. Callers cannot choose their values, so
// the number of kinds is bounded by the configuration.
var subjects = map[string]bool{"store": true, "processor": true, "task": true, "listener": true, "library": true, "at": true, "code": true}

// LimitRepeats returns a logger that limits the warnings and errors about one subject, such as a store,
// a processor or a place in a flow. A flood at one subject so hides no line about another. At the end of
// the period, the last line that was withheld is logged with their number as "unlogged".
//
// A line with no subject passes, as a log mediator's does. Flush ends all periods now, as a stop must.
func LimitRepeats(logger *slog.Logger) (limited *slog.Logger, flush func()) {
	all := &kinds{byKey: map[string]*kind{}}
	return slog.New(&limiter{next: logger.Handler(), kinds: all}), all.flush
}

type limiter struct {
	next slog.Handler
	// subject comes from the attributes that the logger was given.
	subject string
	kinds   *kinds
}

// kinds has those that were logged in the last period.
type kinds struct {
	mu    sync.Mutex
	byKey map[string]*kind
}

// kind is the lines with one text and subject.
type kind struct {
	lines int
	last  slog.Record
	// next takes the last line when the period ends.
	next slog.Handler
}

func (l *limiter) Enabled(ctx context.Context, level slog.Level) bool {
	return l.next.Enabled(ctx, level)
}

func (l *limiter) WithGroup(name string) slog.Handler {
	return &limiter{next: l.next.WithGroup(name), subject: l.subject, kinds: l.kinds}
}

func (l *limiter) WithAttrs(attrs []slog.Attr) slog.Handler {
	var subject strings.Builder
	subject.WriteString(l.subject)
	for _, a := range attrs {
		writeSubject(&subject, a)
	}
	return &limiter{next: l.next.WithAttrs(attrs), subject: subject.String(), kinds: l.kinds}
}

func writeSubject(to *strings.Builder, a slog.Attr) {
	if subjects[a.Key] {
		to.WriteString(a.String())
		to.WriteByte(0)
	}
}

func (l *limiter) Handle(ctx context.Context, r slog.Record) error {
	if r.Level < slog.LevelWarn || ctx.Value(unlimited{}) != nil {
		return l.next.Handle(ctx, r)
	}
	var subject strings.Builder
	subject.WriteString(l.subject)
	for a := range r.Attrs {
		writeSubject(&subject, a)
	}
	if subject.Len() > 0 && !l.admit(subject.String()+r.Message, r) {
		return nil
	}
	return l.next.Handle(ctx, r)
}

func (l *limiter) admit(key string, r slog.Record) bool {
	l.kinds.mu.Lock()
	defer l.kinds.mu.Unlock()
	k := l.kinds.byKey[key]
	if k == nil {
		k = &kind{next: l.next}
		l.kinds.byKey[key] = k
		time.AfterFunc(Period, func() { l.kinds.endPeriod(key, k) })
	}
	k.lines++
	if k.lines > Burst {
		k.last = r.Clone()
	}
	return k.lines <= Burst
}

func (all *kinds) endPeriod(key string, k *kind) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byKey[key] == k { // or else it has been flushed
		delete(all.byKey, key)
		k.logWithheld()
	}
}

func (all *kinds) flush() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, k := range all.byKey {
		k.logWithheld()
	}
	clear(all.byKey)
}

func (k *kind) logWithheld() {
	if k.lines > Burst {
		k.last.AddAttrs(slog.Int("unlogged", k.lines-Burst))
		_ = k.next.Handle(context.Background(), k.last) // there is nobody to tell
	}
}
