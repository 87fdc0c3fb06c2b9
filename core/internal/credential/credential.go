// Package credential recognises credentials, and masks them in what esb shows.
package credential

import (
	"net/url"
	"regexp"
	"strings"
)

// Masked is shown in place of a credential.
const Masked = "********"

var (
	// credentialName errs towards masking: a hidden harmless value costs less than a shown secret.
	credentialName = regexp.MustCompile(`(?i)authori[sz]ation|authentication|auth($|[^a-z])|cookie|` +
		`pass(word|wd|phrase|code)|(^|[^a-z])(pwd|pass)($|[^a-z])|secret|token|jwt|credential|assertion|signature|` +
		`session[-_. ]?id|(api|app|access|auth|client|functions|license|private|subscription)[-_. ]?key`)
	// A password runs to the last @ of the authority, since users leave an @ in it unescaped.
	addressPassword = regexp.MustCompile(`(://[^/?#:\s]*:)[^/?#\s]*@`)
	// Message Broker's URLs take any character in a password.
	brokerPassword = regexp.MustCompile(`(?i)(amqps?://[^:@]*:).*@`)
	queryParameter = regexp.MustCompile(`[?&;]([^?&;=\s"]+)=[^?&;\s"]+`)
)

// IsName reports whether a header, property or parameter with a name holds a credential.
func IsName(name string) bool { return credentialName.MatchString(name) }

// IsHeader is IsName for a header in canonical form, and is quick for those that most requests have.
func IsHeader(name string) bool {
	switch name {
	case "Accept", "Accept-Encoding", "Connection", "Content-Length", "Content-Type", "Date", "Host", "Soapaction", "User-Agent":
		return false
	}
	return IsName(name)
}

// MaskValue returns what may be shown of a header, property or parameter.
func MaskValue(name, value string) string {
	if credentialName.MatchString(name) {
		return Masked
	}
	return MaskAddresses(value)
}

// MaskAddresses hides the passwords and the credential query parameters of the URLs in a text.
func MaskAddresses(text string) string {
	text = brokerPassword.ReplaceAllString(text, "${1}"+Masked+"@")
	text = addressPassword.ReplaceAllString(text, "${1}"+Masked+"@")
	return queryParameter.ReplaceAllStringFunc(text, func(pair string) string {
		start, _, _ := strings.Cut(pair, "=")
		name, err := url.QueryUnescape(start[1:])
		if err != nil {
			name = start[1:]
		}
		// These two are credentials in a query, and too common to be taken for one elsewhere.
		if credentialName.MatchString(name) || strings.EqualFold(name, "key") || strings.EqualFold(name, "sig") {
			return start + "=" + Masked
		}
		return pair
	})
}
