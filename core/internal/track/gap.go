package track

import (
	"fmt"
	"slices"
	"time"
)

// The causes of a gap. They are stored as they are, and end a sentence.
const (
	causeBehind     = "tracking fell behind"
	causeTight      = "the disk was nearly full"
	causeUnwritable = "tracking could not write its files"
	causeCrash      = "esb did not stop cleanly, which can lose its last second"
	causeTorn       = "a tracking file was left half written"
	causeDamage     = "a tracking file is damaged"
)

// maxCauses is above the number of causes, and bounds what a file can make an answer say.
const maxCauses = 10

// addGap keeps one entry for each cause. Its time is the latest, and its attempt counts the lost events.
func addGap(gaps []entry, g entry) []entry {
	i := slices.IndexFunc(gaps, func(known entry) bool { return known.Error == g.Error })
	switch {
	case i >= 0:
		gaps[i].Attempt += g.Attempt
		if g.At.After(gaps[i].At) {
			gaps[i].At = g.At
		}
	case len(gaps) < maxCauses:
		gaps = append(gaps, g)
	}
	return gaps
}

func describeGap(g entry) string {
	at := g.At.UTC().Format(time.RFC3339)
	switch g.Attempt {
	case 0:
		return fmt.Sprintf("Events before %s may be missing: %s.", at, g.Error)
	case 1:
		return fmt.Sprintf("An event before %s was not kept: %s.", at, g.Error)
	}
	return fmt.Sprintf("At least %d events before %s were not kept: %s.", g.Attempt, at, g.Error)
}
