package credential

import (
	"encoding/base64"
	"encoding/json"
	"encoding/xml"
	"html"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// minLine is the shortest line of a secret that is masked when it stands alone.
const minLine = 16

var (
	xmlText      = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	xmlQuotes    = strings.NewReplacer(`"`, "&quot;", "'", "&apos;")
	jsonWithHTML = strings.NewReplacer(`\u0026`, "&", `\u003c`, "<", `\u003e`, ">")
	// Gson and .NET escape more than Go does, such as the = and the + of a key in base64.
	jsonOfGson   = strings.NewReplacer("=", `\u003d`, "'", `\u0027`)
	jsonOfDotNet = strings.NewReplacer(`\\`, `\\`, `\"`, `\u0022`, "+", `\u002B`, "'", `\u0027`, `\u003c`, `\u003C`, `\u003e`, `\u003E`)
)

// formsOf returns the ways in which a secret is written in the texts that quote it.
func formsOf(secret string) []string {
	quoted, _ := json.Marshal(secret) // a string always can be
	inJSON := unquoted(string(quoted))
	inPlainJSON := jsonWithHTML.Replace(inJSON)
	var inXML strings.Builder
	_ = xml.EscapeText(&inXML, []byte(secret)) // a Builder does not fail
	inQuery := url.QueryEscape(secret)
	forms := []string{
		secret,
		unquoted(strconv.Quote(secret)),
		inJSON,
		inPlainJSON,
		jsonOfGson.Replace(inJSON),
		jsonOfDotNet.Replace(inJSON),
		strings.ReplaceAll(inPlainJSON, "/", `\/`),
		// An error quotes a reply, which is JSON.
		unquoted(strconv.Quote(inJSON)),
		unquoted(strconv.Quote(inPlainJSON)),
		inXML.String(),
		html.EscapeString(secret),
		xmlText.Replace(secret),
		xmlQuotes.Replace(xmlText.Replace(secret)),
		inQuery,
		strings.ReplaceAll(inQuery, "+", "%20"),
		url.PathEscape(secret),
		(&url.URL{Path: secret}).EscapedPath(),
		url.User(secret).String(),
	}
	if len(secret) >= minKnown {
		forms = append(forms, inBase64(secret)...)
	}
	// A plugin's output is logged line by line.
	for line := range strings.Lines(secret) {
		line = strings.TrimSpace(line)
		if len(line) >= minLine && !strings.HasPrefix(line, "-----") {
			forms = append(forms, line)
		}
	}
	slices.Sort(forms)
	return slices.Clone(slices.Compact(forms))
}

func unquoted(quoted string) string { return quoted[1 : len(quoted)-1] }

// inBase64 returns the characters that a secret alone decides when it is encoded as a part of a
// longer text, as in Basic authentication. They depend on its offset in that text, modulo 3.
func inBase64(secret string) []string {
	var forms []string
	for offset := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), secret...))
		first := (offset*8 + 5) / 6
		end := (offset + len(secret)) * 8 / 6
		forms = append(forms, encoded[first:end])
	}
	return forms
}
