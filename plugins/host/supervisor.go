package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/esb/esb/sdk"
)

const (
	firstPause = 50 * time.Millisecond
	longPause  = 5 * time.Second
	// A process that lasted this long was not in a loop of crashes.
	steadyAfter = 10 * time.Second
	// restartGrace is how long after a death the calls that would rather be late than fail will wait.
	restartGrace = 2 * time.Second
	// reapTimeout bounds the wait for a process that even SIGKILL does not end, as on a hung disk.
	reapTimeout = 10 * time.Second
)

var errClosed = errors.New("it has been closed")

// supervisor keeps one plugin running, from first need until close.
type supervisor struct {
	program
	logger *slog.Logger
	// patience is the argument of process.watch.
	patience int
	// These are the constants of the same names, except in tests.
	hangTicks     int
	answerTimeout time.Duration
	slowOpen      time.Duration

	suspects suspects

	process  presence[*process]
	restarts atomic.Int64
	handles  atomic.Uint64
	usage    usage

	running context.Context
	stop    context.CancelFunc
	loop    sync.WaitGroup
	close   func() error

	mu     sync.Mutex
	closed bool
	first  *firstStart
	// users closes each store and processor that is open.
	users map[*func() error]struct{}
}

// firstStart is shared by all who need a plugin at once.
type firstStart struct {
	done chan struct{}
	err  error
}

func newSupervisor(g program, logger *slog.Logger) *supervisor {
	s := &supervisor{
		program: g, logger: logger, users: map[*func() error]struct{}{},
		patience: fatalPings, hangTicks: hangTicks, answerTimeout: answerTimeout, slowOpen: slowOpen,
	}
	if g.holdsMessages() {
		s.patience = 0
	}
	s.process.plugin = g.Name
	s.running, s.stop = context.WithCancel(context.Background())
	s.close = sync.OnceValue(s.shutDown)
	return s
}

// holdsMessages reports whether killing the process would lose messages. That is left to the operator.
func (g program) holdsMessages() bool {
	return g.Kind == sdk.KindStore && !slices.Contains(g.Capabilities, sdk.Durable)
}

// need returns the process, starting it if it has never run. A first start that fails is the
// caller's to report, and is not repeated until the next need.
func (s *supervisor) need(ctx context.Context) (*process, error) {
	first := s.begin()
	if first == nil {
		return nil, away(s.Name, errClosed)
	}
	select {
	case <-first.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if first.err != nil {
		return nil, first.err
	}
	return s.process.get(ctx, restartGrace)
}

// begin returns the first start, which it begins if need be, or nil once closed.
func (s *supervisor) begin() *firstStart {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	if s.first == nil {
		first := &firstStart{done: make(chan struct{})}
		s.first = first
		s.loop.Go(func() { s.supervise(first) })
	}
	return s.first
}

func (s *supervisor) supervise(first *firstStart) {
	p, err := s.launch()
	if err != nil {
		s.mu.Lock()
		s.first = nil
		s.mu.Unlock()
		first.err = away(s.Name, err)
		close(first.done)
		return
	}
	s.process.arrive(p.life, p)
	close(first.done)
	defer s.process.finish()

	for pause := firstPause; ; {
		began := time.Now()
		p.watch(s.running, s.logger, s.patience)
		if s.running.Err() != nil {
			p.stop()
			return
		}
		cause := context.Cause(p.life)
		s.process.leave(cause)
		// The next process needs the locks that this one holds.
		p.stop()
		if !errors.Is(cause, p.child.status) {
			cause = fmt.Errorf("%w; %w", cause, p.child.status)
		}
		if time.Since(began) > steadyAfter {
			pause = firstPause
		}
		s.logger.Error("plugin died", "error", cause, "restart_in", pause)

		for p = nil; p == nil; {
			select {
			case <-time.After(pause):
			case <-s.running.Done():
				return
			}
			pause = min(2*pause, longPause)
			if p, err = s.launch(); err != nil && s.running.Err() == nil {
				s.process.leave(err)
				s.logger.Error("plugin did not restart", "error", err, "restart_in", pause)
			}
		}
		s.restarts.Add(1)
		s.process.arrive(p.life, p)
	}
}

func (s *supervisor) launch() (*process, error) {
	p, err := s.start(s.running, s.logger)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", s.path, err)
	}
	s.logger.Info("plugin started", "pid", p.child.cmd.Process.Pid)
	return p, nil
}

// enlist has a store or processor closed before the process is stopped.
func (s *supervisor) enlist(closer *func() error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.users[closer] = struct{}{}
	}
	return !s.closed
}

func (s *supervisor) delist(closer *func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.users, closer)
}

func (s *supervisor) shutDown() error {
	defer s.held.close()
	s.mu.Lock()
	s.closed = true
	results, users := make(chan error, len(s.users)), len(s.users)
	for closer := range s.users {
		go func() { results <- (*closer)() }()
	}
	s.mu.Unlock()
	var errs []error
	for range users {
		errs = append(errs, <-results)
	}

	s.stop()
	stopped := make(chan struct{})
	go func() {
		s.loop.Wait()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(reapTimeout):
		errs = append(errs, fmt.Errorf("plugin %s was killed, but its process has not ended", s.Name))
	}
	return errors.Join(errs...)
}
