package policy

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

const (
	day = 24 * time.Hour
	// maxScheduledDays bounds one wait of a schedule.
	maxScheduledDays = 365
)

var (
	errNoWaits  = errors.New("holds no wait: write waits such as 5s, 5m, 30m, 2h")
	errNoTime   = errors.New("write milliseconds, or a time with one of the units ms, s, m, h and d, such as 30s")
	errTwoTimes = errors.New("put a comma between two waits, or write one with no space, such as 1h30m")
	errTooLong  = fmt.Errorf("a wait may be at most %dd", maxScheduledDays)
)

// parseSchedule reads waits that are separated by commas or line breaks. An error's text follows
// the parameter's name.
func parseSchedule(text string) ([]time.Duration, error) {
	isSeparator := func(r rune) bool { return r == ',' || r == '\n' || r == '\r' }
	var waits []time.Duration
	for entry := range strings.FieldsFuncSeq(text, isSeparator) {
		entry = strings.TrimSpace(entry)
		if entry == "" {
			continue
		}
		wait, err := parseWait(entry)
		if err != nil {
			return nil, fmt.Errorf("holds %.40q: %w", entry, err)
		}
		waits = append(waits, wait)
	}
	if len(waits) == 0 {
		return nil, errNoWaits
	}
	return waits, nil
}

// parseWait reads a time as any other parameter takes it, or one that starts with days.
func parseWait(entry string) (time.Duration, error) {
	words := strings.Fields(strings.ToLower(entry))
	// A space may only come before a unit. Joined, "5s 5m" would pass for one wait.
	for _, word := range words[1:] {
		if isNumber(word[:1]) {
			return 0, errTwoTimes
		}
	}
	text := strings.Join(words, "")
	if isDigits(text) {
		text += "ms"
	}

	var wait time.Duration
	if number, rest, hasDays := strings.Cut(text, "d"); hasDays {
		days, err := strconv.ParseFloat(number, 64)
		if err != nil || !isNumber(number) {
			return 0, errNoTime
		}
		if days > maxScheduledDays {
			return 0, errTooLong
		}
		wait = time.Duration(days * float64(day)).Round(time.Millisecond)
		if rest == "" {
			return wait, nil
		}
		text = rest
	}
	rest, err := time.ParseDuration(text)
	if err != nil || !isNumber(text[:1]) {
		return 0, errNoTime
	}
	if rest > maxScheduledDays*day-wait {
		return 0, errTooLong
	}
	return wait + rest, nil
}

func isDigits(text string) bool { return strings.Trim(text, "0123456789") == "" }

// isNumber rules out the signs, exponents and words that strconv takes.
func isNumber(text string) bool { return strings.Trim(text, "0123456789.") == "" }
