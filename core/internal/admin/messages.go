package admin

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/internal/near"
	"github.com/esb/esb/sdk"
)

// browseTimeout is long because a store may read all that it holds to find an ID.
const browseTimeout = 30 * time.Second

func (a *api) browser(r *http.Request) (Store, sdk.Browser, error) {
	s, err := a.store(r)
	if err != nil {
		return s, nil, err
	}
	if s.Unreachable != nil {
		return s, nil, refuse(http.StatusServiceUnavailable, "read message store %q: %s", s.Name, s.maskSecrets(s.Unreachable.Error()))
	}
	if s.Browser == nil {
		return s, nil, refuse(http.StatusNotImplemented, "message store %q is of class %s, which cannot be browsed", s.Name, s.Description.Name)
	}
	return s, s.Browser, nil
}

func (a *api) listMessages(r *http.Request) (any, error) {
	s, browser, err := a.browser(r)
	if err != nil {
		return nil, err
	}
	after, limit, err := paging(r.URL.RawQuery)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), browseTimeout)
	defer cancel()
	page, err := browser.Browse(ctx, after, limit)
	if errors.Is(err, sdk.ErrNotFound) {
		return nil, refuse(http.StatusBadRequest, "after is %q, which is no place in message store %q; use the next of an earlier page", after, s.Name)
	} else if err != nil {
		return nil, s.failed(ctx, err)
	}
	out := adminapi.Page{Messages: make([]adminapi.Message, len(page.Records)), Next: page.Next}
	for i, record := range page.Records {
		out.Messages[i] = messageJSON(record)
	}
	return out, nil
}

func paging(rawQuery string) (after string, limit int, err error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return "", 0, refuse(http.StatusBadRequest, "bad query: %v", err)
	}
	for name, values := range query {
		if name != "after" && name != "limit" {
			return "", 0, refuse(http.StatusBadRequest, "no query parameter %q%s", name, near.Hint(name, []string{"after", "limit"}))
		} else if len(values) > 1 {
			return "", 0, refuse(http.StatusBadRequest, "%s is given more than once", name)
		}
	}
	limit = adminapi.DefaultLimit
	if text := query.Get("limit"); text != "" {
		if limit, err = strconv.Atoi(text); err != nil || limit < 1 || limit > adminapi.MaxLimit {
			return "", 0, refuse(http.StatusBadRequest, "limit is %q; write a number from 1 to %d", text, adminapi.MaxLimit)
		}
	}
	return query.Get("after"), limit, nil
}

func (a *api) showMessage(r *http.Request) (any, error) {
	record, err := a.record(r)
	if err != nil {
		return nil, err
	}
	return messageJSON(record), nil
}

func (a *api) showBody(r *http.Request) (any, error) {
	record, err := a.record(r)
	if err != nil {
		return nil, err
	}
	return rawBody(record.Body), nil
}

func (a *api) hasStore(name string) bool {
	return slices.ContainsFunc(a.Stores(), func(s Store) bool { return s.Name == name })
}

func (a *api) record(r *http.Request) (*sdk.Record, error) {
	s, browser, err := a.browser(r)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), browseTimeout)
	defer cancel()
	id := r.PathValue("id")
	record, err := browser.Find(ctx, id)
	if errors.Is(err, sdk.ErrNotFound) {
		return nil, refuse(http.StatusNotFound, "message store %q holds no message %q; %s", s.Name, id, whereElse(s.Name, a.hasStore))
	} else if err != nil {
		return nil, s.failed(ctx, err)
	}
	return record, nil
}

func (s Store) failed(ctx context.Context, err error) error {
	status := http.StatusInternalServerError
	if ctx.Err() != nil || errors.Is(err, sdk.ErrUnavailable) {
		status = http.StatusServiceUnavailable
	}
	return refuse(status, "read message store %q: %s", s.Name, s.explain(ctx, err))
}

func messageJSON(r *sdk.Record) adminapi.Message {
	known := credentialsOf(r)
	m := adminapi.Message{
		ID:         r.ID,
		StoredAt:   r.StoredAt.UTC(),
		Method:     r.Method,
		To:         known.Mask(r.To),
		Headers:    make([]adminapi.Header, len(r.Headers)),
		Properties: make([]adminapi.Property, 0, len(r.Properties)),
		BodySize:   len(r.Body),
	}
	for i, h := range r.Headers {
		m.Headers[i] = adminapi.Header{Name: h.Name, Value: known.MaskValue(h.Name, h.Value)}
	}
	// The stored form of the attempts holds a backend's reply and its headers, unmasked.
	for _, p := range r.WithAttempts("").Properties {
		if message.IsBookkeeping(p) {
			continue
		}
		m.Properties = append(m.Properties, adminapi.Property{
			Scope: cmp.Or(p.Scope, "default"),
			Name:  p.Name,
			Type:  cmp.Or(p.Type, "STRING"),
			Value: known.MaskValue(p.Name, p.Value),
		})
	}
	attempts := message.AttemptsOf(r)
	m.Attempts = make([]adminapi.Attempt, len(attempts.History))
	for i, a := range attempts.History {
		m.Attempts[i] = adminapi.Attempt{At: a.At.UTC(), Status: a.Status, Error: known.Mask(a.Error)}
	}
	m.NextAttempt = endOf(attempts.Wait).UTC()
	m.Failure = failureOf(r.Failure, known)
	if m.Failure != nil {
		m.Failure.Code = string(codeOf(r))
	}
	return m
}

// endOf allows for a clock that has been set back, which makes no wait longer.
func endOf(w message.Wait) time.Time {
	if latest := time.Now().Add(w.For); latest.Before(w.Until) {
		return latest
	}
	return w.Until
}

// codeOf also knows a record that is not parked yet, but that its store cannot read. A browser shows
// that with a Failure of its own making, which unlike any that esb stores has no time.
func codeOf(r *sdk.Record) sdk.FailureCode {
	if r.Failure.At.IsZero() {
		return sdk.UnreadableRecord
	}
	return message.FailureCode(r)
}

func failureOf(f *sdk.Failure, known *credential.Known) *adminapi.Failure {
	if f == nil {
		return nil
	}
	return &adminapi.Failure{
		Store: f.Store, Processor: f.Processor, At: f.At.UTC(), Attempts: f.Attempts, Status: f.Status,
		Error: known.Mask(f.Error), Reply: known.Mask(string(f.Reply)),
	}
}
