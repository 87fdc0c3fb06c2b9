package needle

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func FuzzANeedleIsFoundWhereverItIs(f *testing.F) {
	for padding := 2036; padding < 2050; padding++ {
		f.Add(padding, "@AZ[`az{ Größe ΟΔΌΣ", "@az[`AZ{ GRÖßE οδός")
	}
	f.Add(0, "@[@[@[@[", "`{`{`{`{")
	fold := func(c rune) rune { return unicode.ToLower(unicode.ToUpper(c)) }
	f.Fuzz(func(t *testing.T, padding int, text, sought string) {
		if padding < 0 || padding > 5000 || sought == "" || !utf8.ValidString(text) || !utf8.ValidString(sought) {
			t.Skip()
		}
		text = strings.Repeat("-", padding) + text
		want := strings.Contains(strings.Map(fold, text), strings.Map(fold, sought))
		if got := New(sought).IsIn([]byte(text)); got != want {
			t.Errorf("got %v", got)
		}
	})
}

func TestOnlyABodyThatReadsAsItsBytesIsRuledOut(t *testing.T) {
	for _, c := range []struct {
		body, contentType, encoding string
		want                        bool
	}{
		{`{"order": "4712", "to": "Müller", "at": "+01:00"}`, "application/json; charset=UTF-8", "", false},
		{`{"order": "4711"}`, "application/json", "", true},
		{`{"order": "\u00347"}`, "application/json", "", true},
		{"4712", "text/plain; charset=ibm037", "", true},
		{"4712", "", "gzip", true},
	} {
		if got := New("4711").MayBeIn([]byte(c.body), c.contentType, c.encoding); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
