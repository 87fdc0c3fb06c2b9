package config

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/esb/esb/internal/units"
)

// Value is an attribute or an element's text. Its readers report what they cannot read.
type Value struct {
	Pos
	// Name is what findings call the value.
	Name string
	// Raw keeps the spaces around the value, for the few places where they count.
	Raw string
	Set bool
}

// Trimmed is the value without the spaces around it.
func (v Value) Trimmed() string { return strings.TrimSpace(v.Raw) }

// Empty reports whether the value is absent or only spaces.
func (v Value) Empty() bool { return v.Trimmed() == "" }

// Is compares the value with a keyword, in any letter case.
func (v Value) Is(word string) bool { return strings.EqualFold(v.Trimmed(), word) }

// OneOf returns the keyword that the value is, or fallback if it is empty.
func (v Value) OneOf(fallback string, words ...string) string {
	for _, word := range words {
		if v.Is(word) {
			return word
		}
	}
	if !v.Empty() {
		v.Invalid("%s is %q; write one of %s", v.Name, v.Trimmed(), strings.Join(words, ", "))
	}
	return fallback
}

// Bool reads true or false.
func (v Value) Bool(fallback bool) bool {
	return v.OneOf(strconv.FormatBool(fallback), "true", "false") == "true"
}

// Int reads a whole number.
func (v Value) Int(fallback int) int {
	if v.Empty() {
		return fallback
	}
	n, err := strconv.Atoi(v.Trimmed())
	if err != nil {
		v.Invalid("%s is %q; write a whole number", v.Name, v.Trimmed())
		return fallback
	}
	return n
}

// Duration reads milliseconds or a time with a unit. Synapse writes -1 for "not set".
func (v Value) Duration(fallback time.Duration) time.Duration {
	if v.Empty() || v.Is("-1") {
		return fallback
	}
	d, err := units.ParseDuration(v.Raw)
	if err != nil {
		v.Invalid("%s is %q; %v", v.Name, v.Trimmed(), err)
		return fallback
	}
	return d
}

// List splits the value at commas and spaces.
func (v Value) List() []string { return strings.Fields(strings.ReplaceAll(v.Raw, ",", " ")) }

// Seconds reads one of the times that Synapse has in seconds, or one with a unit. Below 1 is 0.
func (v Value) Seconds() time.Duration {
	if n, err := strconv.ParseInt(v.Trimmed(), 10, 32); err == nil || v.Empty() {
		return time.Duration(max(n, 0)) * time.Second
	}
	d, err := units.ParseDuration(v.Raw)
	if _, notNumber := strconv.ParseFloat(v.Trimmed(), 64); err != nil || notNumber == nil {
		v.Invalid("%s is %q; write whole seconds, or a time with a unit such as 500ms", v.Name, v.Trimmed())
	}
	return d
}

// IsHTTP reports whether the value is an http or https URL.
func (v Value) IsHTTP() bool {
	scheme, _, _ := strings.Cut(strings.ToLower(v.Trimmed()), ":")
	return scheme == "http" || scheme == "https"
}

// LocalPath reads a path or a file: URL. It reports any other URL, since nothing is fetched.
func (v Value) LocalPath() (string, bool) {
	u, err := url.Parse(v.Trimmed())
	switch {
	case err != nil || u.Scheme == "":
		return v.Trimmed(), true
	case u.Scheme != "file":
		v.Unsupported("it is not fetched over %s; save it beside the configuration, and write file:NAME", u.Scheme)
		return "", false
	}
	unescaped, _ := url.PathUnescape(u.Opaque)
	return cmp.Or(unescaped, u.Opaque, u.Path), true
}
