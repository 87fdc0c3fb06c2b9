package cron

import "time"

const (
	everyHour = 1<<24 - 1
	// largestChange is the most that a zone's clocks have moved at once.
	largestChange = 24 * time.Hour
)

// Next returns the first firing after t, in t's time zone, or the zero time if there is no other.
//
// A time that the clocks repeat fires once, the second time round, as in Quartz. Two things differ from
// Quartz, so that messages do not wait for a change of the clocks. A time that is skipped fires as
// much later as the clocks moved, where Quartz leaves it out. An expression for every hour fires
// whenever the clock matches, where Quartz is silent for an hour as the clocks go back.
func (s Schedule) Next(t time.Time) time.Time {
	var first time.Time
	// go-cron sees one fixed offset at a time, since it misses some firings across a change. The
	// search starts early, for a skipped time that has yet to fire.
	for start := t.Add(-largestChange); ; {
		end := offsetEnd(start)
		firing := s.nextAtOffset(start, t)
		inForce := end.IsZero() || firing.Before(end.Add(s.overhang(start, end)))
		if !firing.IsZero() && inForce && (first.IsZero() || firing.Before(first)) {
			first = firing
		}
		found := !first.IsZero() && first.Before(end)
		exhausted := firing.IsZero() && start.After(t)
		if found || exhausted || end.IsZero() {
			return first
		}
		start = end
	}
}

// nextAtOffset returns the first firing after t and from start on, were start's offset to last for ever.
func (s Schedule) nextAtOffset(start, t time.Time) time.Time {
	if start.After(t) {
		t = start.Add(-time.Second)
	}
	firing := s.spec.Next(t.In(time.FixedZone(start.Zone())))
	if firing.IsZero() {
		return firing
	}
	return firing.In(start.Location())
}

// overhang is how long after its end an offset still decides the firings. It covers the times that
// are skipped then, and is negative to leave out the first round of those that are repeated.
func (s Schedule) overhang(start, end time.Time) time.Duration {
	if s.spec.Hour == everyHour {
		return 0
	}
	_, before := start.Zone()
	_, after := end.Zone()
	return time.Duration(after-before) * time.Second
}

// offsetEnd returns when t's offset may next change, or the zero time if it never does.
func offsetEnd(t time.Time) time.Time {
	_, end := t.ZoneBounds()
	// Where a zone has a rule in place of a table, Go ends a leap year a day early.
	if !end.IsZero() && !end.After(t) {
		return end.Add(24 * time.Hour)
	}
	return end
}
