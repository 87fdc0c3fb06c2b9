package sdktest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/esb/esb/sdk"
)

// rig is one case's means to open stores, and to wait without hanging.
type rig struct {
	testing.TB
	plugin sdk.Plugin
	opts   StoreOptions
	dir    string
	log    *slog.Logger
}

func newRig(t testing.TB, plugin sdk.Plugin, opts StoreOptions) *rig {
	return &rig{TB: t, plugin: plugin, opts: opts.withDefaults(), dir: t.TempDir(), log: testLogger(t)}
}

// testLogger writes to the test's log until the test ends.
func testLogger(t testing.TB) *slog.Logger {
	w := &testWriter{t: t}
	t.Cleanup(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.t = nil
	})
	return slog.New(slog.NewTextHandler(w, nil))
}

type testWriter struct {
	mu sync.Mutex
	t  testing.TB
}

func (w *testWriter) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.t != nil {
		w.t.Log(strings.TrimSpace(string(line)))
	}
	return len(line), nil
}

func (r *rig) has(c sdk.Capability) bool { return slices.Contains(r.plugin.Capabilities, c) }

func (r *rig) need(c sdk.Capability) {
	if !r.has(c) {
		r.Skipf("the store does not have the capability %q", c)
	}
}

func newName() string { return "sdktest-" + strings.ToLower(rand.Text()[:12]) }

func (r *rig) config(name string) sdk.StoreConfig {
	r.Helper()
	params, findings := r.plugin.Resolve(r.opts.Params(name))
	if r.plugin.Check != nil {
		findings = append(findings, r.plugin.Check(params)...)
	}
	for _, f := range findings {
		if f.Code != sdk.Ignored && f.Code != sdk.Risk {
			r.Fatalf("StoreOptions.Params: %s", f.Message)
		}
	}
	return sdk.StoreConfig{Name: name, Params: params, Dir: r.dir, Logger: r.log}
}

var errHung = errors.New("the call did not return in time")

// try makes a call, ends its context when it returns, and gives up on one that ignores that context.
func (r *rig) try(call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), r.opts.Timeout)
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- call(ctx) }()
	select {
	case err := <-result:
		return err
	case <-time.After(2 * r.opts.Timeout):
		return errHung
	}
}

func (r *rig) must(what string, call func(context.Context) error) {
	r.Helper()
	if err := r.try(call); err != nil {
		r.Fatalf("%s: %v", what, err)
	}
}

// eventually repeats a check until it passes.
func (r *rig) eventually(check func() error) {
	r.Helper()
	deadline := time.Now().Add(r.opts.Timeout)
	for pause := time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			r.Fatalf("after %v: %v", r.opts.Timeout, err)
		}
		time.Sleep(pause)
	}
}

func appendAll(ctx context.Context, s sdk.Store, records []*sdk.Record) error {
	results := s.Append(ctx, records)
	if len(results) != len(records) {
		return fmt.Errorf("%d results for %d records", len(results), len(records))
	}
	return errors.Join(results...)
}

// receive is Receive, held to what the contract says of any batch.
func receive(ctx context.Context, c sdk.Consumer, limit int) ([]sdk.Lease, error) {
	leases, err := c.Receive(ctx, limit)
	if err != nil {
		if len(leases) > 0 {
			return nil, brokenf("it returned leases with the error %q", err.Error())
		}
		return nil, err
	}
	if len(leases) == 0 {
		return nil, brokenf("it returned no lease and no error")
	}
	records := make([]*sdk.Record, len(leases))
	for i, l := range leases {
		if records[i] = l.Record; l.Unreadable != nil {
			return nil, brokenf("a record is unreadable: %s", l.Unreadable.Error())
		}
	}
	return leases, checkBatch(records, limit)
}

func checkBatch(records []*sdk.Record, limit int) error {
	if len(records) > limit {
		return brokenf("it returned %d records for a limit of %d", len(records), limit)
	}
	bytes := 0
	for _, record := range records {
		if record == nil {
			return brokenf("it returned a nil record")
		}
		if bytes >= sdk.MaxBatchBytes {
			return brokenf("it went on after %d bytes, beyond sdk.MaxBatchBytes", bytes)
		}
		bytes += record.Size()
	}
	return nil
}

// errBroken tells the suite's own findings from errors that a store may return.
var errBroken = errors.New("against the contract")

func brokenf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errBroken, fmt.Sprintf(format, args...))
}

func revoked(c sdk.Consumer) bool {
	if r, ok := c.(sdk.Revocable); ok {
		select {
		case <-r.Revoked():
			return true
		default:
		}
	}
	return false
}

func receiptsOf(leases []sdk.Lease) []sdk.Receipt {
	receipts := make([]sdk.Receipt, len(leases))
	for i, l := range leases {
		receipts[i] = l.Receipt
	}
	return receipts
}
