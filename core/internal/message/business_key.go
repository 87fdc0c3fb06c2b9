package message

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/sdk"
)

// businessKeyProperty holds the value of a store's track.key. It follows the message to other stores.
const businessKeyProperty = "track.key"

// MaxBusinessKey is the most bytes of a business key. A longer one is kept as [Shorten] gives it.
const MaxBusinessKey = 128

func isBusinessKey(p sdk.Property) bool { return p.Scope == OwnScope && p.Name == businessKeyProperty }

// BusinessKey returns a record's business key, such as an order number, or "".
func BusinessKey(r *sdk.Record) string {
	if i := slices.IndexFunc(r.Properties, isBusinessKey); i >= 0 {
		return r.Properties[i].Value
	}
	return ""
}

// WithBusinessKey returns a copy of a record that has none, with a key. A key is shown to operators and
// outlives its message, so one that holds a credential is not kept.
func WithBusinessKey(r *sdk.Record, key string) *sdk.Record {
	key = strings.TrimSpace(key)
	// What lies far beyond the cut is never shown, and may be a whole body.
	start := key[:min(len(key), 64*MaxBusinessKey)]
	if key == "" || holdsCredential(r, start) {
		return r
	}
	keyed := *r
	// The key may be a piece of the body's text, all of which it would keep.
	value := strings.Clone(Shorten(key, MaxBusinessKey))
	keyed.Properties = append(slices.Clip(r.Properties), sdk.Property{Scope: OwnScope, Name: businessKeyProperty, Value: value})
	return &keyed
}

// RemoveBusinessKey is for a record that leaves esb.
func RemoveBusinessKey(r *sdk.Record) { r.Properties = slices.DeleteFunc(r.Properties, isBusinessKey) }

// Shorten returns a text of at most so many bytes. One that is cut ends in a checksum, so that texts
// with the same start stay apart, and the whole of one still finds it.
func Shorten(text string, most int) string {
	if len(text) <= most {
		return text
	}
	end := fmt.Sprintf("…%08x", crc32.ChecksumIEEE([]byte(text)))
	return strings.ToValidUTF8(text[:most-len(end)], "") + end
}

// CredentialsOf returns those that a stored message carries under a credential's name.
func CredentialsOf(r *sdk.Record) *credential.Known {
	return credentialsAmong(r, func(string) bool { return true })
}

// holdsCredential runs for each stored message, so it judges the names of only those values that the text may hold.
func holdsCredential(r *sdk.Record, text string) bool {
	known := credentialsAmong(r, func(value string) bool { return credential.MayHold(text, value) })
	return known.Mask(text) != text
}

func credentialsAmong(r *sdk.Record, matters func(value string) bool) *credential.Known {
	known := &credential.Known{}
	known.AddQuery(r.To)
	for _, h := range r.Headers {
		if matters(h.Value) {
			known.Add(h.Name, h.Value)
		}
	}
	for _, p := range r.Properties {
		if matters(p.Value) {
			known.Add(p.Name, p.Value)
		}
	}
	return known
}
