// Package units reads times and sizes as users write them.
package units

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
)

// ParseDuration reads milliseconds, as Synapse does, or a number with a unit such as 30s.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.ToLower(strings.Join(strings.Fields(text), ""))
	if ms, err := strconv.ParseInt(text, 10, 64); err == nil && ms >= 0 {
		// Configurations write Java's largest long to mean "for ever".
		return time.Duration(min(ms, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond, nil
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, errors.New("write milliseconds, or a time with a unit such as 30s, and not below zero")
	}
	return d, nil
}

var sizeUnits = map[string]float64{
	"": 1, "b": 1,
	"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40,
}

// ParseSize reads bytes, or a number with a unit such as 32MiB.
func ParseSize(text string) (int64, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	unit := strings.TrimLeft(text, "0123456789.")
	n, err := strconv.ParseFloat(strings.TrimSuffix(text, unit), 64)
	scale, known := sizeUnits[strings.TrimSpace(unit)]
	if err != nil || !known || n*scale >= math.MaxInt64 {
		return 0, errors.New("write bytes, or a size with a unit such as 32MiB")
	}
	return int64(n * scale), nil
}

// Size writes a number of bytes for people.
func Size(n int64) string {
	value, unit := float64(n), "bytes"
	for _, next := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if value < 1024 {
			break
		}
		value, unit = value/1024, next
	}
	return strconv.FormatFloat(math.Round(value*10)/10, 'f', -1, 64) + " " + unit
}
