// Package charset turns files and bodies into UTF-8.
package charset

import (
	"bytes"
	"errors"
	"fmt"
	"io"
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

// NewReader reads text in the encoding that its byte order mark names, as UTF-8 with no mark.
// Text with no mark passes unchanged.
func NewReader(r io.Reader) io.Reader { return transform.NewReader(r, decoder(encoding.Nop)) }

// decoder lets a byte order mark beat the declared encoding.
func decoder(declared encoding.Encoding) transform.Transformer {
	return unicode.BOMOverride(declared.NewDecoder())
}

// Decode returns data as UTF-8 with no byte order mark. A mark beats the label, which may be empty.
func Decode(data []byte, label string) ([]byte, error) {
	declared, err := lookUp(label)
	if err != nil {
		return nil, err
	}
	text, _, err := transform.Bytes(decoder(declared), data)
	if err == nil && !utf8.Valid(text) {
		err = ErrNotUTF8
	}
	return text, err
}

// IsDecoded reports whether [Decode] would only copy data.
func IsDecoded(data []byte, label string) bool {
	return IsUTF8(label) && utf8.Valid(data) && !bytes.HasPrefix(data, []byte("\uFEFF"))
}

// DecodeXML is Decode with the XML declaration as the label of last resort.
func DecodeXML(data []byte, label string) ([]byte, error) {
	if label == "" {
		label = DeclaredIn(data)
	}
	return Decode(data, label)
}

// DeclaredIn returns the encoding that an XML declaration names, or "".
func DeclaredIn(data []byte) string {
	m := declaration.FindSubmatch(data[:min(len(data), 256)])
	// A declaration that can be read as ASCII is not in UTF-16, whatever it says.
	if m == nil || bytes.HasPrefix(bytes.ToUpper(m[1]), []byte("UTF-16")) {
		return ""
	}
	return string(m[1])
}

// IsUTF8 reports whether a label means UTF-8, as the empty one does.
func IsUTF8(label string) bool {
	return label == "" || strings.EqualFold(label, "utf-8") || strings.EqualFold(label, "utf8")
}

func lookUp(label string) (encoding.Encoding, error) {
	if IsUTF8(label) {
		// The UTF-8 decoder would replace invalid bytes, where they should be reported.
		return encoding.Nop, nil
	}
	e, err := ianaindex.IANA.Encoding(label)
	if err != nil || e == nil {
		return nil, fmt.Errorf("the encoding %q is not known; use UTF-8", label)
	}
	return e, nil
}

// Encode returns text in the encoding that a label names.
func Encode(text, label string) ([]byte, error) {
	e, err := lookUp(label)
	if err != nil {
		return nil, err
	}
	return e.NewEncoder().Bytes([]byte(text))
}
