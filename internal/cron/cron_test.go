package cron

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

const layout = "2006-01-02 15:04:05"

func TestFiresAsQuartzDoes(t *testing.T) {
	// 1 January 2025 was a Wednesday.
	from := time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)
	for expression, want := range map[string][]string{
		"0/25 * * * * ?":             {"2025-01-01 00:00:25", "2025-01-01 00:00:50", "2025-01-01 00:01:00"},
		"/20 * * * * *":              {"2025-01-01 00:00:20", "2025-01-01 00:00:40"},
		"45/30 * * * * ?":            {"2025-01-01 00:00:45", "2025-01-01 00:01:45"},
		"0 0/60 * * * ?":             {"2025-01-01 01:00:00", "2025-01-01 02:00:00"},
		"0 0 0 29 2 ?":               {"2028-02-29 00:00:00", "2032-02-29 00:00:00"},
		"0 0 22-2 * * ?":             {"2025-01-01 01:00:00", "2025-01-01 02:00:00", "2025-01-01 22:00:00", "2025-01-01 23:00:00", "2025-01-02 00:00:00"},
		"0 0 9 ? * FRI-MON":          {"2025-01-03 09:00:00", "2025-01-04 09:00:00", "2025-01-05 09:00:00", "2025-01-06 09:00:00", "2025-01-10 09:00:00"},
		"0 0 9 ? * 1":                {"2025-01-05 09:00:00", "2025-01-12 09:00:00"},
		"0 0 9 ? * 7":                {"2025-01-04 09:00:00"},
		"0 0 9 ? * L":                {"2025-01-04 09:00:00", "2025-01-11 09:00:00"},
		"0 0 9 ? * 2-6":              {"2025-01-01 09:00:00", "2025-01-02 09:00:00", "2025-01-03 09:00:00", "2025-01-06 09:00:00"},
		"0 0 9 ? * 2/3":              {"2025-01-02 09:00:00", "2025-01-06 09:00:00", "2025-01-09 09:00:00"},
		"0 0 9 ? * 6-3/2":            {"2025-01-03 09:00:00", "2025-01-05 09:00:00", "2025-01-07 09:00:00", "2025-01-10 09:00:00"},
		"0 15 10 ? * 6L":             {"2025-01-31 10:15:00", "2025-02-28 10:15:00", "2025-03-28 10:15:00"},
		"0 15 10 ? * fril":           {"2025-01-31 10:15:00"},
		"0 15 10 ? * 6#3":            {"2025-01-17 10:15:00", "2025-02-21 10:15:00"},
		"0 0 0 L * ?":                {"2025-01-31 00:00:00", "2025-02-28 00:00:00"},
		"0 0 0 L-2 * ?":              {"2025-01-29 00:00:00", "2025-02-26 00:00:00"},
		"0 0 0 LW 5 ?":               {"2025-05-30 00:00:00"},
		"0 0 0 15W feb,JUN ?":        {"2025-02-14 00:00:00", "2025-06-16 00:00:00"},
		" 0\t0  12 1 jul ?\r\n":      {"2025-07-01 12:00:00"},
		"0 0 0 1 1 ? 2099":           {"2099-01-01 00:00:00", ""},
		"0 0 0 1 1 ? 2026/10":        {"2026-01-01 00:00:00", "2036-01-01 00:00:00"},
		"0 0 0 1 1 ? 2026-2027,2030": {"2026-01-01 00:00:00", "2027-01-01 00:00:00", "2030-01-01 00:00:00", ""},
		"0 0 0 1 1 ? *":              {"2026-01-01 00:00:00"},
		"0 0 0 1 1 ? 1970":           {""},
	} {
		s, err := Parse(expression)
		if err != nil {
			t.Errorf("%q: %v", expression, err)
			continue
		}
		at := from
		for _, want := range want {
			got := ""
			if at = s.Next(at); !at.IsZero() {
				got = at.Format(layout)
			}
			if got != want {
				t.Errorf("%q fires at %q, want %q", expression, got, want)
				break
			}
		}
	}
}

func loadZone(t testing.TB, name string) *time.Location {
	zone, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

func TestKeepsFiringWhenTheClocksChange(t *testing.T) {
	zone := loadZone(t, "America/New_York")
	minutely, _ := Parse("0 * * * * ?")
	for _, at := range []time.Time{time.Date(2025, 3, 9, 0, 0, 0, 0, zone), time.Date(2025, 11, 2, 0, 0, 0, 0, zone)} {
		for range 4 * 60 {
			next := minutely.Next(at)
			if next.Sub(at) != time.Minute {
				t.Fatalf("after %v comes %v", at, next)
			}
			at = next
		}
	}
}

func TestErrorsNameTheField(t *testing.T) {
	for expression, want := range map[string]string{
		"":                         "this has 0",
		"*/5 * * * *":              "starts with seconds",
		"0 0 0 * * ? 2030 x":       "this has 8",
		"60 * * * * ?":             `the second is "60": write a number from 0 to 59`,
		"0 1,,2 * * * ?":           `the minute is "1,,2"`,
		"0 0/0 * * * ?":            "after /, write a number from 1 to 60",
		"0 0 24 * * ?":             `the hour is "24"`,
		"0 0 0 32W * ?":            `the day of month is "32W"`,
		"0 0 0 ? JANUARY *":        "write 1 to 12 or JAN to DEC",
		"0 0 0 ? * 0":              `the day of week is "0": write 1 to 7 or SUN to SAT`,
		"0 0 0 ? * 8L":             "SUN to SAT",
		"0 0 0 ? * 2#6":            "after #, write a number from 1 to 5",
		"0 0 0 1 * MON":            "write ? for the other",
		"0 0 0 30 2 ?":             "would never fire",
		"0 0 0 * * ? 1-2000000000": "write a number from 1970 to 2199",
		"0 0 0 * * ? 2031-2030":    "earlier year first",
		strings.Repeat("0,", 600):  "at most 1024 characters",
	} {
		if _, err := Parse(expression); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", expression, err, want)
		}
	}
}

func FuzzNextIsLater(f *testing.F) {
	for _, seed := range []string{"0/25 * * * * ?", "0 15 10 ? * 6L 2030", "0 0 22-2/2 L-3,15W JAN-MAR ?", "0 30 1 ? * 1#1"} {
		f.Add(seed, uint32(1762063200))
	}
	zone := loadZone(f, "America/New_York")
	f.Fuzz(func(t *testing.T, expression string, unix uint32) {
		s, err := Parse(expression)
		if err != nil {
			return
		}
		at := time.Unix(int64(unix), 0).In(zone)
		if next := s.Next(at); !next.IsZero() && !next.After(at) {
			t.Errorf("after %v comes %v", at, next)
		}
	})
}
