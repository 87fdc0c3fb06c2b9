//go:build !race

package build

// Race says whether this program, and so each that it builds, has the race detector.
const Race = false
