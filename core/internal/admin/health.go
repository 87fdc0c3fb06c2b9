package admin

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// The levels of an [adminapi.Health].
const (
	levelOK   = "ok"
	levelIdle = "idle"
	levelHeld = "held"
	levelWarn = "warn"
	levelBad  = "bad"
)

// sentences makes a sentence of each text that is not empty.
func sentences(texts ...string) string {
	var all []string
	for _, text := range texts {
		if text == "" {
			continue
		}
		if !strings.HasSuffix(text, ".") {
			text += "."
		}
		first, size := utf8.DecodeRuneInString(text)
		all = append(all, string(unicode.ToUpper(first))+text[size:])
	}
	return strings.Join(all, " ")
}

func counted[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// age is a duration as a person would round it.
func age(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%d s", max(0, d/time.Second))
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	}
	return fmt.Sprintf("%d h", d/time.Hour)
}
