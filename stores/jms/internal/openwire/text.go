package openwire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"unicode/utf16"
	"unicode/utf8"
)

var errText = errors.New("not valid Unicode text")

// plainASCII reports whether text has only the bytes 1 to 127.
func plainASCII(text []byte) bool {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; len(text) >= 8; text = text[8:] {
		if w := binary.LittleEndian.Uint64(text); (w|(w-ones))&highs != 0 {
			return false
		}
	}
	for _, b := range text {
		if b == 0 || b >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// toModified turns UTF-8 into Java's modified UTF-8, which differs for NUL and
// above U+FFFF. The result may be the argument.
func toModified(text []byte) ([]byte, error) {
	if plainASCII(text) {
		return text, nil
	}
	if !utf8.Valid(text) {
		return nil, errText
	}
	var out []byte
	copied := 0
	for i, b := range text {
		if b != 0 && b < 0xF0 {
			continue
		}
		if out == nil {
			out = make([]byte, 0, len(text)+16)
		}
		out = append(out, text[copied:i]...)
		r, size := utf8.DecodeRune(text[i:])
		copied = i + size
		if r == 0 {
			out = append(out, 0xC0, 0x80)
			continue
		}
		high, low := utf16.EncodeRune(r)
		for _, unit := range [...]rune{high, low} {
			out = append(out, 0xED, 0x80|byte(unit>>6)&0x3F, 0x80|byte(unit)&0x3F)
		}
	}
	if out == nil {
		return text, nil
	}
	return append(out, text[copied:]...), nil
}

// fromModified turns modified or standard UTF-8 into standard UTF-8. With an
// error, the result has U+FFFD for each bad byte. It may be the argument.
func fromModified(text []byte) (out []byte, err error) {
	if utf8.Valid(text) {
		return text, nil
	}
	out = make([]byte, 0, len(text))
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if r == utf8.RuneError && size == 1 {
			if bytes.HasPrefix(text, []byte{0xC0, 0x80}) {
				r, size = 0, 2
			} else if r = utf16.DecodeRune(surrogate(text, 0), surrogate(text, 3)); r != utf8.RuneError {
				size = 6
			} else {
				err = errText
			}
		}
		out = utf8.AppendRune(out, r)
		text = text[size:]
	}
	return out, err
}

// surrogate returns the half of a UTF-16 pair at offset i, or a rune that is no such half.
func surrogate(text []byte, i int) rune {
	if len(text) < i+3 || text[i] != 0xED || text[i+1]&0xC0 != 0x80 || text[i+2]&0xC0 != 0x80 {
		return 0
	}
	return 0xD000 | rune(text[i+1]&0x3F)<<6 | rune(text[i+2]&0x3F)
}
