// Package cron reads Quartz cron expressions and says when they fire.
//
// The fields are read here, since go-cron numbers weekdays differently and refuses some of what
// Quartz takes (6L, 45/30, /5). The calendar is go-cron's, and next.go applies it to a time zone.
package cron

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	gocron "github.com/netresearch/go-cron"
)

const maxLength = 1024

// Schedule is a parsed expression.
type Schedule struct{ spec *gocron.SpecSchedule }

// Parse reads "second minute hour day-of-month month day-of-week [year]". It refuses an expression
// that names no date at all, but not one whose dates have passed.
func Parse(quartz string) (Schedule, error) {
	if len(quartz) > maxLength {
		return Schedule{}, fmt.Errorf("a cron expression has at most %d characters", maxLength)
	}
	fields := strings.Fields(strings.ToUpper(quartz))
	if n := len(fields); n != 6 && n != 7 {
		hint := `, as in "0 30 2 * * ?"`
		if n == 5 {
			hint = "; unlike a crontab line it starts with seconds, and Sunday is 1"
		}
		return Schedule{}, fmt.Errorf("a cron expression needs 6 fields (second, minute, hour, day of month, month, day of week) and may add a year, but this has %d%s", n, hint)
	}
	if !every(fields[3]) && !every(fields[5]) {
		return Schedule{}, errors.New("give a day of month or a day of week, and write ? for the other")
	}

	// go-cron takes time.Local to mean the zone of the time that it is given.
	spec := &gocron.SpecSchedule{Location: time.Local, MaxSearchYears: year.max - year.min}
	readers := []struct {
		field
		read func(item string) error
	}{
		{second, second.into(&spec.Second, 0)},
		{minute, minute.into(&spec.Minute, 0)},
		{hour, hour.into(&spec.Hour, 0)},
		{monthDay, func(item string) error { return readMonthDay(spec, item) }},
		{month, month.into(&spec.Month, 0)},
		{weekday, func(item string) error { return readWeekday(spec, item) }},
		{year, func(item string) error { return readYear(spec, item) }},
	}
	for i, text := range fields {
		for item := range strings.SplitSeq(text, ",") {
			if err := readers[i].read(item); err != nil {
				return Schedule{}, fmt.Errorf("the %s is %q: %w", readers[i].name, text, err)
			}
		}
	}
	if spec.Next(time.Date(year.min, 1, 1, 0, 0, -1, 0, time.UTC)).IsZero() {
		return Schedule{}, errors.New("no such date exists, so it would never fire")
	}
	return Schedule{spec}, nil
}

func every(text string) bool { return text == "*" || text == "?" }

func readMonthDay(spec *gocron.SpecSchedule, item string) (err error) {
	var c gocron.DomConstraint
	switch {
	case item == "L":
		c.Type = gocron.DomLast
	case item == "LW":
		c.Type = gocron.DomLastWeekday
	case strings.HasPrefix(item, "L-"):
		c.Type = gocron.DomLastOffset
		c.N, err = field{min: 0, max: 30}.value(item[2:])
	case strings.HasSuffix(item, "W"):
		c.Type = gocron.DomNearestWeekday
		c.N, err = monthDay.value(strings.TrimSuffix(item, "W"))
	default:
		return monthDay.into(&spec.Dom, 0)(item)
	}
	spec.DomConstraints = append(spec.DomConstraints, c)
	return err
}

func readWeekday(spec *gocron.SpecSchedule, item string) (err error) {
	// Quartz's Sunday is 1, and go-cron's is 0.
	const sunday, lastOfMonth = 1, -1
	if item == "L" {
		item = "SAT"
	}
	var c gocron.DowConstraint
	day, nth, counted := strings.Cut(item, "#")
	switch {
	case counted:
		if c.N, err = (field{min: 1, max: 5}).value(nth); err != nil {
			return fmt.Errorf("after #, %w", err)
		}
	case strings.HasSuffix(item, "L"):
		day, c.N = strings.TrimSuffix(item, "L"), lastOfMonth
	default:
		return weekday.into(&spec.Dow, sunday)(item)
	}
	n, err := weekday.value(day)
	c.Weekday = n - sunday
	spec.DowConstraints = append(spec.DowConstraints, c)
	return err
}

func readYear(spec *gocron.SpecSchedule, item string) error {
	if spec.Year == nil {
		spec.Year = map[int]struct{}{}
	}
	return year.each(item, func(y int) { spec.Year[y] = struct{}{} })
}

// field is the values that one place of an expression takes. Its names count from min.
type field struct {
	name     string
	min, max int
	names    []string
}

var (
	second   = field{name: "second", max: 59}
	minute   = field{name: "minute", max: 59}
	hour     = field{name: "hour", max: 23}
	monthDay = field{name: "day of month", min: 1, max: 31}
	month    = field{name: "month", min: 1, max: 12, names: strings.Fields("JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC")}
	weekday  = field{name: "day of week", min: 1, max: 7, names: strings.Fields("SUN MON TUE WED THU FRI SAT")}
	year     = field{name: "year", min: 1970, max: 2199}
)

// into returns a reader that sets a bit for each value of an item, with bit 0 for the value base.
func (f field) into(bits *uint64, base int) func(item string) error {
	return func(item string) error { return f.each(item, func(n int) { *bits |= 1 << (n - base) }) }
}

// each visits the values of *, 5 or 22-2, any of which may end in a step such as /15.
func (f field) each(item string, visit func(int)) (err error) {
	size := f.max - f.min + 1
	span, stepText, stepped := strings.Cut(item, "/")
	first, last, step := f.min, f.max, 1
	if stepped {
		if step, err = (field{min: 1, max: size}).value(stepText); err != nil {
			return fmt.Errorf("after /, %w", err)
		}
	}
	if !every(span) && (span != "" || !stepped) {
		from, to, ranged := strings.Cut(span, "-")
		if first, err = f.value(from); err != nil {
			return err
		}
		if ranged {
			if last, err = f.value(to); err != nil {
				return err
			}
		} else if !stepped {
			last = first
		}
	}
	if last < first {
		if f.name == year.name {
			return errors.New("write the earlier year first")
		}
		last += size
	}
	for n := first; n <= last; n += step {
		visit(f.min + (n-f.min)%size)
	}
	return nil
}

func (f field) value(text string) (int, error) {
	for i, name := range f.names {
		if text == name {
			return f.min + i, nil
		}
	}
	if n, err := strconv.Atoi(text); err == nil && f.min <= n && n <= f.max {
		return n, nil
	}
	if f.names != nil {
		return 0, fmt.Errorf("write %d to %d or %s to %s", f.min, f.max, f.names[0], f.names[len(f.names)-1])
	}
	return 0, fmt.Errorf("write a number from %d to %d", f.min, f.max)
}
