package delivery

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/logging"
	"github.com/esb/esb/sdk"
)

var errBroken = errors.New("broken")

// fakeStore keeps to the contract of sdk.Source, and fails the test if the loop does not.
type fakeStore struct {
	t testing.TB
	// before runs ahead of "consume", "receive", "ack" and "release", and may delay or fail them.
	before func(ctx context.Context, call string) error

	mu       sync.Mutex
	entries  []*entry
	added    int
	consumer *fakeConsumer
	news     chan struct{}
}

type entry struct {
	sdk.Lease
	holder *fakeConsumer
}

type fakeConsumer struct {
	*fakeStore
	void  chan struct{}
	ended bool
}

func (s *fakeStore) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *fakeStore) announce() {
	if s.news != nil {
		close(s.news)
		s.news = nil
	}
}

func (s *fakeStore) addLease(lease sdk.Lease) {
	s.locked(func() {
		s.added++
		lease.Receipt = sdk.Receipt(s.added)
		s.entries = append(s.entries, &entry{Lease: lease})
		s.announce()
	})
}

func (s *fakeStore) add(ids string) {
	for id := range strings.FieldsSeq(ids) {
		s.addLease(sdk.Lease{Record: &sdk.Record{ID: id}})
	}
}

func (s *fakeStore) fill(n int) {
	for i := range n {
		s.add(fmt.Sprint(i))
	}
}

// held returns the IDs in the store, and how many of them are leased.
func (s *fakeStore) held() (ids []string, leased int) {
	s.locked(func() {
		for _, e := range s.entries {
			if ids = append(ids, e.Record.ID); e.holder != nil {
				leased++
			}
		}
	})
	return ids, leased
}

func (s *fakeStore) revoke() {
	s.locked(func() {
		if s.consumer != nil {
			s.consumer.end()
		}
	})
}

func (s *fakeStore) hook(ctx context.Context, call string) error {
	if s.before == nil {
		return nil
	}
	return s.before(ctx, call)
}

func (s *fakeStore) Consume(ctx context.Context, _ sdk.ConsumerConfig) (sdk.Consumer, error) {
	if err := s.hook(ctx, "consume"); err != nil {
		return nil, err
	}
	c := &fakeConsumer{fakeStore: s, void: make(chan struct{})}
	s.locked(func() {
		if s.consumer != nil {
			s.t.Error("a consumer was opened before the last was closed")
		}
		s.consumer = c
	})
	return c, nil
}

