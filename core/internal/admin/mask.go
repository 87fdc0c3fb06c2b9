package admin

import (
	"cmp"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

const masked = "********"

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

// maskValue returns what may be shown of a header, property or parameter.
func maskValue(name, value string) string {
	if credentialName.MatchString(name) {
		return masked
	}
	return maskAddresses(value)
}

// maskAddresses hides the passwords and the credential query parameters of the URLs in a text.
func maskAddresses(text string) string {
	text = brokerPassword.ReplaceAllString(text, "${1}"+masked+"@")
	text = addressPassword.ReplaceAllString(text, "${1}"+masked+"@")
	return queryParameter.ReplaceAllStringFunc(text, func(pair string) string {
		start, _, _ := strings.Cut(pair, "=")
		name, err := url.QueryUnescape(start[1:])
		if err != nil {
			name = start[1:]
		}
		// These two are credentials in a query, and too common to be taken for one elsewhere.
		if credentialName.MatchString(name) || strings.EqualFold(name, "key") || strings.EqualFold(name, "sig") {
			return start + "=" + masked
		}
		return pair
	})
}

func (s Store) secret(name string) bool {
	p, _ := s.Description.Param(name)
	return p.Secret || credentialName.MatchString(name)
}

func (s Store) maskedParams() map[string]string {
	out := make(map[string]string, len(s.Params))
	for name, value := range s.Params {
		out[name] = masked
		if !s.secret(name) {
			out[name] = maskAddresses(value)
		}
	}
	return out
}

// maskSecrets cleans a store's error, in which a broker's client may quote what it connected with.
func (s Store) maskSecrets(text string) string {
	// The longest goes first, or a secret that starts with another would be left half shown.
	names := slices.SortedFunc(maps.Keys(s.Params), func(a, b string) int { return cmp.Compare(len(s.Params[b]), len(s.Params[a])) })
	for _, name := range names {
		if value := s.Params[name]; value != "" && s.secret(name) {
			text = strings.ReplaceAll(text, value, masked)
		}
	}
	return maskAddresses(text)
}
