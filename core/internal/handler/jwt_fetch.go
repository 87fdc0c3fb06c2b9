package handler

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/pool"
)

// This file keeps the key set at a URL up to date. After the fetch that a start or a reload causes,
// requests start them, so a service that nobody calls costs its issuer nothing.

const (
	fetchTimeout  = 5 * time.Second
	maxKeySetSize = 1 << 20
	// fetchInterval is the least time from one fetch to the next, whatever callers send.
	fetchInterval = 10 * time.Second
	// refreshAfter is the age at which a set is fetched again, while requests go on with it.
	refreshAfter = 4 * time.Minute
	// recheckAfter is the longest that a set is used without the issuer having been asked. It is reached
	// only after a pause in the requests, and then they wait for the fetch.
	recheckAfter = 5 * time.Minute
	// discardAfter is how long a set is used while the issuer is down.
	discardAfter = time.Hour
)

// wrongAnswerError is an answer that is no key set, and that does not look like an outage.
type wrongAnswerError struct{ error }

// issuerKeys is the key set at one URL. It outlives a reload, and all handlers with that URL share it.
type issuerKeys struct {
	url *url.URL
	// loads counts the handlers that have been built with it.
	loads atomic.Int64
	// state is read without the lock, so tokens with known keys never queue behind those that want a fetch.
	state atomic.Pointer[keyState]

	ctx      context.Context
	cancel   context.CancelFunc
	fetching sync.WaitGroup

	mu sync.Mutex
	// fetched is closed when the fetch in progress ends, and is nil if there is none.
	fetched chan struct{}
}

// keyState is the outcome of the fetches so far. It is replaced, and never changed.
type keyState struct {
	// set is from the last fetch that succeeded, at fetchedAt.
	set       *keySet
	fetchedAt time.Time
	// err is the result of the last fetch, which ended at triedAt.
	err     error
	triedAt time.Time
	// load is what issuerKeys.loads was when the last fetch began.
	load int64
}

// fetchedKeys is one handler's use of an issuer's keys.
type fetchedKeys struct {
	*issuerKeys
	// load is the handler's number. It wants a fetch that began after it was built, so a reload causes one.
	load int64
}

func buildFetchedKeys(e *element, place config.Value) keySource {
	address, err := keySetURL(place.Trimmed())
	if err != nil {
		place.Invalid("jwks %v", err)
		return nil
	}
	shared, _ := pool.Get(e.pool, config.FingerprintOf(address.String()), func() (*issuerKeys, error) {
		k := &issuerKeys{url: address}
		k.ctx, k.cancel = context.WithCancel(context.Background())
		k.state.Store(&keyState{})
		return k, nil
	})
	return fetchedKeys{issuerKeys: shared, load: shared.loads.Add(1)}
}

func keySetURL(text string) (*url.URL, error) {
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" || address.Scheme != "https" && address.Scheme != "http" {
		return nil, errors.New("is not a URL that can be fetched; write https://HOST/PATH, or a file's name")
	}
	if address.User != nil {
		return nil, errors.New("has a user or a password, which is not sent; remove it")
	}
	ip, _ := netip.ParseAddr(address.Hostname())
	isLocal := ip.IsLoopback() || strings.EqualFold(address.Hostname(), "localhost")
	if address.Scheme == "http" && !isLocal {
		return nil, errors.New("is a plain http URL, so anybody on the way could put in keys of their own; use https")
	}
	return address, nil
}

func (k fetchedKeys) current(r *Request) (*keySet, error) {
	state := k.state.Load()
	if state.load < k.load || time.Since(state.triedAt) >= recheckAfter {
		return k.recheck(r)
	}
	if time.Since(state.fetchedAt) >= discardAfter {
		return k.latest(r)
	}
	if time.Since(state.fetchedAt) >= refreshAfter {
		k.refresh(r.Env)
	}
	return state.set, nil
}

// recheck waits until the issuer has been asked. If it is down, the set from before will do.
func (k fetchedKeys) recheck(r *Request) (*keySet, error) {
	for {
		state, err := k.awaitRefresh(r)
		switch {
		case err != nil:
			return nil, err
		case state.load < k.load:
			// That fetch began before the reload.
		case time.Since(state.fetchedAt) >= discardAfter:
			return nil, state.err
		default:
			return state.set, nil
		}
	}
}

