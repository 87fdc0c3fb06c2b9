package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/search"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/internal/credential"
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
	query, matcher, err := searchQuery(r, "after", "limit")
	if err != nil {
		return nil, err
	}
	limit := adminapi.DefaultLimit
	if text := query.Get("limit"); text != "" {
		limit, err = strconv.Atoi(text)
		if err != nil || limit < 1 || limit > adminapi.MaxLimit {
			return nil, refuse(http.StatusBadRequest, "limit is %q; write a number from 1 to %d", text, adminapi.MaxLimit)
		}
	}
	after := query.Get("after")
	found, err := search.Find(r.Context(), browser, matcher, after, limit)
	if errors.Is(err, sdk.ErrNotFound) {
		return nil, refuse(http.StatusBadRequest, "after is %q, which is no place in message store %q; use the next of an earlier page", after, s.Name)
	} else if err != nil {
		return nil, s.failed(r.Context(), err)
	}
	page := adminapi.Page{Messages: make([]adminapi.Message, len(found.Records)), Next: found.Next, Scanned: found.Scanned}
	for i, record := range found.Records {
		page.Messages[i] = messageJSON(record)
	}
	if page.Next == "" {
		page.Partial = joinReasons(s.maskSecrets(found.Partial), a.deferredElsewhere(r.Context(), s))
	}
	return page, nil
}

// deferredElsewhere says what a look at a store misses if its deferred messages wait in a store on this node.
func (a *api) deferredElsewhere(ctx context.Context, s Store) string {
	stores := a.Stores()
	i := slices.IndexFunc(stores, func(other Store) bool { return other.Name == s.Name+store.DeferredSuffix })
	if i < 0 || slices.Contains(s.Description.Capabilities, sdk.CanDefer) {
		return ""
	}
	depth := stores[i].count(ctx)
	if depth.counted && depth.Messages == 0 {
		return ""
	}
	return deferredIn(stores[i].Name)
}

func deferredIn(store string) string {
	return fmt.Sprintf("its deferred messages wait in message store %q; look there too", store)
}

// joinReasons leaves out those that are empty.
func joinReasons(reasons ...string) string {
	return strings.Join(slices.DeleteFunc(reasons, func(reason string) bool { return reason == "" }), "; ")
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
	return rawBody(search.ShownBody(record)), nil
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
	if errors.Is(err, sdk.ErrHidden) {
		return nil, refuse(http.StatusNotFound, "message store %q shows no message %q, but may hold it: %s", s.Name, id, s.maskSecrets(err.Error()))
	}
	if errors.Is(err, sdk.ErrNotFound) {
		return nil, refuse(http.StatusNotFound, "message store %q holds no message %q; %s", s.Name, id, whereElse(s.Name, a.hasStore))
	} else if err != nil {
		return nil, s.failed(ctx, err)
	}
	return record, nil
}

func (s Store) failed(ctx context.Context, err error) error {
	status := http.StatusInternalServerError
	if ctx.Err() != nil || errors.Is(err, sdk.ErrUnavailable) || errors.Is(err, search.ErrSlow) {
		status = http.StatusServiceUnavailable
	}
	return refuse(status, "read message store %q: %s", s.Name, s.explain(ctx, err))
}

func messageJSON(r *sdk.Record) adminapi.Message {
	known := message.CredentialsOf(r)
	m := adminapi.Message{
		ID:          r.ID,
		StoredAt:    r.StoredAt.UTC(),
		Method:      r.Method,
		To:          known.Mask(r.To),
		Headers:     make([]adminapi.Header, len(r.Headers)),
		Properties:  make([]adminapi.Property, 0, len(r.Properties)),
		BodySize:    len(r.Body),
		Key:         known.Mask(message.BusinessKey(r)),
		Preview:     search.Preview(r, known),
		CorrectedAt: message.CorrectedAt(r).UTC(),
	}
	for i, h := range r.Headers {
		m.Headers[i] = adminapi.Header{Name: h.Name, Value: known.MaskValue(h.Name, h.Value)}
	}
	for _, p := range r.Properties {
		// Some of it is unmasked, such as a backend's reply in the stored form of the attempts.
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
	} else {
		m.LastReply = shownReply(attempts.LastTry().Reply, known)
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

// shownReply masks the start of a reply, whose end may be in the middle of a credential.
func shownReply(reply []byte, known *credential.Known) string {
	if len(reply) < message.ReplyStart {
		return known.Mask(string(reply))
	}
	return known.MaskCut(string(reply[:message.ReplyStart]))
}

func failureOf(f *sdk.Failure, known *credential.Known) *adminapi.Failure {
	if f == nil {
		return nil
	}
	return &adminapi.Failure{
		Store: f.Store, Processor: f.Processor, At: f.At.UTC(), Attempts: f.Attempts, Status: f.Status,
		Error: known.Mask(f.Error), Reply: shownReply(f.Reply, known),
	}
}