func (c *fakeConsumer) Receive(ctx context.Context, limit int) (leases []sdk.Lease, err error) {
	if limit < 1 {
		c.t.Errorf("Receive with a limit of %d", limit)
	}
	for err = c.hook(ctx, "receive"); err == nil; {
		var news chan struct{}
		c.locked(func() {
			bytes := 0
			for _, e := range c.entries {
				if c.ended || len(leases) == limit || bytes >= sdk.MaxBatchBytes {
					break
				}
				if e.holder == nil {
					e.holder, leases, bytes = c, append(leases, e.Lease), bytes+len(e.Record.Body)
				}
			}
			if c.news == nil {
				c.news = make(chan struct{})
			}
			news = c.news
		})
		if leases != nil {
			return leases, nil
		}
		select {
		case <-news:
		case <-c.void:
			err = sdk.ErrUnavailable
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return nil, err
}

func (c *fakeConsumer) settle(ctx context.Context, call string, receipts []sdk.Receipt) error {
	if err := c.hook(ctx, call); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended {
		return sdk.ErrUnavailable
	}
	for _, r := range receipts {
		i := slices.IndexFunc(c.entries, func(e *entry) bool { return e.Receipt == r && e.holder == c })
		switch {
		case i < 0:
			c.t.Errorf("%s of receipt %d, which is not leased", call, r)
		case call == "ack":
			copy(c.entries[1:], c.entries[:i])
			c.entries = c.entries[1:]
		default:
			c.entries[i].holder = nil
		}
	}
	c.announce()
	return nil
}

func (c *fakeConsumer) Ack(ctx context.Context, r []sdk.Receipt) error {
	return c.settle(ctx, "ack", r)
}

func (c *fakeConsumer) Release(ctx context.Context, r []sdk.Receipt) error {
	return c.settle(ctx, "release", r)
}

func (c *fakeConsumer) Revoked() <-chan struct{} { return c.void }

func (c *fakeConsumer) Close() error {
	c.locked(func() {
		c.end()
		c.consumer = nil
	})
	return nil
}

func (c *fakeConsumer) end() {
	if !c.ended {
		c.ended = true
		close(c.void)
		for _, e := range c.entries {
			e.holder = nil
		}
	}
}

// rig is a loop with a fake store, policy and backend. Set its fields, then call start.
type rig struct {
	*Loop
	t      *testing.T
	store  *fakeStore
	source Source
	dir    string
	states *States
	shared sdk.StateKeeper
	params sdk.Params
	plan   sdk.Plan
	// settings stands for the processor's own parameters.
	settings string
	// noNeighbours keeps any two messages from sharing a request.
	noNeighbours bool

	decide        func(context.Context, sdk.Delivery) (sdk.Decision, error)
	perform       func(context.Context, Attempt) *Failure
	sendBatch     func([]Attempt) *Failure
	memory        *budget.Account
	key           func(*sdk.Record) (string, error)
	ttl           time.Duration
	park          func(*sdk.Record) error
	onDeactivated func(r *sdk.Record, reason string)

	began         time.Time
	mu            sync.Mutex
	attempts      []Attempt
	times         []time.Duration
	deactivations int
	logged        bytes.Buffer
}

// bubble runs a test in virtual time. By default the backend takes everything, and the policy makes
// three attempts a second apart and then deactivates.
func bubble(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, store: &fakeStore{t: t}, dir: t.TempDir(), params: sdk.Params{}, began: time.Now()}
		r.source, r.plan.First, r.decide = r.store, sdk.Send("shop"), retry(3, sdk.Deactivate("attempts ran out"))
		defer func() {
			if r.Loop != nil {
				_ = r.stopWithin(0)
			}
		}()
		test(r)
	})
}

func retry(attempts int, end sdk.Decision) func(context.Context, sdk.Delivery) (sdk.Decision, error) {
	return func(_ context.Context, d sdk.Delivery) (sdk.Decision, error) {
		if d.Failures < attempts {
			return sdk.Send("shop").After(time.Second), nil
		}
		return end, nil
	}
}

func refusal() *Failure {
	return &Failure{Outcome: sdk.Outcome{Status: 503, Error: "shop is closed", Reply: []byte("sorry")}}
}

// refuse is a backend that fails every send of the given messages.
func refuse(ids ...string) func(context.Context, Attempt) *Failure {
	return func(_ context.Context, a Attempt) *Failure {
		if a.Decision.Action == sdk.ActionSend && slices.Contains(ids, a.Record.ID) {
			return refusal()
		}
		return nil
	}
}

// slow is a backend that succeeds after d, unless it is cancelled.
func slow(d time.Duration) func(context.Context, Attempt) *Failure {
	return func(ctx context.Context, _ Attempt) *Failure {
		if !sleep(ctx, d) {
			return refusal()
		}
		return nil
	}
}

// delay makes one of the store's calls take d.
func delay(call string, d time.Duration) func(context.Context, string) error {
	return func(ctx context.Context, c string) error {
		if c == call && !sleep(ctx, d) {
			return ctx.Err()
		}
		return nil
	}
}

