package expr

import (
	"fmt"
	"strings"
	"time"
)

// formatDate writes a time by a pattern of Java's SimpleDateFormat, with English names.
func formatDate(t time.Time, pattern string) (string, error) {
	var out strings.Builder
	for quoted := false; pattern != ""; {
		c, n := pattern[0], 1
		switch {
		case strings.HasPrefix(pattern, "''"):
			out.WriteByte('\'')
			n = 2
		case c == '\'':
			quoted = !quoted
		case quoted || c|0x20 < 'a' || c|0x20 > 'z':
			out.WriteByte(c)
		default:
			n = len(pattern) - len(strings.TrimLeft(pattern, pattern[:1]))
			field, known := dateField(t, c, n)
			if !known {
				return "", fmt.Errorf("the date pattern has the letter %c, which means nothing; put literal text in single quotes", c)
			}
			out.WriteString(field)
		}
		pattern = pattern[n:]
	}
	return out.String(), nil
}

func dateField(t time.Time, letter byte, count int) (string, bool) {
	weekYear, week := t.ISOWeek()
	numbers := map[byte]int{
		'y': t.Year(), 'Y': weekYear, 'M': int(t.Month()), 'L': int(t.Month()), 'w': week, 'd': t.Day(), 'D': t.YearDay(),
		'F': (t.Day() + 6) / 7, 'W': (t.Day() - int(t.Weekday()) + 12) / 7, 'u': (int(t.Weekday())+6)%7 + 1,
		'H': t.Hour(), 'k': (t.Hour()+23)%24 + 1, 'K': t.Hour() % 12, 'h': (t.Hour()+11)%12 + 1,
		'm': t.Minute(), 's': t.Second(), 'S': t.Nanosecond() / 1e6,
	}
	// Go's layouts, for one letter, for two, and so on.
	layouts := map[byte][]string{
		'M': {"", "", "Jan", "January"}, 'L': {"", "", "Jan", "January"}, 'E': {"Mon", "Mon", "Mon", "Monday"},
		'a': {"PM"}, 'G': {"AD"}, 'z': {"MST"}, 'Z': {"-0700"}, 'X': {"Z07", "Z0700", "Z07:00"},
	}[letter]
	if layouts != nil && layouts[min(count, len(layouts))-1] != "" {
		return t.Format(layouts[min(count, len(layouts))-1]), true
	}
	n, known := numbers[letter]
	if letter|0x20 == 'y' && count == 2 {
		n %= 100
	}
	return fmt.Sprintf("%0*d", count, n), known
}
