package tracing

import (
	"fmt"
	"log/slog"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// variables reads OpenTelemetry's environment variables, and logs what is wrong with them. The
// SDK can read them too, but it passes over a bad value and knows nothing of --env-file.
type variables struct {
	lookUp  func(name string) string
	logger  *slog.Logger
	refused bool
}

// text returns "" for a variable that is not set.
func (v *variables) text(name string) string { return strings.TrimSpace(v.lookUp(name)) }

func (v *variables) refuse(name, format string, args ...any) {
	v.refused = true
	v.logger.Error("tracing is off, since a variable cannot be honoured", "error", name+" "+fmt.Sprintf(format, args...))
}

// either returns the name of the specific variable if that is set, and else that of the general one.
func (v *variables) either(specific, general string) string {
	if v.text(specific) != "" {
		return specific
	}
	return general
}

// ofExporter returns the name of the variable that has one of the exporter's options, such as "TIMEOUT".
func (v *variables) ofExporter(option string) string {
	return v.either("OTEL_EXPORTER_OTLP_TRACES_"+option, "OTEL_EXPORTER_OTLP_"+option)
}

// choice returns one of the choices, of which the first is the default.
func (v *variables) choice(name string, choices ...string) string {
	value := strings.ToLower(v.text(name))
	if slices.Contains(choices, value) {
		return value
	}
	if value != "" {
		v.refuse(name, "is %.60q; write one of %s", v.text(name), strings.Join(choices, ", "))
	}
	return choices[0]
}

// list returns the entries of a list such as "a,b". Each stands alone, so one that esb does not know gets only a warning.
func (v *variables) list(name string, known ...string) []string {
	var entries []string
	for entry := range strings.SplitSeq(strings.ToLower(v.text(name)), ",") {
		entry = strings.TrimSpace(entry)
		if slices.Contains(known, entry) {
			entries = append(entries, entry)
		} else if entry != "" {
			v.logger.Warn("tracing leaves out an entry that esb does not support",
				"variable", name, "entry", entry, "supported", strings.Join(known, ","))
		}
	}
	return entries
}

func (v *variables) flag(name string) bool { return v.choice(name, "false", "true") == "true" }

func (v *variables) number(name string, fallback, least, most int) int {
	text := v.text(name)
	if text == "" {
		return fallback
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		v.refuse(name, "is %.60q; write a whole number from %d to %d", text, least, most)
		return fallback
	}
	return n
}

func (v *variables) milliseconds(name string, fallback, least int) time.Duration {
	return time.Duration(v.number(name, fallback, least, math.MaxInt32)) * time.Millisecond
}

// pairs reads a list such as "a=1,b=two%20words". Its findings quote nothing, since a value may be a secret.
func (v *variables) pairs(name string) map[string]string {
	pairs := map[string]string{}
	for i, entry := range strings.Split(v.text(name), ",") {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		key, encoded, found := strings.Cut(entry, "=")
		key = strings.TrimSpace(key)
		value, err := url.PathUnescape(strings.TrimSpace(encoded))
		if !found || key == "" || err != nil {
			v.refuse(name, "has a bad entry, number %d; write NAME=VALUE, with %%2C for a comma and %%25 for a percent sign", i+1)
			continue
		}
		pairs[key] = value
	}
	return pairs
}
