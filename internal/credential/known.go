package credential

import (
	"slices"
	"strings"

	"github.com/esb/esb/internal/payload"
)

const (
	// minKnown keeps a value such as "true" from being masked wherever it occurs.
	minKnown = 8
	// minKnownStart is the least of a credential's start that is not taken for chance.
	minKnownStart = 3
	// maxKnown bounds the searches that a request with many such headers can cause.
	maxKnown = 64
)

// Known is the credentials that one message carries. It finds their copies, such as an API key that
// a configuration has put in a property with a harmless name. The zero value knows none.
type Known struct{ values []string }

// Add notes the value of a header or a property, if its name says that it is a credential.
func (k *Known) Add(name, value string) {
	if IsName(name) {
		// The token of "Bearer TOKEN" is also copied without its scheme.
		_, token, _ := strings.Cut(value, " ")
		k.add(value)
		if !strings.Contains(token, " ") {
			k.add(token)
		}
	}
}

// MayHold is a quick test of whether a text could have a copy of what [Known.Add] notes of a value.
func MayHold(text, value string) bool {
	// A value and its token end alike.
	return len(value) >= minKnown && strings.Contains(text, value[len(value)-minKnown:])
}

// AddQuery notes the credentials in an address's query.
func (k *Known) AddQuery(address string) {
	_, query, _ := strings.Cut(address, "?")
	payload.EachPair(query, func(name, value string) {
		if isQueryName(name) {
			k.add(value)
		}
	})
}

func (k *Known) add(value string) {
	if len(value) < minKnown || len(k.values) == maxKnown {
		return
	}
	k.values = append(k.values, value)
	// The longest goes first, or one that starts with another would be left half shown.
	slices.SortFunc(k.values, func(a, b string) int { return len(b) - len(a) })
}

// Mask is the package's [Mask] that also hides the known credentials.
func (k *Known) Mask(text string) string {
	text = Mask(text)
	for _, value := range k.values {
		text = strings.ReplaceAll(text, value, Masked)
	}
	if start, wasCut := strings.CutSuffix(text, ellipsis); wasCut {
		return k.maskEnd(start) + ellipsis
	}
	return text
}

// MaskCut is [Known.Mask] for a text that may have been cut at any byte.
func (k *Known) MaskCut(text string) string { return k.maskEnd(k.Mask(text)) }

// maskEnd hides the start of a known credential at the end of a text that was cut.
func (k *Known) maskEnd(text string) string {
	longest := remembered.index().startAtEnd(text)
	for _, value := range k.values {
		for n := min(len(value), len(text)); n > longest && n >= minKnownStart; n-- {
			if strings.HasSuffix(text, value[:n]) {
				longest = n
			}
		}
	}
	return maskLast(text, longest)
}

// MaskValue is the package's [MaskValue] that also hides the known credentials.
func (k *Known) MaskValue(name, value string) string {
	if IsName(name) {
		return Masked
	}
	return k.Mask(value)
}
