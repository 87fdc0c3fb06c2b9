package cron

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestFiringsAroundAChangeOfTheClocks(t *testing.T) {
	const berlin, santiago, lordHowe = "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"
	for _, c := range []struct{ name, zone, expression, times string }{
		// The first time is the start, and the others are the firings. Quartz 2.3.2 gives these too.
		{"repeated", berlin, "0 30 2 * * ?", "2025-10-26T00:00+02:00 2025-10-26T02:30+01:00 2025-10-27T02:30+01:00"},
		{"repeated in the west", "America/New_York", "0 30 1 * * ?", "2025-11-01T23:00-04:00 2025-11-02T01:30-05:00 2025-11-03T01:30-05:00"},
		{"repeated before midnight", santiago, "0 30 23 * * ?", "2025-04-05T21:00-03:00 2025-04-05T23:30-04:00 2025-04-06T23:30-04:00"},
		{"repeated after midnight", "America/Havana", "0 30 0 * * ?", "2025-11-01T22:00-04:00 2025-11-02T00:30-05:00 2025-11-03T00:30-05:00"},
		{"repeated half-hour", lordHowe, "0 45 1 * * ?", "2025-04-06T00:00+11:00 2025-04-06T01:45+10:30 2025-04-07T01:45+10:30"},
		{"repeated in a range", berlin, "0 0/20 1-2 * * ?", "2025-10-26T01:30+02:00 2025-10-26T01:40+02:00 2025-10-26T02:00+01:00 2025-10-26T02:20+01:00"},
		{"just after a skipped half-hour", lordHowe, "0 30 2 * * ?", "2025-10-04T23:30+10:30 2025-10-05T02:30+11:00 2025-10-06T02:30+11:00"},
		{"hourly, forward", berlin, "0 30 * * * ?", "2025-03-30T01:00+01:00 2025-03-30T01:30+01:00 2025-03-30T03:30+02:00 2025-03-30T04:30+02:00"},

		// Quartz leaves out one of each of these.
		{"hourly, back", berlin, "0 30 * * * ?", "2025-10-26T01:45+02:00 2025-10-26T02:30+02:00 2025-10-26T02:30+01:00 2025-10-26T03:30+01:00"},
		{"skipped", "America/New_York", "0 30 2 * * ?", "2025-03-09T00:00-05:00 2025-03-09T03:30-04:00 2025-03-10T02:30-04:00"},
		{"skipped midnight", santiago, "0 0 0 * * ?", "2025-09-06T12:00-04:00 2025-09-07T01:00-03:00 2025-09-08T00:00-03:00"},
		{"skipped half-hour", lordHowe, "0 15 2 * * ?", "2025-10-04T12:00+10:30 2025-10-05T02:45+11:00 2025-10-06T02:15+11:00"},
		{"skipped day", "Pacific/Apia", "0 0 9 30 12 ?", "2011-12-01T00:00-10:00 2011-12-31T09:00+14:00"},

		{"asked between the rounds", berlin, "0 30 2 26 10 ? 2025", "2025-10-26T02:40+02:00 2025-10-26T02:30+01:00 never"},
		{"asked just after the skip", berlin, "0 30 2 * * ?", "2025-03-30T03:10+02:00 2025-03-30T03:30+02:00"},
		{"skipped onto another firing", berlin, "0 30 2,3 * * ?", "2025-03-30T00:00+01:00 2025-03-30T03:30+02:00 2025-03-31T02:30+02:00"},
		{"the end of a leap year", berlin, "0 0 12 * * ?", "2040-12-30T13:00+01:00 2040-12-31T12:00+01:00 2041-01-01T12:00+01:00 2041-01-02T12:00+01:00"},
		{"many changes away", berlin, "0 0 12 1 7 ? 2199", "2025-01-01T00:00+01:00 2199-07-01T12:00+02:00 never"},
	} {
		const layout = "2006-01-02T15:04-07:00"
		s, err := Parse(c.expression)
		if err != nil {
			t.Fatal(err)
		}
		times := strings.Fields(c.times)
		at, err := time.Parse(layout, times[0])
		if err != nil {
			t.Fatal(err)
		}
		at = at.In(loadZone(t, c.zone))
		for _, want := range times[1:] {
			got := "never"
			if at = s.Next(at); !at.IsZero() {
				got = at.Format(layout)
			}
			if got != want {
				t.Errorf("%s: %q fires at %s, want %s", c.name, c.expression, got, want)
				break
			}
		}
	}
}

func TestADailyTimeFiresOnceOnEveryDay(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	zones := []string{"Europe/Berlin", "America/New_York", "America/Santiago", "America/Havana", "Asia/Beirut", "Australia/Lord_Howe", "Antarctica/Troll", "Africa/Casablanca"}
	for _, name := range zones {
		zone := loadZone(t, name)
		for _, hour := range slices.Repeat([]int{23, 0, 1, 2, 3}, 4) {
			expression := fmt.Sprintf("0 %d %d * * ?", 15*random.IntN(4), hour)
			s, err := Parse(expression)
			if err != nil {
				t.Fatal(err)
			}
			noon := time.Date(2020+random.IntN(30), 1, 1, 12, 0, 0, 0, zone)
			at := noon
			for range 366 {
				at = s.Next(at)
				nextNoon := noon.AddDate(0, 0, 1)
				if at.Before(noon) || at.After(nextNoon) {
					t.Fatalf("in %s, %q fires at %v, and not in the day after %v", name, expression, at, noon)
				}
				noon = nextNoon
			}
		}
	}
}
