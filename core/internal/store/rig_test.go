package store_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/logging"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/badger"
	"github.com/esb/esb/stores/memory"
)

const (
	byHeader = "idempotency.key=$trp:Key"
	byID     = "idempotency.key=json-eval($.id)"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig has the Badger store "orders", which also takes an expression named "key", and the store "spare".
type rig struct {
	*store.Set
	t   *testing.T
	env *flow.Env
	// intercept, if set, sees each write to a Badger store, which write carries out.
	intercept func(store string, r *sdk.Record, write func() error) error
	requests  atomic.Int64

	mu     sync.Mutex
	logged bytes.Buffer
}

type intercepted struct {
	sdk.Store
	sdk.Browser
	name string
	rig  *rig
}

func (s intercepted) Append(ctx context.Context, records []*sdk.Record) []error {
	if s.rig.intercept == nil {
		return s.Store.Append(ctx, records)
	}
	return []error{s.rig.intercept(s.name, records[0], func() error { return s.Store.Append(ctx, records)[0] })}
}

func storeXML(name string, params ...string) string {
	text := `<messageStore name="` + name + `" class="badger">`
	for _, param := range params {
		name, value, _ := strings.Cut(param, "=")
		text += `<parameter name="` + name + `">` + value + `</parameter>`
	}
	return text + `</messageStore>`
}

// newRig takes the parameters of "orders" as NAME=VALUE.
func newRig(t *testing.T, params ...string) *rig {
	t.Parallel()
	r := &rig{t: t, env: &flow.Env{Memory: budget.NewAccount(1<<30, bustest.MaxBody)}}
	plugin := badger.Plugin()
	plugin.Params = append(plugin.Params, sdk.Param{Name: "key", Type: sdk.Expression})
	plugin.OpenStore = func(ctx context.Context, c sdk.StoreConfig) (sdk.Store, error) {
		s, err := badger.Plugin().OpenStore(ctx, c)
		if err != nil {
			return nil, err
		}
		return intercepted{s, s.(sdk.Browser), c.Name, r}, nil
	}
	set, findings := bustest.Load(storeXML("orders", params...)+`<messageStore name="spare" class="memory"/>`, plugin, memory.Plugin())
	if slices.ContainsFunc(findings, func(f config.Finding) bool { return f.Severity == config.Error }) {
		t.Fatal(findings)
	}
	dir, err := datadir.Open(t.TempDir())
	check(t, err)
	t.Cleanup(func() { check(t, dir.Close()) })
	logger, _ := logging.LimitRepeats(slog.New(slog.NewTextHandler(r, nil)))
	r.Set, err = openSet(t, dir, store.Config{Stores: set.Stores}, r.enter, logger)
	check(t, err)
	t.Cleanup(func() { check(t, r.Close()) })
	return r
}

func (r *rig) enter() (*flow.Env, func()) { return r.env, func() {} }

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logged.Write(line)
}

func (r *rig) wantLines(holding string, want int) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	got := strings.Count(r.logged.String(), holding)
	if got != want {
		r.t.Errorf("%d lines hold %q, want %d:\n%s", got, holding, want, &r.logged)
	}
}

// request is a caller's request, whose header Key has a value.
type request struct {
	rig     *rig
	flow    *flow.Request
	key     string
	whole   *message.Message
	fetched bool
}

func (r *rig) request(key, body string) *request {
	id := fmt.Sprint("request-", r.requests.Add(1))
	q := &request{rig: r, flow: &flow.Request{ID: id, Body: []byte(body)}, key: key}
	q.splitAt(body)
	return q
}

// splitAt sets the body that the flow has when it splits the message.
func (q *request) splitAt(body string) {
	q.whole = message.FromRecord(q.record(body), bustest.MaxBody)
}

func (q *request) record(body string) *sdk.Record {
	return &sdk.Record{
		ID:      q.flow.ID,
		Method:  "POST",
		Headers: []sdk.Header{{Name: "Content-Type", Value: "application/json"}, {Name: "Key", Value: q.key}},
		Body:    []byte(body),
	}
}

// try writes a body for a part, or outside any split if part is empty.
func (q *request) try(part, body string) (first string, err error) {
	w := flow.Write{Record: q.record(body), Request: q.flow, Part: part, Fetched: q.fetched}
	if part != "" {
		w.Whole = q.whole
	}
	return q.rig.Store(q.rig.t.Context(), "orders", w)
}

func (q *request) store(part, body string) (first string) {
	q.rig.t.Helper()
	first, err := q.try(part, body)
	if err != nil {
		q.rig.t.Errorf("storing %s: %v", body, err)
	}
	return first
}

// post stores a request as it came.
func (r *rig) post(key, body string) (first string) {
	r.t.Helper()
	return r.request(key, body).store("", body)
}

func batchOf(items []string) string { return `{"items":[` + strings.Join(items, ",") + `]}` }

// postBatch stores each item of a request as a part, all at the same time.
func (r *rig) postBatch(key string, items ...string) {
	r.request(key, batchOf(items)).storeEach(items...)
}

func (q *request) storeEach(items ...string) {
	var parts sync.WaitGroup
	for i, item := range items {
		parts.Go(func() { q.store(fmt.Sprint(i), item) })
	}
	parts.Wait()
}

// holds fails unless a store has just these bodies, in any order, and returns its records.
func (r *rig) holds(name string, bodies ...string) []*sdk.Record {
	r.t.Helper()
	var page sdk.Page
	if r.Has(name) {
		var err error
		page, err = r.Get(name).Store.(sdk.Browser).Browse(r.t.Context(), "", 1000)
		check(r.t, err)
	}
	var got []string
	for _, record := range page.Records {
		got = append(got, string(record.Body))
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(bodies))) {
		r.t.Fatalf("%s holds %q, want %q", name, got, bodies)
	}
	return page.Records
}

// openSet is what a start does.
func openSet(t *testing.T, dir *datadir.Dir, c store.Config, env store.Enter, logger *slog.Logger) (*store.Set, error) {
	set, err := store.NewSet(dir, c.Find, env, logger)
	if err != nil {
		return nil, err
	}
	if err := set.Change(t.Context(), c, func() {}); err != nil {
		return nil, err
	}
	return set, nil
}
