package delivery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/esb/esb/core/internal/delivery/scheduler"
	"github.com/esb/esb/core/internal/tracing"
	"github.com/esb/esb/core/internal/track"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/sdk"
)

const (
	// attemptGrace is how long a deactivation lets attempts in flight finish.
	attemptGrace = 2 * time.Second
	// flushGrace is how long acknowledgements may still take once attempts have been cancelled.
	flushGrace = 3 * time.Second
	// closeGrace is how long a caller then waits for what ignores its cancellation.
	closeGrace = time.Second
	// deactivatedTimeout bounds the deactivate sequence.
	deactivatedTimeout = 5 * time.Minute

	// A consumer that worked is replaced within firstReconnect, and none sooner than leastReconnect.
	firstReconnect = 100 * time.Millisecond
	leastReconnect = 10 * time.Millisecond
)

var (
	// ErrNotSaved says that a change of state took effect, but would not survive a restart.
	ErrNotSaved = errors.New("the state could not be saved, so a restart would undo it")
	// ErrStopped refuses a change of state after [Loop.Stop].
	ErrStopped = errors.New("the processor has been stopped")
)

// Source is the part of a store, or of an inbound endpoint, that a loop reads.
type Source interface {
	Consume(context.Context, sdk.ConsumerConfig) (sdk.Consumer, error)
}

// DeferredKeys is the part of [sdk.Deferrer] that a loop calls.
type DeferredKeys interface {
	HasDeferred(ctx context.Context, keys []string) ([]bool, error)
}

// Config is what a loop runs with.
type Config struct {
	// Name is the processor's, and Store the name of its Source. An inbound endpoint has no Store.
	Name, Store string
	Source      Source
	// Counter, if set, tells a slow store from an empty one at a cron firing.
	Counter sdk.Counter
	// Deferred is set if Source can defer. Its consumers are then [sdk.DeferringConsumer]s, and it is
	// asked for one that takes what is due. Without it, attempts are still saved by a consumer that can.
	Deferred  DeferredKeys
	Processor sdk.Processor
	// Params holds the values of [Params], and may hold others.
	Params  sdk.Params
	Actions Actions
	States  *States
	// Shared, if set, has the state that all nodes obey. States is then this node's copy.
	Shared sdk.StateKeeper
	// Key gives a message's ordering key. It is nil if the processor has none.
	Key func(*budget.Claim, *sdk.Record) (string, error)
	// Expire parks a message that is older than TTL, or whose lease has expired. A TTL of 0 is none.
	TTL    time.Duration
	Expire func(context.Context, *sdk.Record) error
	// Gone, if set, is told of a message that was sent to its backend, or dropped.
	Gone func(*sdk.Record)
	// FailStore is the store that Expire writes to.
	FailStore string
	// Track, if set, is told what happens to each message.
	Track track.Recorder
	// Tracer, if set, gives each attempt a span.
	Tracer *tracing.Tracer
	// Observe, if set, is told how long after being stored each message was delivered.
	Observe func(time.Duration)
	// Settings is the same for the same parameters. It is stored, so it must tell of no secret.
	Settings string
	// Memory is charged for the messages that are read, and for looking into them. It may be nil.
	Memory *budget.Account
	// Logger is given the attribute "processor" here.
	Logger *slog.Logger
}

// Loop is a running processor. Its methods may be called concurrently.
type Loop struct {
	config Config
	params sdk.Params
	plan   sdk.Plan
	log    *slog.Logger

	// alive ends when Stop runs out of patience, and done when every goroutine has returned.
	alive       context.Context
	abort       context.CancelFunc
	done        chan struct{}
	deactivated sync.WaitGroup

	delivered, retried, parked, dropped atomic.Int64
	lastError                           atomic.Pointer[string]
	undecided                           atomic.Pointer[decidingFailure]
	// short counts the actions that pause for lack of esb's own resources.
	short atomic.Int64
	fates fates

	// control is held from deciding on a state, through saving it, to obeying it. It is taken before mu.
	control sync.Mutex
	// orders counts the states that this node has chosen.
	orders int

	mu      sync.Mutex
	changed sync.Cond
	state   savedState
	stopped bool
	// holds counts the operators who have asked the loop to leave its store alone.
	holds int
	// reactivation runs while the processor waits to try again by itself.
	reactivation *time.Timer
	// activations counts the times that the processor has become active.
	activations int
	scheduler   *scheduler.Scheduler
	// connection is the latest, which may have ended.
	connection *connection
	// storeAway is set from a connection's failure until another is open.
	storeAway scheduler.Waiting
	drops     Drops
}

