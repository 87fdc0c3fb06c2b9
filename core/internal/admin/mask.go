package admin

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/esb/esb/internal/credential"
)

func (s Store) secret(name string) bool {
	p, _ := s.Description.Param(name)
	return p.Secret || credential.IsName(name)
}

func (s Store) maskedParams() map[string]string {
	out := make(map[string]string, len(s.Params))
	for name, value := range s.Params {
		out[name] = credential.Masked
		if !s.secret(name) {
			out[name] = credential.Mask(value)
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
			text = strings.ReplaceAll(text, value, credential.Masked)
		}
	}
	return credential.Mask(text)
}
