package textfile

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/magiconair/properties"

	"github.com/esb/esb/internal/charset"
)

var errNotUTF8 = errors.New(`it is not UTF-8; save it as UTF-8, or write each character beyond ASCII as \uXXXX`)

// ParseProperties reads the content of a .properties file in UTF-8, as Java's Properties.load does.
func ParseProperties(data []byte) (map[string]string, error) {
	text, err := charset.Decode(data, "")
	if err != nil {
		return nil, errNotUTF8
	}
	// The loader cuts a line that is continued in its key or before a CRLF, and garbles an escaped
	// surrogate pair, so it is given neither.
	plain := escape.ReplaceAllStringFunc(joinContinuedLines(string(text)), decodeSurrogatePair)
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	all, err := loader.LoadBytes([]byte(plain))
	if err != nil {
		return nil, err
	}
	return all.Map(), nil
}

var lineEnd = regexp.MustCompile(`\r\n?|\n`)

// joinContinuedLines puts each entry on one line. Empty lines after it keep the numbers of the rest.
func joinContinuedLines(text string) string {
	var out strings.Builder
	joined := 0
	for _, line := range lineEnd.Split(text, -1) {
		line = strings.TrimLeft(line, " \t\f")
		isComment := joined == 0 && (strings.HasPrefix(line, "#") || strings.HasPrefix(line, "!"))
		backslashes := len(line) - len(strings.TrimRight(line, `\`))
		if backslashes%2 == 1 && !isComment {
			out.WriteString(line[:len(line)-1])
			joined++
			continue
		}
		out.WriteString(line + strings.Repeat("\n", joined+1))
		joined = 0
	}
	return out.String()
}

// escape matches an escaped backslash too, so that the second one does not start a pair.
var escape = regexp.MustCompile(`\\\\|\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})`)

func decodeSurrogatePair(escaped string) string {
	if escaped == `\\` {
		return escaped
	}
	high, _ := strconv.ParseUint(escaped[2:6], 16, 16)
	low, _ := strconv.ParseUint(escaped[8:12], 16, 16)
	return string(utf16.DecodeRune(rune(high), rune(low)))
}