func (r *rig) start() {
	logger, _ := logging.LimitRepeats(slog.New(slog.NewTextHandler(r, nil)))
	r.t.Helper()
	var err error
	if r.states == nil {
		r.states, err = OpenStates(r.dir)
		r.must(err)
	}
	counter, _ := r.source.(sdk.Counter)
	deferred, _ := r.source.(DeferredKeys)
	r.Loop, err = Start(Config{
		Deferred: deferred, Settings: r.settings,
		Name: "deliver", Store: "orders", Source: r.source, Counter: counter, Processor: r, Params: r.params,
		Key: r.keyFunc(), Memory: r.memory, TTL: r.ttl, Expire: r.Park,
		Actions: r, States: r.states, Shared: r.shared, Logger: logger,
	})
	r.must(err)
	synctest.Wait()
}

// restart is a new process on the same data directory.
func (r *rig) restart() {
	r.t.Helper()
	r.must(r.stopWithin(time.Minute))
	r.states = nil
	r.start()
}

func (r *rig) stopWithin(d time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	return r.Stop(ctx)
}

func (r *rig) Plan() sdk.Plan { return r.plan }

func (r *rig) Decide(ctx context.Context, d sdk.Delivery) (sdk.Decision, error) {
	return r.decide(ctx, d)
}

func (r *rig) Perform(ctx context.Context, a Attempt) Result {
	r.mu.Lock()
	r.attempts, r.times = append(r.attempts, a), append(r.times, time.Since(r.began))
	r.mu.Unlock()
	if r.perform == nil {
		return Result{}
	}
	return Result{Failure: r.perform(ctx, a)}
}

func (r *rig) SendBatch(_ context.Context, attempts []Attempt) (int, Result) {
	if r.noNeighbours {
		attempts = attempts[:1]
	}
	return len(attempts), Result{Failure: r.sendBatch(attempts)}
}

func (r *rig) Park(_ context.Context, record *sdk.Record) error { return r.park(record) }

func (r *rig) Deactivated(_ context.Context, record *sdk.Record, reason string) {
	r.mu.Lock()
	r.deactivations++
	r.mu.Unlock()
	if r.onDeactivated != nil {
		r.onDeactivated(record, reason)
	}
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logged.Write(line)
}

func (r *rig) hold() (release func()) {
	r.t.Helper()
	release, err := r.Hold(r.t.Context())
	r.must(err)
	return release
}

// pass lets time go by, and the loop come to rest.
func (r *rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// took returns how long an order took, which must succeed.
func (r *rig) took(order func() error) time.Duration {
	r.t.Helper()
	began := time.Now()
	r.must(order())
	return time.Since(began)
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) equal(what string, got, want any) {
	r.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func (r *rig) sent() []Attempt {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.attempts)
}

// wantSent takes IDs with their attempts' numbers, as in "A1 B1 B2".
func (r *rig) wantSent(want string) {
	r.t.Helper()
	var got []string
	for _, a := range r.sent() {
		got = append(got, fmt.Sprint(a.Record.ID, a.Number))
	}
	r.equal("attempts", strings.Join(got, " "), want)
}

func (r *rig) wantTimes(want string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.equal("times of attempts", r.times, "["+want+"]")
}

func (r *rig) wantStore(want string, wantLeased int) {
	r.t.Helper()
	ids, leased := r.store.held()
	r.equal("in the store", strings.Join(ids, " "), want)
	r.equal("leased", leased, wantLeased)
}

func (r *rig) wantState(state State, reasonHolds ...string) {
	r.t.Helper()
	status := r.Status()
	r.equal("state", status.State, state)
	for _, part := range reasonHolds {
		if !strings.Contains(status.Reason, part) {
			r.t.Errorf("the reason %q lacks %q", status.Reason, part)
		}
	}
}

func (r *rig) wantDeactivations(want int) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.equal("runs of the deactivate sequence", r.deactivations, want)
}

func (r *rig) lines(holding string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Count(r.logged.String(), holding)
}

func (r *rig) keyFunc() func(*budget.Claim, *sdk.Record) (string, error) {
	if r.key == nil {
		return nil
	}
	return func(_ *budget.Claim, record *sdk.Record) (string, error) { return r.key(record) }
}