// Start runs a processor in its saved state, or else as is.active says. It does not wait for the store.
func Start(c Config) (*Loop, error) {
	if c.Source == nil || c.Processor == nil || c.Actions == nil || c.States == nil {
		return nil, fmt.Errorf("processor %q needs a source, a policy, actions and states", c.Name)
	}
	if c.Track == nil {
		c.Track = track.Discard{}
	}
	l := &Loop{
		config: c,
		params: withDefaults(c.Params),
		log:    cmp.Or(c.Logger, slog.Default()).With("processor", c.Name),
		done:   make(chan struct{}),
	}
	plan := c.Processor.Plan()
	settings, err := schedulerConfig(c, plan)
	if err != nil {
		return nil, fmt.Errorf("processor %q: %w", c.Name, err)
	}
	l.plan = plan
	l.changed.L = &l.mu

	var saved bool
	if l.state, saved = c.States.get(c.Name); !saved {
		l.state = savedState{State: Active, Since: time.Now()}
		if !l.params.Bool(paramActive) {
			l.state.State, l.state.Reason = Deactivated, "is.active is false"
		}
	} else if l.state.State != Active {
		l.log.Warn("processor stays "+string(l.state.State), "reason", l.state.Reason, "since", l.state.Since)
	}
	l.scheduler = scheduler.New(time.Now(), settings, l.state.Since)
	l.alive, l.abort = context.WithCancel(context.Background())
	l.mu.Lock()
	l.planReactivation()
	l.mu.Unlock()
	go l.run()
	if c.Shared != nil {
		go l.share()
	}
	return l, nil
}

// Activate sets the processor to work. A message that had run out of attempts starts again at attempt 1.
func (l *Loop) Activate() error {
	_, err := l.command(Active, "")
	return err
}

// Pause returns once untried messages are back in the store and finished ones are acknowledged, or
// after a few seconds if the store hangs. It does not wait for the messages in flight.
func (l *Loop) Pause(reason string) error {
	conn, err := l.command(Paused, reason)
	conn.settle()
	return err
}

// Deactivate returns once every message is acknowledged or back in the store, or after a few
// seconds if the store hangs. No attempt starts afterwards.
func (l *Loop) Deactivate(reason string) error {
	conn, err := l.command(Deactivated, reason)
	conn.settle()
	return err
}

// Stop ends the loop and leaves the state as it is. Attempts in flight may finish until ctx ends.
// Cancelling them then is no error, since their messages stay in the store; leaving a delivered
// message unacknowledged is.
func (l *Loop) Stop(ctx context.Context) error {
	l.control.Lock()
	l.mu.Lock()
	l.stopped = true
	l.planReactivation()
	conn := l.connection
	working := conn != nil && !conn.closed
	if working {
		conn.end()
		conn.proceed()
	}
	l.changed.Broadcast()
	l.mu.Unlock()
	l.control.Unlock()

	defer l.abort()
	select {
	case <-l.done:
	case <-ctx.Done():
		l.abort()
		select {
		case <-l.done:
		case <-time.After(flushGrace + closeGrace):
			return fmt.Errorf("processor %q: an attempt or a call to its store did not end when it was cancelled", l.config.Name)
		}
	}
	if err := l.config.States.flush(); err != nil {
		l.log.Error("processor states not saved", "error", err)
	}
	if working && conn.unconfirmed > 0 {
		return fmt.Errorf("processor %q: %s did not confirm the removal of %s, which may be delivered again",
			l.config.Name, l.sourceName(), count(int(conn.unconfirmed), "message"))
	}
	return nil
}

// command carries out an operator's order, and returns the connection that it was passed on to.
func (l *Loop) command(to State, reason string) (*connection, error) {
	l.control.Lock()
	defer l.control.Unlock()
	if l.stopped {
		return nil, ErrStopped
	}
	next := savedState{State: to, Reason: clip(reason), Since: time.Now()}
	if l.state.State == to {
		if next.Since = l.state.Since; l.state.Self {
			next = l.state // its reason is the one that an operator needs
			next.Confirmed = true
		}
	}
	l.log.Info("processor "+string(to), "reason", next.Reason)
	return l.enter(next)
}

