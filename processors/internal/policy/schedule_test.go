package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

var goodSchedules = map[string]string{
	"5s, 5m, 30m, 2h":                 "[5s 5m0s 30m0s 2h0m0s]",
	"  5 S ,5M,\r\n\t30\u00a0m ,\n":   "[5s 5m0s 30m0s]",
	"5s\n   5m\n":                     "[5s 5m0s]",
	"0, 250, 250ms, 1.5s, 1h30m":      "[0s 250ms 250ms 1.5s 1h30m0s]",
	"1d, 2 D, 1d12h, 0.7d, 365d, .5d": "[24h0m0s 48h0m0s 36h0m0s 16h48m0s 8760h0m0s 12h0m0s]",
}

var badSchedules = map[string]error{
	" , ":                    errNoWaits,
	"5s 5m":                  errTwoTimes,
	"5 10":                   errTwoTimes,
	"5s; 5m":                 errTwoTimes,
	"5s;5m":                  errNoTime,
	"5s, soon":               errNoTime,
	"5 seconds":              errNoTime,
	"2 days":                 errNoTime,
	"1.5":                    errNoTime,
	"-5s":                    errNoTime,
	"-1d":                    errNoTime,
	"1d-1h":                  errNoTime,
	"1e2d":                   errNoTime,
	"nand":                   errNoTime,
	"d":                      errNoTime,
	"1d5":                    errNoTime,
	"9999999999999999999999": errNoTime,
	"366d":                   errTooLong,
	"365d1s":                 errTooLong,
	"1d2562047h":             errTooLong,
}

func TestSchedulesAreReadAsUsersTypeThem(t *testing.T) {
	for text, want := range goodSchedules {
		got, err := parseSchedule(text)
		if err != nil || fmt.Sprint(got) != want {
			t.Errorf("%q: got %v, %v, want %s", text, got, err, want)
		}
	}
	for text, want := range badSchedules {
		got, err := parseSchedule(text)
		if !errors.Is(err, want) {
			t.Errorf("%q: got %v, %v, want the error %q", text, got, err, want)
		}
	}
}

func FuzzSchedule(f *testing.F) {
	for text := range goodSchedules {
		f.Add(text)
	}
	for text := range badSchedules {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		waits, err := parseSchedule(text)
		if err != nil {
			return
		}
		var written []string
		for _, wait := range waits {
			if wait < 0 || wait > maxScheduledDays*day {
				t.Fatalf("%q gives the wait %v", text, wait)
			}
			written = append(written, wait.String())
		}
		again, err := parseSchedule(strings.Join(written, ", "))
		if err != nil || !slices.Equal(again, waits) {
			t.Fatalf("%q gives %v, which reads back as %v, %v", text, waits, again, err)
		}
	})
}
