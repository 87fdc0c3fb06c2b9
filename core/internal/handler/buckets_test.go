package handler

import (
	"testing"
	"time"
)

func TestAFloodOfNewcomersGivesNoCallerItsTokensBack(t *testing.T) {
	b := newBuckets[int](0.5, 2, 10)
	now := time.Now()
	for i, want := range []time.Duration{0, 0, 2 * time.Second} {
		wait := b.take(0, now)
		if wait != want {
			t.Fatalf("request %d must wait %v, want %v", i, wait, want)
		}
	}
	passed := 0
	for newcomer := 1; newcomer < 1000; newcomer++ {
		if b.take(newcomer, now) == 0 {
			passed++
		}
	}
	// Nine have found room, and the rest have shared one burst.
	if passed != 9+2 || b.known.Len() != 10 || b.take(0, now) == 0 {
		t.Errorf("%d passed, %d are known, and the first caller must wait %v", passed, b.known.Len(), b.take(0, now))
	}

	// By now the buckets of the nine are full, and the first caller's has one token.
	now = now.Add(2 * time.Second)
	for newcomer := 1000; newcomer < 1009; newcomer++ {
		if b.take(newcomer, now) != 0 {
			t.Errorf("there is no room for %d", newcomer)
		}
	}
	first, second := b.take(0, now), b.take(0, now)
	if first != 0 || second == 0 {
		t.Errorf("the first caller must wait %v, and then %v", first, second)
	}
}

func TestAnIPv6NetworkIsOneAddress(t *testing.T) {
	for remote, want := range map[string]string{
		"192.0.2.7:80":              "192.0.2.7/32",
		"[::ffff:192.0.2.7]:81":     "192.0.2.7/32",
		"[2001:db8:0:1:a:b:c:d]:80": "2001:db8:0:1::/64",
		"[fe80::1%eth0]:80":         "fe80::/64",
	} {
		got := addressOf(requestFrom(remote)).String()
		if got != want {
			t.Errorf("%s counts as %s, want %s", remote, got, want)
		}
	}
}