// giveUp deactivates the processor on its own account, unless conn no longer speaks for it.
func (l *Loop) giveUp(conn *connection, r *sdk.Record, story *sdk.Failure, reason string) {
	l.control.Lock()
	defer l.control.Unlock()
	current := conn.waits.Err() == nil
	if r == nil {
		// The store is the cause, so conn has ended already.
		current = !l.stopped && l.state.State == Active && l.activations == conn.activeIn
	}
	if !current {
		return
	}
	l.log.Error("processor deactivated itself", "reason", reason)
	next := savedState{State: Deactivated, Reason: reason, Since: time.Now(), Self: true, Failure: story}
	// An operator who has paused the processor does not want reactivate.after to set it going.
	next.Confirmed = l.state.State == Paused
	if r != nil {
		next.Blocker = r.ID
	}
	_, _ = l.enter(next) // enter reports its own error
	l.deactivated.Go(func() {
		// The sequence may look for the message in the store.
		conn.settle()
		ctx, cancel := context.WithTimeout(l.alive, deactivatedTimeout)
		defer cancel()
		l.runDeactivated(ctx, r, reason)
	})
}

// enter saves a state and then obeys it, so that no state is seen that a crash would undo. The
// caller holds control.
func (l *Loop) enter(next savedState) (*connection, error) {
	l.orders++
	var unshared error
	if l.config.Shared != nil {
		unshared = l.publish(next)
	}
	next.Unshared = unshared != nil
	err := l.config.States.set(l.config.Name, next)
	if err != nil {
		l.log.Error("processor state not saved, so a restart would undo it", "state", next.State, "error", err)
		err = fmt.Errorf("processor %q is %s, but %w: %w", l.config.Name, next.State, ErrNotSaved, err)
		l.setLastError(err.Error())
	} else if unshared != nil {
		err = fmt.Errorf("processor %q is %s on this node, and on the others once its store is back: %w", l.config.Name, next.State, unshared)
		l.setLastError(err.Error())
	}
	return l.become(next), err
}

// become obeys a state, and returns the connection that it was passed on to. The caller holds control.
func (l *Loop) become(next savedState) *connection {
	l.mu.Lock()
	defer l.mu.Unlock()
	was := l.state.State
	l.state = next
	l.planReactivation()
	if next.State != was {
		if next.State == Active {
			l.activations++
			l.scheduler.Activate(time.Now(), next.Since)
		} else {
			l.scheduler.Pause()
		}
		if l.connection != nil {
			l.connection.obey()
		}
		l.changed.Broadcast()
	}
	return l.connection
}

// run starts one connection after another for as long as the processor is active.
func (l *Loop) run() {
	defer close(l.done)
	defer l.deactivated.Wait()
	limit, interval := l.params.Int(paramConnectAttempts), l.params.Duration(paramConnectInterval)
	var (
		activation int
		failures   int
		delay      time.Duration
	)
	for conn := l.nextConnection(); conn != nil; conn = l.nextConnection() {
		if conn.startedIn != activation {
			failures, delay = 0, 0
		}
		reached, err := conn.run(delay)
		activation = conn.activeIn
		if err == nil {
			continue // an order ended it
		}
		if reached {
			failures, delay = 0, min(interval, firstReconnect)
		} else {
			failures, delay = failures+1, interval
		}
		delay = max(delay, leastReconnect)
		text := clip(err.Error())
		l.setLastError(fmt.Sprintf("%s: %s", l.sourceName(), text))
		l.noteStoreAway(text, delay)
		l.log.Warn("processor cannot use its store", "store", l.config.Store, "error", text)
		if limit > 0 && failures >= limit {
			l.giveUp(conn, nil, nil, fmt.Sprintf("%s could not be used in %s (%s); last error: %s",
				l.sourceName(), count(failures, "attempt"), paramConnectAttempts, text))
		}
	}
}

// nextConnection waits until the processor is active, and returns nil once it is stopped.
func (l *Loop) nextConnection() *connection {
	l.mu.Lock()
	defer l.mu.Unlock()
	for !l.stopped && (l.state.State != Active || l.holds > 0) {
		l.changed.Wait()
	}
	if l.stopped {
		return nil
	}
	l.connection = newConnection(l)
	return l.connection
}

// sourceName is the source, as a sentence names it.
func (l *Loop) sourceName() string {
	if l.config.Store == "" {
		return "the broker"
	}
	return fmt.Sprintf("store %q", l.config.Store)
}

func (l *Loop) setLastError(text string) { l.lastError.Store(&text) }
