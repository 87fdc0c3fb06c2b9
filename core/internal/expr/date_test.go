package expr

import (
	"testing"
	"time"
)

func TestDatesFollowJavasPatterns(t *testing.T) {
	at := time.Date(2001, time.July, 4, 0, 8, 56, 235e6, time.FixedZone("PDT", -7*3600))
	for pattern, want := range map[string]string{
		"yyyy-MM-dd'T'HH:mm:ss.SSSXXX": "2001-07-04T00:08:56.235-07:00",
		"EEE, MMM d, ''yy":             "Wed, Jul 4, '01",
		"hh 'o''clock' a, z":           "12 o'clock AM, PDT",
		"EEEE MMMM k K D u Z é":        "Wednesday July 24 0 185 3 -0700 é",
	} {
		if got, err := formatDate(at, pattern); got != want || err != nil {
			t.Errorf("%s = %q, %v; want %q", pattern, got, err, want)
		}
	}
	if _, err := formatDate(at, "yyyy-MM-ddTHH"); err == nil {
		t.Error("an unquoted T was accepted")
	}
}
