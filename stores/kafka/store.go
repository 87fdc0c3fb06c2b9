package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/esb/esb/sdk"
)

// store is one message store or inbound endpoint. It outlives its links to the cluster.
type store struct {
	*settings
	name      string
	tlsConfig *tls.Config
	log       *slog.Logger
	ctx       context.Context
	stop      context.CancelCauseFunc
	running   sync.WaitGroup
	closing   sync.Once
	member    member
	warnings  warnings
	// guessedLimit stands in for the topic's max.message.bytes while esb may not see that.
	guessedLimit atomic.Int64

	// Only the goroutine that connects uses these.
	created bool            // the topic, and has yet to record that
	warned  map[string]bool // warnings are not repeated at each connection

	mu      sync.Mutex
	changed signal
	link    *link
	away    error     // why the last attempt to connect failed
	tried   time.Time // when the latest attempt began
	trying  bool
	reached bool // a broker has answered the current attempt
	hurry   chan struct{}
	first   layout // the topics that there were to read when the store first connected, and have been since
}

// openSource opens an inbound endpoint, which reads as a store does and is never written to.
func openSource(ctx context.Context, c sdk.TransportConfig) (sdk.Source, error) {
	return open(ctx, sdk.StoreConfig{Name: c.Name, Params: c.Params, Inbound: true, Dir: c.Dir, Logger: c.Logger})
}

func open(_ context.Context, c sdk.StoreConfig) (sdk.Store, error) {
	settings, err := settingsOf(c)
	if err != nil {
		return nil, err
	}
	s := &store{settings: settings, name: c.Name, log: cmp.Or(c.Logger, slog.Default()), warned: map[string]bool{}, hurry: make(chan struct{}, 1)}
	if s.tlsConfig, err = settings.loadTLS(); err != nil {
		return nil, err
	}
	s.guessedLimit.Store(usualLimit)
	s.member.store, s.member.consumers = s, map[*consumer]bool{}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	s.running.Go(s.stayConnected)
	return s, nil
}

func (s *store) Close() error {
	s.closing.Do(func() {
		s.member.close()
		s.stop(errClosed)
		s.running.Wait()
	})
	return nil
}

func (s *store) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changed.fire()
}

func (s *store) stayConnected() {
	var reported string
	for s.ctx.Err() == nil {
		s.update(func() { s.trying, s.reached, s.tried = true, false, time.Now() })
		l, err := s.connect()
		err = s.explain(err)
		s.update(func() { s.trying, s.link, s.away = false, l, err })
		if err == nil {
			s.log.Info("connected to Kafka", "group", s.group)
			reported = ""
			err = l.serve()
			s.update(func() { s.link, s.away = nil, err })
		}
		// The text of a network error changes with each local port.
		if kind := digits.ReplaceAllString(err.Error(), ""); s.ctx.Err() == nil && kind != reported {
			reported = kind
			s.log.Error("not connected to Kafka; trying again", "error", err)
		}
		select {
		case <-time.After(time.Second):
		case <-s.hurry:
		case <-s.ctx.Done():
		}
	}
}

// patience is how long a call waits for a broker that was last known to be away to answer. One that
// refused the last connection and not this one has just started, and is slow at first.
func patience(away error) time.Duration {
	if errors.Is(away, syscall.ECONNREFUSED) {
		return 3 * time.Second
	}
	return 500 * time.Millisecond
}

// connected returns the link. While Kafka is away it asks for a new attempt, so that the first
// call after its return works, but waits for that attempt only while it looks like succeeding.
func (s *store) connected(ctx context.Context) (*link, error) {
	for began := time.Now(); ; {
		s.mu.Lock()
		l, away, trying, reached, tried, changed := s.link, s.away, s.trying, s.reached, s.tried, s.changed.next()
		s.mu.Unlock()
		var giveUp <-chan time.Time
		switch {
		case s.ctx.Err() != nil:
			return nil, errClosed
		case l != nil && l.ctx.Err() == nil:
			return l, nil
		case l != nil:
			return nil, context.Cause(l.ctx)
		case away == nil, trying && reached:
		case trying:
			giveUp = time.After(time.Until(tried.Add(patience(away))))
		case tried.After(began.Add(-retryPause)):
			return nil, away
		default:
			select {
			case s.hurry <- struct{}{}:
			default:
			}
		}
		select {
		case <-changed:
		case <-giveUp:
			return nil, away
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-s.ctx.Done():
		}
	}
}

// call runs a request of esb's on the link, and ends it with the link, with ctx, or after a limit.
func call[T any](ctx context.Context, s *store, limit time.Duration, request func(context.Context, *link) (T, error)) (value T, err error) {
	bounded, cancel := context.WithTimeoutCause(ctx, limit, errSlow)
	defer cancel()
	l, err := s.connected(bounded)
	if err == nil {
		linked, end := context.WithCancelCause(bounded)
		defer end(nil)
		defer context.AfterFunc(l.ctx, func() { end(context.Cause(l.ctx)) })()
		value, err = within(linked, func() (T, error) { return request(linked, l) })
	}
	return value, s.result(ctx, err)
}

// result is the error for a caller: its own if it cancelled.
func (s *store) result(ctx context.Context, err error) error {
	if err != nil && errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return s.explain(err)
}

func (s *store) warnOnce(message string, args ...any) {
	if key := message + slog.AnyValue(args).String(); !s.warned[key] {
		s.warned[key] = true
		s.log.Warn(message, args...)
	}
}
