//go:build !race

package harness

// Race says whether this program, and so each that it builds, has the race detector.
const Race = false
