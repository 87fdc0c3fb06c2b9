package credential

import (
	"bytes"
	"encoding/base64"
	"net/url"
	"regexp"
	"strings"
)

var (
	// A password runs to the last @ of the authority, since users leave an @ in it unescaped.
	addressPassword = regexp.MustCompile(`(://[^/?#:\s"<>]*:)[^/?#\s"<>]*@`)
	// Message Broker's URLs take any character in a password.
	brokerPassword = regexp.MustCompile(`(?i)(amqps?://[^:@]*:).*@`)
	webToken       = regexp.MustCompile(`\beyJ[\w-]+\.[\w-]+\.[\w.-]*`)

	// In each of these, the first group is a name and the second its value.
	queryParameter = regexp.MustCompile(`(?:^|[?&;]|: )([^?&;=\s"<>]+)=([^?&;\s"<]+)`)
	schemeAndToken = regexp.MustCompile(`(?i)\b(bearer|basic) +([^\s"'<>,;\\]+)`)
	jsonMember     = regexp.MustCompile(`"([\w.-]+)"\s*:\s*"((?:[^"\\]|\\.)+)"`)
	xmlElement     = regexp.MustCompile(`<(?:[\w.-]+:)?([\w.-]+)(?:\s[^<>]*[^<>/])?>\s*(<!\[CDATA\[(?s:.*?)\]\]>|[^<\s][^<]*)</`)

	word = regexp.MustCompile(`^[A-Za-z][a-z]{0,19}[.:]?$`)
)

// Mask hides the credentials in any text: a value given to [Remember], a URL's password, a Bearer or
// Basic token, a JSON web token, and a query parameter, JSON member or XML element with a credential's
// name. Masking a text again changes nothing.
func Mask(text string) string {
	secrets := remembered.index()
	// Secrets go first, since a pattern could take half of one. But a secret such as "password" may
	// also be the name by which a pattern finds another, so those that are words go last.
	text, wordsLeft := secrets.mask(text, false)
	text = MaskByForm(text)
	if wordsLeft || strings.HasSuffix(text, ellipsis) {
		text, _ = secrets.mask(text, true)
	}
	return text
}

// MaskByForm is [Mask] without the remembered values. It is for comparing texts, and not for showing them.
func MaskByForm(text string) string {
	// Every log line comes here, so a pattern runs only where a plain search says that it may match.
	lower := strings.ToLower(text)
	if strings.Contains(text, "://") && strings.Contains(text, "@") {
		text = brokerPassword.ReplaceAllString(text, "${1}"+Masked+"@")
		text = addressPassword.ReplaceAllString(text, "${1}"+Masked+"@")
	}
	if strings.Contains(text, "eyJ") {
		text = webToken.ReplaceAllString(text, Masked)
	}
	if strings.Contains(lower, "bearer ") || strings.Contains(lower, "basic ") {
		text = maskTokens(text)
	}
	named := hasStem(lower)
	if named || strings.Contains(lower, "sig=") || strings.Contains(text, "%") {
		text = maskPairs(text, queryParameter, isCredentialParameter)
	}
	if named {
		byName := func(name, _ string) bool { return IsName(name) }
		text = maskPairs(text, jsonMember, byName)
		text = maskPairs(text, xmlElement, byName)
	}
	return text
}

// ellipsis ends a text that was cut.
const ellipsis = "…"

// Shorten cuts a text to about so many bytes. It masks one that it cuts first, since half a credential
// is no longer recognised, and the secrets in any, since the result may be stored.
func Shorten(text string, most int) string {
	text = MaskSecrets(text)
	if len(text) <= most {
		return text
	}
	text = Mask(text)
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + ellipsis
}

// maskPairs masks the value of each pair that a pattern finds and isCredential picks.
func maskPairs(text string, pair *regexp.Regexp, isCredential func(name, value string) bool) string {
	var out strings.Builder
	done := 0
	for _, at := range pair.FindAllStringSubmatchIndex(text, -1) {
		name := text[at[2]:at[3]]
		value := text[at[4]:at[5]]
		// What follows an earlier mask is the text around it, such as a log's separator.
		if isCredential(name, value) && !strings.HasPrefix(value, Masked) {
			out.WriteString(text[done:at[4]])
			out.WriteString(Masked)
			done = at[5]
		}
	}
	return out.String() + text[done:]
}

func isCredentialParameter(name, _ string) bool {
	decoded, err := url.QueryUnescape(name)
	if err != nil {
		return isQueryName(name)
	}
	return isQueryName(decoded)
}

// maskTokens leaves prose alone, such as "the Bearer token has expired" or "Basic plan".
func maskTokens(text string) string {
	isAllOfText := len(strings.Fields(text)) == 2
	return maskPairs(text, schemeAndToken, func(scheme, token string) bool {
		isWord := word.MatchString(token)
		if strings.EqualFold(scheme, "bearer") {
			return isAllOfText || !isWord
		}
		userAndPassword, err := base64.StdEncoding.DecodeString(token)
		return err == nil && bytes.Contains(userAndPassword, []byte(":")) || !isWord && len(token) >= minKnown
	})
}
