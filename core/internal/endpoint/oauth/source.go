package oauth

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/time/rate"

	"github.com/esb/esb/internal/credential"
)

const (
	// defaultLifetime is for a token without expires_in. WSO2 keeps every token so long.
	defaultLifetime = 3000 * time.Second
	// maxMargin is the most by which a token is given up early, so that it does not expire on its way.
	maxMargin = 10 * time.Second
	// maskedAfterExpiry allows for an issuer that honours a token for longer than it says.
	maskedAfterExpiry = 10 * time.Minute

	// After a failure the issuer is left alone for a pause, which doubles with each failure in a row.
	firstPause    = 250 * time.Millisecond
	maxPause      = 10 * time.Second
	maxRetryAfter = time.Minute

	// A backend's 401 replaces a token replaceBurst times in a row, and then once in replaceEvery.
	replaceBurst = 3
	replaceEvery = 10 * time.Second
)

// Token is one answer of an issuer. Two may have the same text, so they are compared by pointer.
type Token struct {
	Text string
	// From renewAt its successor is asked for, and from usableUntil senders wait for that.
	renewAt, usableUntil time.Time
}

// Source has the token of one grant. All its callers must pass the same grant.
//
// At most one request to the issuer is under way. It runs on a goroutine of its own, so a sender that
// gives up takes nothing from the others.
type Source struct {
	fetches *fetches
	// refresh is nil unless the grant has a refresh token.
	refresh      *Refresh
	replacements *rate.Limiter

	mu sync.Mutex
	// token is nil before the first has come, and after a backend has rejected it.
	token *Token
	// pending is the request under way, if any.
	pending *fetch
	// failure is that of the last request, and is the answer while [Source.isPaused].
	failure     *Error
	pause       time.Duration
	pausedUntil time.Time
}

// fetch is a request to the issuer. One of token and failure is set when done is closed.
type fetch struct {
	done    chan struct{}
	token   *Token
	failure *Error
}

// NewSource returns a source that has no token yet. Close it after use. refresh is nil unless the
// grant has a refresh token.
func NewSource(refresh *Refresh) *Source { return newSource(newFetches(), refresh) }

func newSource(fetches *fetches, refresh *Refresh) *Source {
	return &Source{fetches: fetches, refresh: refresh, replacements: rate.NewLimiter(rate.Every(replaceEvery), replaceBurst)}
}

// Close ends the request that is under way, unless that is redeeming a refresh token.
func (s *Source) Close() error { return s.fetches.Close() }

// Token returns the current token, and waits for the issuer only if there is none. Its error is an
// [*Error] or the context's.
func (s *Source) Token(ctx context.Context, r Request) (*Token, error) {
	token, pending, err := s.current(r)
	if pending == nil {
		return token, err
	}
	select {
	case <-pending.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if pending.failure != nil {
		return nil, pending.failure
	}
	return pending.token, nil
}

// current returns one of three: a usable token, a request to wait for, or a failure. It starts a
// request if one is due.
func (s *Source) current(r Request) (*Token, *fetch, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	isDue := s.token == nil || !now.Before(s.token.renewAt)
	if isDue && s.pending == nil && !s.isPaused(r, now) {
		s.start(r)
	}
	switch {
	case s.isUsable(now):
		return s.token, nil, nil
	case s.pending != nil:
		return nil, s.pending, nil
	}
	return nil, nil, s.failure
}

// isPaused reports whether the last failure is too recent for a sender to ask the issuer again.
func (s *Source) isPaused(r Request, now time.Time) bool {
	switch {
	case s.failure == nil:
		return false
	case s.failure.RetryAfter() > 0:
		return true
	case r.Paced && !s.isUsable(now):
		return false
	}
	return now.Before(s.pausedUntil)
}

func (s *Source) isUsable(now time.Time) bool {
	return s.token != nil && now.Before(s.token.usableUntil)
}

// Reject notes that a backend has answered a token with 401, and reports whether [Source.Token] will
// now give another. It will not if so many have been rejected that the token cannot be the cause.
func (s *Source) Reject(token *Token) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if token != s.token {
		return true
	}
	isDue := !time.Now().Before(token.renewAt)
	if !isDue && !s.replacements.Allow() {
		return false
	}
	s.token = nil
	return true
}

// start is called with the lock held. It sets either pending or failure.
func (s *Source) start(r Request) {
	f := &fetch{done: make(chan struct{})}
	started := s.fetches.start(r.Timeout, func(ctx context.Context) {
		answer, failure := s.ask(ctx, r)
		s.finish(f, r, answer, failure)
	})
	if !started {
		s.failure = errTooManyFetches
		return
	}
	s.pending = f
}

func (s *Source) ask(ctx context.Context, r Request) (*oauth2.Token, *Error) {
	if s.refresh != nil {
		return s.refresh.redeem(ctx, r)
	}
	return r.ask(ctx, "")
}

func (s *Source) finish(f *fetch, r Request, answer *oauth2.Token, failure *Error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer close(f.done)
	now := time.Now()
	s.pending = nil
	s.failure = failure
	if failure == nil {
		f.token = newToken(answer, now)
		s.token = f.token
		s.pause = 0
		return
	}
	f.failure = failure
	s.pause = min(max(2*s.pause, firstPause), maxPause)
	s.pausedUntil = now.Add(s.pause)
	if s.isUsable(now) {
		r.Logger.Warn("an access token was not renewed; the old one is used while it lasts",
			"issuer", r.Issuer(), "left", s.token.usableUntil.Sub(now).Round(time.Second), "error", failure.Error())
	}
}

func newToken(answer *oauth2.Token, now time.Time) *Token {
	lifetime := defaultLifetime
	if !answer.Expiry.IsZero() {
		lifetime = max(answer.Expiry.Sub(now), time.Second)
	}
	maskedUntil := now.Add(lifetime + maskedAfterExpiry)
	credential.RememberUntil(answer.AccessToken, maskedUntil)
	credential.RememberUntil(answer.RefreshToken, maskedUntil)
	return &Token{
		Text:        answer.AccessToken,
		renewAt:     now.Add(lifetime / 4 * 3),
		usableUntil: now.Add(lifetime - min(lifetime/10, maxMargin)),
	}
}

// Refresh follows a refresh token through the replacements that its issuer makes. Sources that began
// with the same one share it, since each replacement may void the one before.
type Refresh struct {
	// latest holds the token, or "" for the grant's own. It is empty while the token is being redeemed.
	latest chan string
}

// RefreshKey is the same for grants that must share a [Refresh]. The client's secret and the scope do
// not count, since the issuer's replacement must outlive a change to them.
func (g *Grant) RefreshKey() [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q", g.TokenURL, g.ClientID, g.Form.Get(RefreshParameter)))
}

// NewRefresh returns a refresh token that has not been replaced yet.
func NewRefresh() *Refresh {
	r := &Refresh{latest: make(chan string, 1)}
	r.latest <- ""
	return r
}

func (refresh *Refresh) redeem(ctx context.Context, r Request) (*oauth2.Token, *Error) {
	var latest string
	select {
	case latest = <-refresh.latest:
	case <-ctx.Done():
		return nil, r.timedOut()
	}
	// A reload may close the source now, and the answer may hold the only refresh token that still works.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.Timeout)
	defer cancel()
	answer, failure := r.ask(ctx, latest)
	if failure == nil {
		// The library fills in the one that was sent, if the answer has none.
		latest = answer.RefreshToken
	}
	refresh.latest <- latest
	return answer, failure
}
