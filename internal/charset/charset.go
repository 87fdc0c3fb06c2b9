// Package charset turns files and bodies into UTF-8.
package charset

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrNotUTF8 is returned, with the bytes, for text that names no other encoding and is not UTF-8.
var ErrNotUTF8 = errors.New("the text is not UTF-8, and names no other encoding")

var declaration = regexp.MustCompile(`^\s*<\?xml[^>]*?\sencoding\s*=\s*["']\s*([^"'\s]+)`)

// Decode returns data as UTF-8 with no byte order mark. A mark beats the label, which may be empty.
// Text that is UTF-8 already is not copied.
func Decode(data []byte, label string) ([]byte, error) {
	data, marked := bytes.CutPrefix(data, []byte("\xef\xbb\xbf"))
	wide := bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff"))
	if marked || !wide && IsUTF8(label) {
		if !utf8.Valid(data) {
			return data, ErrNotUTF8
		}
		return data, nil
	}
	named := unicode.UTF8
	if !wide {
		var err error
		if named, err = lookUp(label); err != nil {
			return nil, err
		}
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(named.NewDecoder()), data)
	return text, err
}

// DecodeXML is Decode with the XML declaration as the label of last resort.
func DecodeXML(data []byte, label string) ([]byte, error) {
	if label == "" && bytes.HasPrefix(bytes.TrimLeft(data, " \t\r\n"), []byte("<?xml")) {
		// A declaration that can be read as ASCII is not in UTF-16, whatever it says.
		if m := declaration.FindSubmatch(data[:min(len(data), 256)]); m != nil && !bytes.HasPrefix(bytes.ToUpper(m[1]), []byte("UTF-16")) {
			label = string(m[1])
		}
	}
	return Decode(data, label)
}

// IsUTF8 reports whether a label means UTF-8, as the empty one does.
func IsUTF8(label string) bool {
	return label == "" || strings.EqualFold(label, "utf-8") || strings.EqualFold(label, "utf8")
}

func lookUp(label string) (encoding.Encoding, error) {
	e, err := ianaindex.IANA.Encoding(label)
	if err != nil || e == nil {
		return nil, fmt.Errorf("the encoding %q is not known; use UTF-8", label)
	}
	return e, nil
}

// Encode returns text in the encoding that a label names.
func Encode(text, label string) ([]byte, error) {
	if IsUTF8(label) {
		return []byte(text), nil
	}
	e, err := lookUp(label)
	if err != nil {
		return nil, err
	}
	return e.NewEncoder().Bytes([]byte(text))
}
