// Package search finds the messages of a store that meet a filter, and groups failures by cause.
//
// It needs only an [sdk.Browser], and so consumes nothing. What it matches is what the admin API
// shows: a filter cannot be used to guess a masked value. Start at [Compile], [Scan] and [Find].
package search

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/internal/needle"
	"github.com/esb/esb/sdk"
)

// MaxText is the most bytes in a filter's text, error or key.
const MaxText = 1024

// minUUIDText is the length of a UUID's first group.
const minUUIDText = 8

var uuidForm = regexp.MustCompile(`(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// Matcher is a checked filter. It may be used concurrently.
type Matcher struct {
	filter      adminapi.Filter
	text        needle.Needle
	errorPhrase needle.Needle
}

// Compile checks a filter. Its errors are worded for the user who wrote that.
func Compile(f adminapi.Filter) (*Matcher, error) {
	err := errors.Join(checkText("text", f.Text), checkText("error", f.Error), checkText("key", f.Key))
	if err != nil {
		return nil, err
	}
	hasText := f.Text != "" || f.Error != "" || f.Cause != "" || f.Key != ""
	switch {
	case !hasText && f.Status == nil && f.Since.IsZero() && f.Until.IsZero():
		return nil, errors.New("the filter is empty; give one of text, status, error, cause, key, since and until")
	case f.Status != nil && *f.Status != 0 && (*f.Status < 100 || *f.Status > 999):
		return nil, fmt.Errorf("status is %d; write an HTTP status from 100 to 999, or 0 for a failure that no backend answered", *f.Status)
	case f.Cause != "" && !causeForm.MatchString(f.Cause):
		return nil, fmt.Errorf("cause is %.40q; use the cause of one of the store's groups of failures", f.Cause)
	case !f.Until.IsZero() && f.Until.Before(f.Since):
		return nil, fmt.Errorf("until (%s) is before since (%s)", f.Until.Format(time.RFC3339Nano), f.Since.Format(time.RFC3339Nano))
	}
	return &Matcher{filter: f, text: needle.New(f.Text), errorPhrase: needle.New(f.Error)}, nil
}

func checkText(field, text string) error {
	switch {
	case text != "" && strings.TrimSpace(text) == "":
		return fmt.Errorf("%s is blank; write what to look for", field)
	case len(text) > MaxText:
		return fmt.Errorf("%s has %d bytes; the limit is %d", field, len(text), MaxText)
	case !utf8.ValidString(text):
		return fmt.Errorf("%s is not UTF-8", field)
	}
	return nil
}

// Match reports whether a record meets all of the filter. A nil Matcher matches every record.
func (m *Matcher) Match(r *sdk.Record) bool {
	return m == nil || m.matchesTime(r.StoredAt) && m.matchesKey(r) && m.matchesFailure(r) && m.matchesText(r)
}

func (m *Matcher) matchesTime(stored time.Time) bool {
	since := m.filter.Since
	until := m.filter.Until
	if stored.IsZero() {
		// Another program's message may have no time, which is then within no bounds.
		return since.IsZero() && until.IsZero()
	}
	return !stored.Before(since) && (until.IsZero() || !stored.After(until))
}

func (m *Matcher) matchesKey(r *sdk.Record) bool {
	key := m.filter.Key
	return key == "" || message.BusinessKey(r) == key && message.CredentialsOf(r).Mask(key) == key
}

func (m *Matcher) matchesFailure(r *sdk.Record) bool {
	f := &m.filter
	if f.Status == nil && f.Error == "" && f.Cause == "" {
		return true
	}
	last, failed := lastFailure(r)
	if !failed || f.Status != nil && *f.Status != last.status {
		return false
	}
	if f.Error == "" && f.Cause == "" {
		return true
	}
	shown := message.CredentialsOf(r).Mask(last.text)
	general := generalise(shown, r)
	if f.Cause != "" && f.Cause != causeOf(last.status, general) {
		return false
	}
	// A group shows the general form, which has to find the group's messages too.
	return f.Error == "" || m.errorPhrase.IsIn([]byte(shown)) || m.errorPhrase.IsIn([]byte(general))
}

func (m *Matcher) matchesText(r *sdk.Record) bool {
	if m.filter.Text == "" || m.matchesID(r.ID) {
		return true
	}
	// Masking costs far more than looking, so only a body that has the text is masked.
	b := readBody(r, maxUnpacked)
	if m.text.IsIn(b.text) && m.text.IsIn([]byte(b.masked(message.CredentialsOf(r)))) {
		return true
	}
	unescape := b.unescaper()
	return unescape != nil && m.text.IsIn([]byte(unescape(string(b.text)))) && m.text.IsIn([]byte(unescape(b.masked(message.CredentialsOf(r)))))
}

// matchesID passes over the UUIDs in an ID when the text is short. "4711" is in one of 2,000 by
// chance, and a removal by that text would take those too.
func (m *Matcher) matchesID(id string) bool {
	if !m.text.IsIn([]byte(id)) {
		return false
	}
	return len(m.filter.Text) >= minUUIDText || m.text.IsIn([]byte(uuidForm.ReplaceAllString(id, "\x00")))
}
