// Package bustest runs a configuration in process for the core's tests, with a recording backend
// and stores that only remember.
package bustest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/endpoint"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/listener"
	"github.com/esb/esb/core/internal/load"
	"github.com/esb/esb/core/internal/pool"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/sdk"
)

// MaxBody is the bus's --max-body.
const MaxBody = 1 << 20

// maxConnections is more than a test opens.
const maxConnections = 1000

// Message is a request or a response, as it crossed the wire.
type Message struct {
	Method, URI string
	Status      int
	Header      http.Header
	Body        string
}

// Bus is a running configuration.
type Bus struct {
	// URL is the bus's own, and Backend what $BACKEND stands for in the XML.
	URL, Backend string
	Env          *flow.Env

	t        testing.TB
	mu       sync.Mutex
	answer   http.HandlerFunc
	received []Message
	stored   map[string][]*sdk.Record
	broken   map[string]error
	log      bytes.Buffer
}

// Proxy wraps mediators as the inSequence of the proxy at /services/P.
func Proxy(mediators string) string {
	return `<proxy name="P"><target><inSequence>` + mediators + `</inSequence></target></proxy>`
}

// Load builds artifacts, which need no <definitions> around them. The only classes are the durable
// store "durable", and the given plugins.
func Load(xml string, plugins ...sdk.Plugin) (*load.Set, []config.Finding) {
	return LoadFile([]byte("<definitions>"+xml+"</definitions>"), plugins...)
}

// LoadFile is Load for the bytes of a whole file, named esb.xml.
func LoadFile(data []byte, plugins ...sdk.Plugin) (*load.Set, []config.Finding) {
	var report config.Report
	var roots []*config.Element
	if root := report.Parse("esb.xml", data); root != nil {
		roots = append(roots, root)
	}
	set := load.Build(config.Artifacts(roots), Classes(plugins...), new(pool.Pool).NewHolder())
	set.Names.Check()
	return set, report.Finish()
}

// Start runs artifacts. In them, $BACKEND is the backend's URL, and $DOWN one where nothing listens.
// The backend answers 200 with the text "reply" until told otherwise.
func Start(t testing.TB, xml string, plugins ...sdk.Plugin) *Bus {
	t.Helper()
	b := &Bus{t: t, stored: map[string][]*sdk.Record{}, broken: map[string]error{}}
	b.Reply(http.StatusOK, "text/plain", "reply")
	backend := httptest.NewServer(http.HandlerFunc(b.serveBackend))
	t.Cleanup(backend.Close)
	b.Backend = backend.URL
	set, findings := Load(strings.NewReplacer("$BACKEND", backend.URL, "$DOWN", "http://127.0.0.1:1").Replace(xml), plugins...)
	if slices.ContainsFunc(findings, func(f config.Finding) bool { return f.Severity == config.Error }) {
		t.Fatalf("the configuration has errors: %v", findings)
	}
	transport := endpoint.NewTransport(endpoint.NewDialer(maxConnections), endpoint.Profile{})
	t.Cleanup(func() { _ = transport.Close() })
	b.Env = &flow.Env{
		Artifacts: set.Artifacts, Stores: b, Transport: transport, Memory: budget.NewAccount(1<<30, MaxBody),
		Counters: &flow.Counters{},
		Logger:   slog.New(slog.NewTextHandler(logWriter{b}, nil)),
	}
	t.Cleanup(func() {
		if held := b.Env.Memory.Stats().InUse; held != 0 {
			t.Errorf("%d bytes of memory were never given back", held)
		}
	})
	server := httptest.NewServer(&listener.Handler{
		Services: &set.Services, Env: b.Env, Flows: t.Context(),
	})
	t.Cleanup(server.Close)
	b.URL = server.URL
	return b
}

func (b *Bus) serveBackend(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	b.mu.Lock()
	b.received = append(b.received, Message{Method: r.Method, URI: r.RequestURI, Header: r.Header.Clone(), Body: string(body)})
	answer := b.answer
	b.mu.Unlock()
	answer(w, r)
}

// Handle sets how the backend answers.
func (b *Bus) Handle(answer http.HandlerFunc) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.answer = answer
}

// Reply makes the backend give one answer to all requests.
func (b *Bus) Reply(status int, contentType, body string) {
	b.Handle(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})
}

// Received is what the backend has been sent.
func (b *Bus) Received() []Message {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.received)
}

// Post sends a body to /services/P. Headers come as names and values in turn.
func (b *Bus) Post(contentType, body string, headers ...string) Message {
	b.t.Helper()
	return b.Do(http.MethodPost, "/services/P", body, append([]string{"Content-Type", contentType}, headers...)...)
}

// Do sends a request to the bus.
func (b *Bus) Do(method, uri, body string, headers ...string) Message {
	b.t.Helper()
	r, err := http.NewRequestWithContext(b.t.Context(), method, b.URL+uri, strings.NewReader(body))
	if err != nil {
		b.t.Fatal(err)
	}
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	response, err := b.Env.Transport.RoundTrip(r)
	if err != nil {
		b.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		b.t.Fatal(err)
	}
	return Message{Status: response.StatusCode, Header: response.Header, Body: string(text)}
}

// Inject takes a stored message through a sequence, as the first attempt of a sampling processor does.
func (b *Bus) Inject(sequence string, r *sdk.Record) delivery.Result {
	actions := delivery.FlowActions{Processor: "test", Enter: func() (*flow.Env, func()) { return b.Env, func() {} }}
	return actions.Perform(b.t.Context(), delivery.Attempt{Decision: sdk.Inject(sequence), Record: r, Number: 1})
}

// Store is flow.Stores. Records pass through their stored form.
func (b *Bus) Store(_ context.Context, name string, w flow.Write) (string, error) {
	return "", b.keep(name, w.Record)
}

func (b *Bus) keep(name string, r *sdk.Record) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.broken[name]; err != nil {
		return fmt.Errorf("store %q: %w", name, err)
	}
	data, err := r.MarshalBinary()
	if err != nil {
		return err
	}
	var kept sdk.Record
	b.stored[name] = append(b.stored[name], &kept)
	return kept.UnmarshalBinary(data)
}

// Stored is what a store holds.
func (b *Bus) Stored(name string) []*sdk.Record {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.stored[name])
}

// Break makes a store refuse writes.
func (b *Bus) Break(name string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.broken[name] = err
}

// Log is all that the bus has logged.
func (b *Bus) Log() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.log.String()
}

type logWriter struct{ *Bus }

func (w logWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(p)
}

type classes []sdk.Plugin

// Classes is the store "durable" and the given plugins.
func Classes(plugins ...sdk.Plugin) load.Classes {
	durable := sdk.Description{Name: "durable", Kind: sdk.KindStore, Capabilities: []sdk.Capability{sdk.Durable}}
	return append(classes{{Description: durable}}, plugins...)
}

func (c classes) Find(kind sdk.Kind, name string) (config.Class, bool) {
	for _, p := range c {
		if p.Kind == kind && (p.Name == name || slices.Contains(p.Classes, name)) {
			return config.Class{Plugin: p}, true
		}
	}
	return config.Class{}, false
}

func (c classes) Names(kind sdk.Kind) (names []string) {
	for _, p := range c {
		if p.Kind == kind {
			names = append(names, p.Name)
		}
	}
	return names
}
