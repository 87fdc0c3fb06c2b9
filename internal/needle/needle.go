// Package needle looks for plain text in any letter case, in the server and in store plugins.
package needle

import (
	"bytes"
	"encoding/binary"
	"unicode"
	"unicode/utf8"
)

// Needle is plain text to look for in any letter case.
type Needle struct{ folded []byte }

// New returns the needle for a text.
func New(text string) Needle { return Needle{appendFolded(nil, []byte(text))} }

// IsIn folds the text piece by piece, so that a body of any size is not copied.
func (n Needle) IsIn(text []byte) bool {
	const piece = 2 << 10
	window := make([]byte, 0, 2*piece)
	for len(text) > 0 {
		end := min(len(text), piece)
		for end < len(text) && end < piece+utf8.UTFMax && !utf8.RuneStart(text[end]) {
			end++
		}
		window = appendFolded(window, text[:end])
		if bytes.Contains(window, n.folded) {
			return true
		}
		text = text[end:]
		// A match may start in this piece and end in the next.
		overlap := window[max(len(window)-len(n.folded), 0):]
		window = append(window[:0], overlap...)
	}
	return false
}

// appendFolded appends text in lower case. Bytes that are not UTF-8 stay as they are.
func appendFolded(out, text []byte) []byte {
	for len(text) > 0 {
		if len(text) >= 8 {
			eight := binary.LittleEndian.Uint64(text)
			if eight&highBits == 0 {
				out = binary.LittleEndian.AppendUint64(out, lowerASCII(eight))
				text = text[8:]
				continue
			}
		}
		c, size := utf8.DecodeRune(text)
		if c == utf8.RuneError {
			out = append(out, text[:size]...)
		} else {
			// By way of upper case, since some letters have two lower cases, such as σ and ς.
			out = utf8.AppendRune(out, unicode.ToLower(unicode.ToUpper(c)))
		}
		text = text[size:]
	}
	return out
}

const (
	eachByte = 0x0101010101010101
	highBits = 0x80 * eachByte
)

// lowerASCII lowers eight ASCII characters at once. Each sum sets a byte's high bit if the byte has
// reached a bound, and that bit, shifted, is the one by which the cases differ.
func lowerASCII(eight uint64) uint64 {
	fromA := eight + (0x80-'A')*eachByte
	pastZ := eight + (0x80-'Z'-1)*eachByte
	return eight | (fromA&^pastZ&highBits)>>2
}
