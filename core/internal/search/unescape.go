package search

import (
	"bytes"
	"encoding/json"
	"html"
	"net/url"
	"strings"
)

// unescaper returns what undoes the escapes of the body's format, or nil if it has none. Many
// programs write Müller as M\u00fcller in JSON.
func (b *body) unescaper() func(string) string {
	start := bytes.TrimLeft(b.text, " \t\r\n")
	has := func(c byte) bool { return bytes.IndexByte(start, c) >= 0 }
	switch {
	case len(start) == 0:
		return nil
	case start[0] == '<' && has('&'):
		return html.UnescapeString
	case (start[0] == '{' || start[0] == '[' || start[0] == '"') && has('\\'):
		return unescapeJSON
	case strings.HasPrefix(b.contentType, "application/x-www-form-urlencoded"):
		return unescapeForm
	}
	return nil
}

// unescapeJSON does not parse the document, since a broken one is what is often looked for.
func unescapeJSON(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	for {
		start := strings.IndexByte(text, '\\')
		if start < 0 {
			out.WriteString(text)
			return out.String()
		}
		// Escapes in a row are decoded together, since two may make one character.
		end := start
		for end+1 < len(text) && text[end] == '\\' {
			if text[end+1] == 'u' {
				end += len(`\u0000`)
			} else {
				end += len(`\n`)
			}
		}
		end = min(max(end, start+1), len(text))
		var plain string
		err := json.Unmarshal([]byte(`"`+text[start:end]+`"`), &plain)
		if err != nil {
			plain = text[start:end]
		}
		out.WriteString(text[:start])
		out.WriteString(plain)
		text = text[end:]
	}
}

func unescapeForm(text string) string {
	plain, err := url.QueryUnescape(text)
	if err != nil {
		return text
	}
	return plain
}
