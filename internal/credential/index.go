package credential

import (
	"slices"
	"strings"
	"unicode"
)

const (
	// keySize is how many bytes at a place say whether a secret may start there. A shorter secret is
	// masked only where it is all of a text.
	keySize = 4
	// filterBits makes a filter of 32 KiB.
	filterBits = 18
	// minQuotedStart is the least of a secret's start that is masked where nothing says that it was
	// cut, as with %.20q. A shorter one may be a name that the secret begins with.
	minQuotedStart = 20
)

// index finds the forms of all remembered values in one pass over a text. It never changes.
type index struct {
	// forms is sorted.
	forms   []string
	longest int
	// filter has a bit for the first bytes of each form.
	filter [1 << filterBits / 64]uint64
}

func newIndex(forms []string) *index {
	slices.Sort(forms)
	x := &index{forms: slices.Compact(forms)}
	for _, form := range x.forms {
		x.longest = max(x.longest, len(form))
		if len(form) >= keySize {
			word, bit := filterBit(form)
			x.filter[word] |= bit
		}
	}
	return x
}

func filterBit(text string) (word uint32, bit uint64) {
	_ = text[3] // one check of the bounds for all four bytes
	key := uint32(text[0]) | uint32(text[1])<<8 | uint32(text[2])<<16 | uint32(text[3])<<24
	hash := key * 0x9E3779B1 >> (32 - filterBits)
	return hash / 64, 1 << (hash % 64)
}

// mask hides the secrets in a text. Unless withWords is set it leaves those that are only letters,
// and reports whether it has met one.
func (x *index) mask(text string, withWords bool) (masked string, wordsLeft bool) {
	if len(x.forms) == 0 {
		return text, false
	}
	if len(text) < keySize {
		if _, found := slices.BinarySearch(x.forms, text); found {
			return Masked, false
		}
		return text, false
	}
	var out strings.Builder
	done := 0
	for at := 0; at+keySize <= len(text); at++ {
		word, bit := filterBit(text[at:])
		if x.filter[word]&bit == 0 {
			continue
		}
		end := at + x.lengthAt(text, at)
		switch {
		case end == at || end <= done:
		case at < done:
			// Two secrets overlap, and share a mask.
			done = end
		case !withWords && isAll(text[at:end], unicode.IsLetter):
			wordsLeft = true
		default:
			out.WriteString(text[done:at])
			out.WriteString(Masked)
			done = end
		}
	}
	if done > 0 {
		text = out.String() + text[done:]
	}
	if start, wasCut := strings.CutSuffix(text, ellipsis); wasCut && withWords {
		text = maskLast(start, x.startAtEnd(start)) + ellipsis
	}
	return text, wordsLeft
}

// overwrite puts a star on each byte of the secrets that cannot be in a text by chance.
func (x *index) overwrite(text string) string {
	var out []byte
	for at := 0; at+minKnown <= len(text); at++ {
		word, bit := filterBit(text[at:])
		if x.filter[word]&bit == 0 {
			continue
		}
		secret := text[at : at+x.wholeLengthAt(text, at, x.sharedStart(text[at:]))]
		if len(secret) < minKnown || isAll(secret, unicode.IsLetter) || isAll(secret, unicode.IsDigit) {
			continue
		}
		if out == nil {
			out = []byte(text)
		}
		copy(out[at:], strings.Repeat("*", len(secret)))
	}
	if out == nil {
		return text
	}
	return string(out)
}

// lengthAt returns how many bytes of a secret, or of the start of one that was cut, are at a place.
func (x *index) lengthAt(text string, at int) int {
	rest := text[at:]
	shared := x.sharedStart(rest)
	after := rest[shared:]
	if shared >= minKnown && (strings.HasPrefix(after, ellipsis) || strings.HasPrefix(after, "...")) {
		return shared
	}
	if shared >= minQuotedStart && (after == "" || after[0] == '"') {
		return shared
	}
	return x.wholeLengthAt(text, at, shared)
}

// wholeLengthAt returns the length of the longest whole form at a place, which has at most so many bytes.
func (x *index) wholeLengthAt(text string, at, most int) int {
	rest := text[at:]
	for n := most; n >= keySize; {
		i, found := slices.BinarySearch(x.forms, rest[:n])
		switch {
		case found && (n >= minKnown || standsApart(text[:at], rest[:n], rest[n:])):
			return n
		case i == 0:
			return 0
		}
		// A shorter form that the text starts with is also a start of the one that sorts before it.
		n = commonStart(x.forms[i-1], rest[:n])
	}
	return 0
}

// sharedStart returns the length of the longest start that a text has in common with any form.
func (x *index) sharedStart(text string) int {
	i, _ := slices.BinarySearch(x.forms, text)
	shared := 0
	for _, neighbour := range x.forms[max(i-1, 0):min(i+1, len(x.forms))] {
		shared = max(shared, commonStart(neighbour, text))
	}
	return shared
}

// startAtEnd returns the length of the longest start of a form with which a text ends, or 0.
func (x *index) startAtEnd(text string) int {
	for n := min(x.longest, len(text)); n >= keySize; n-- {
		end := text[len(text)-n:]
		word, bit := filterBit(end)
		if x.filter[word]&bit != 0 && x.sharedStart(end) == n {
			return n
		}
	}
	return 0
}

func commonStart(a, b string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// standsApart decides for a short secret, which may occur by chance. It must not be a part of a longer
// word. If it could itself be a word or a number of any sentence, it must stand where a value does.
func standsApart(before, secret, after string) bool {
	if before != "" && isWordByte(before[len(before)-1]) || after != "" && isWordByte(after[0]) {
		return false
	}
	if !isAll(secret, unicode.IsLower) && !isAll(secret, unicode.IsDigit) {
		return true
	}
	if before == "" {
		return after == ""
	}
	switch before[len(before)-1] {
	case '"', '\'':
		// The name of a JSON member is no value.
		return !strings.HasPrefix(after, `":`) && strings.IndexAny(after, `"'\`) == 0
	case '>':
		return strings.HasPrefix(after, "<")
	case ':':
		return strings.HasPrefix(after, "@")
	}
	return strings.HasSuffix(before, "=") || strings.HasSuffix(before, "= ")
}

func isWordByte(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9'
}

func isAll(text string, is func(rune) bool) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return !is(r) })
}

// maskLast hides the last n bytes of a text.
func maskLast(text string, n int) string {
	if n == 0 {
		return text
	}
	return text[:len(text)-n] + Masked
}
