package payload

import (
	"mime"
	"regexp"
	"strings"
)

// parameter matches one parameter of a media type, and captures its name and its value.
var parameter = regexp.MustCompile(`;\s*([^\s;="]+)\s*=\s*("(?:[^"\\]|\\.)*"|[^;]*)`)

// ParseMediaType is [mime.ParseMediaType], but also takes a value that lacks its quotes. Some SOAP
// stacks write action=urn:order, for which that function gives no parameter at all.
func ParseMediaType(contentType string) (string, map[string]string, error) {
	mediaType, params, err := mime.ParseMediaType(contentType)
	if err == nil {
		return mediaType, params, nil
	}
	return mime.ParseMediaType(parameter.ReplaceAllStringFunc(contentType, func(text string) string {
		parts := parameter.FindStringSubmatch(text)
		value := strings.TrimSpace(parts[2])
		if strings.ContainsAny(value, `"\`) {
			return text
		}
		return "; " + parts[1] + `="` + value + `"`
	}))
}
