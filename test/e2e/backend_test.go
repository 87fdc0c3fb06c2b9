package e2e

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/esb/esb/test/internal/harness"
)

// backend is a recording backend whose methods fail the test on an error.
type backend struct {
	*harness.Backend
	t *testing.T
}

// downBackend refuses connections until up is called.
func downBackend(t *testing.T) *backend {
	t.Helper()
	b, err := harness.NewBackend()
	check(t, err)
	t.Cleanup(b.Close)
	return &backend{b, t}
}

func upBackend(t *testing.T, answer harness.Answer) *backend {
	t.Helper()
	b := downBackend(t)
	b.up(answer)
	return b
}

func (b *backend) up(answer harness.Answer) {
	b.t.Helper()
	check(b.t, b.Up(answer))
}

// statuses answers with each in turn, and then goes on with the last.
func statuses(codes ...int) harness.Answer {
	return func(w http.ResponseWriter, r harness.Request) { w.WriteHeader(codes[min(r.N, len(codes))-1]) }
}

// refusing answers 500 to one body.
func refusing(body string) harness.Answer {
	return func(w http.ResponseWriter, r harness.Request) {
		if r.Body == body {
			http.Error(w, "not this one", http.StatusInternalServerError)
		}
	}
}

// await waits for at least n requests.
func (b *backend) await(n int) []harness.Request {
	b.t.Helper()
	if !harness.Until(func() bool { return len(b.Requests()) >= n }) {
		b.t.Fatalf("the backend got %d requests, want %d: %.40q", len(b.Requests()), n, b.Bodies())
	}
	return b.Requests()
}

// awaitBodies waits until just these bodies have arrived, in this order.
func (b *backend) awaitBodies(want ...string) []harness.Request {
	b.t.Helper()
	requests := b.await(len(want))
	same(b.t, "the backend", b.Bodies(), want)
	return requests
}

// staysAt fails if the backend gets more than n requests. No condition can show that nothing will
// come, so it watches for many times the retry interval of [forwarder].
func (b *backend) staysAt(n int) {
	b.t.Helper()
	time.Sleep(400 * time.Millisecond)
	if got := b.Bodies(); len(got) != n {
		b.t.Fatalf("the backend got %d requests, want %d: %.40q", len(got), n, got)
	}
}

func header(requests []harness.Request, name string) []string {
	var values []string
	for _, r := range requests {
		values = append(values, r.Header.Get(name))
	}
	return values
}

// gate holds up answers until it is opened, or the test ends.
type gate struct {
	ctx  context.Context
	open func()
}

func newGate(t *testing.T) gate {
	ctx, open := context.WithCancel(t.Context())
	return gate{ctx, open}
}

func (g gate) wait() { <-g.ctx.Done() }
