// Package near finds the name that a user probably meant.
package near

import (
	"fmt"
	"strings"

	"github.com/xrash/smetrics"
)

// longest keeps the quadratic comparison away from text that is no name.
const longest = 256

// Name returns the known name closest to name, or "" if none is close.
func Name(name string, known []string) string {
	if len(name) > longest {
		return ""
	}
	name = strings.ToLower(name)
	best, least := "", max(2, len(name)/3)+1
	for _, k := range known {
		if len(k) > longest {
			continue
		}
		d := smetrics.WagnerFischer(name, strings.ToLower(k), 1, 1, 1)
		if d < least || d == least && best != "" && k < best {
			best, least = k, d
		}
	}
	return best
}

// Hint returns `; did you mean "X"?` to end a message with, or "" if no known name is close.
func Hint(name string, known []string) string {
	if best := Name(name, known); best != "" {
		return fmt.Sprintf("; did you mean %q?", best)
	}
	return ""
}
