package search

import (
	"testing"

	"github.com/esb/esb/internal/credential"
)

func TestAMaskedBodyKeepsItsCharset(t *testing.T) {
	credential.Remember("sh0wn-body-key")
	wide := func(before, text, after string) (encoded string) {
		for _, c := range []byte(text) {
			encoded += before + string([]byte{c}) + after
		}
		return encoded
	}
	for name, c := range map[string]struct {
		charset string
		encode  func(string) string
	}{
		"Latin-1":             {"iso-8859-1", func(text string) string { return text }},
		"UTF-16 with no mark": {"utf-16be", func(text string) string { return wide("\x00", text, "") }},
		"little-endian":       {"utf-16", func(text string) string { return "\xFF\xFE" + wide("", text, "\x00") }},
		"big-endian":          {"utf-16", func(text string) string { return "\xFE\xFF" + wide("\x00", text, "") }},
	} {
		r := withBody(c.encode("th\xE9 sh0wn-body-key"), "Content-Type", "text/plain; charset="+c.charset)
		r.Body = ShownBody(r)
		if want := c.encode("th\xE9 ********"); string(r.Body) != want || CountMasks(r) != 1 {
			t.Errorf("%s is shown as %q, with %d masks; want %q", name, r.Body, CountMasks(r), want)
		}
	}
}