func (k fetchedKeys) latest(r *Request) (*keySet, error) {
	state, err := k.awaitRefresh(r)
	if err != nil {
		return nil, err
	}
	return state.set, state.err
}

func (k fetchedKeys) awaitRefresh(r *Request) (*keyState, error) {
	fetched := k.refresh(r.Env)
	if fetched != nil {
		select {
		case <-fetched:
		case <-r.Context().Done():
			return nil, errors.New("the request ended while it was being fetched")
		}
	}
	return k.state.Load(), nil
}

// refresh starts a fetch, unless one is in progress or has just ended. It returns a channel that is
// closed at the end of the fetch, or nil if there is none.
func (k fetchedKeys) refresh(env *flow.Env) <-chan struct{} {
	k.mu.Lock()
	defer k.mu.Unlock()
	state := k.state.Load()
	due := state.load < k.load || time.Since(state.triedAt) >= fetchInterval
	if k.fetched == nil && due {
		k.fetched = make(chan struct{})
		k.fetching.Go(func() { k.update(env) })
	}
	return k.fetched
}

func (k *issuerKeys) update(env *flow.Env) {
	before := k.state.Load()
	next := *before
	next.load = k.loads.Load()
	set, err := k.fetch(k.ctx, env.Transport)
	next.err = err
	next.triedAt = time.Now()
	if err == nil {
		next.set = set
		next.fetchedAt = next.triedAt
	}
	k.logFetch(env, before, &next)

	k.mu.Lock()
	defer k.mu.Unlock()
	k.state.Store(&next)
	close(k.fetched)
	k.fetched = nil
}

func (k *issuerKeys) fetch(ctx context.Context, transport http.RoundTripper) (*keySet, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	content, err := k.download(ctx, transport)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return nil, fmt.Errorf("the issuer has not answered in %v", fetchTimeout)
	}
	if err != nil {
		return nil, err
	}
	set, err := parseKeySet(content)
	if err != nil {
		return nil, wrongAnswerError{err}
	}
	return set, nil
}

// download uses no http.Client, so that no redirect is followed.
func (k *issuerKeys) download(ctx context.Context, transport http.RoundTripper) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, k.url.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/jwk-set+json, application/json")
	request.Header.Set("User-Agent", "esb")
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, statusError(response.StatusCode)
	}
	content, err := io.ReadAll(io.LimitReader(response.Body, maxKeySetSize+1))
	if len(content) > maxKeySetSize {
		return nil, wrongAnswerError{fmt.Errorf("it is larger than %d bytes", maxKeySetSize)}
	}
	return content, err
}

func statusError(status int) error {
	err := fmt.Errorf("the issuer answered %d", status)
	switch {
	case status >= http.StatusInternalServerError, status == http.StatusRequestTimeout, status == http.StatusTooManyRequests:
		return err
	case status/100 == 3:
		return wrongAnswerError{fmt.Errorf("%w, and a redirect is not followed", err)}
	default:
		return wrongAnswerError{err}
	}
}

// shownURL leaves out the query, which may hold a credential.
func (k *issuerKeys) shownURL() string {
	return k.url.Scheme + "://" + k.url.Host + k.url.EscapedPath()
}

// logFetch tells of every failure, and of a success that changes something.
func (k *issuerKeys) logFetch(env *flow.Env, before, after *keyState) {
	logger := env.Logger.With("jwks", k.shownURL())
	switch {
	case k.ctx.Err() != nil:
		// No handler wants the set any more.
	case after.err != nil && time.Since(after.fetchedAt) >= discardAfter:
		logger.Error("a key set cannot be fetched, so callers with a token get 503", "error", after.err)
	case after.err != nil:
		logger.Warn("a key set cannot be fetched, so the last one stays in use", "error", after.err)
	case len(after.set.keys) == 0:
		logger.Error("a key set lets no caller in", "error", after.set.checkUsable())
	case before.err != nil || before.set == nil || before.set.version != after.set.version:
		logger.Info("a key set was fetched", "count", len(after.set.keys))
		if len(after.set.unusable) > 0 {
			logger.Warn("a key set has keys that cannot verify a token", "reason", strings.Join(after.set.unusable, "; "))
		}
	}
}

// Close ends a fetch that is in progress.
func (k *issuerKeys) Close() error {
	k.cancel()
	k.fetching.Wait()
	return nil
}
