package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/internal/harness"
)

// bus is one installation of esb. Its methods fail the test on an error.
type bus struct {
	harness.Install
	// ESB is the latest run.
	*harness.ESB
	t      *testing.T
	client *http.Client
}

// newBus prepares a folder, with the artifacts in esb.xml, and starts nothing.
func newBus(t *testing.T, artifacts ...string) *bus {
	t.Helper()
	program, err := buildESB()
	check(t, err)
	b := &bus{t: t, Install: harness.Install{Program: program, Dir: t.TempDir()}}
	b.client = &http.Client{Timeout: harness.Patience, Transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 16}}
	t.Cleanup(b.client.CloseIdleConnections)
	b.configure(artifacts...)
	return b
}

func startBus(t *testing.T, artifacts ...string) *bus {
	t.Helper()
	b := newBus(t, artifacts...)
	b.start()
	return b
}

func (b *bus) configure(artifacts ...string) {
	b.t.Helper()
	b.write("esb.xml", "<definitions>\n"+strings.Join(artifacts, "\n")+"\n</definitions>\n", 0o600)
}

func (b *bus) write(name, content string, mode os.FileMode) {
	b.t.Helper()
	path := filepath.Join(b.Dir, name)
	check(b.t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(b.t, os.WriteFile(path, []byte(content), mode))
}

// start runs esb. When the test ends it must stop cleanly, unless the test has ended it.
func (b *bus) start(args ...string) {
	t := b.t
	t.Helper()
	e, err := b.Start(args...)
	check(t, err)
	b.ESB = e
	t.Cleanup(func() {
		if !e.Exited() {
			b.client.CloseIdleConnections()
			if err := endWithPlugins(e, e.Stop); err != nil {
				t.Error(err)
			}
		}
		log := e.Log()
		if i := strings.Index(log, "DATA RACE"); i >= 0 {
			t.Errorf("esb reported a race:\n%.8000s", log[i:])
		} else if t.Failed() {
			t.Logf("the end of esb's log:\n%s", log[max(0, len(log)-6000):])
		}
	})
}

// endWithPlugins ends a host, and fails if one of its processes outlives it.
func endWithPlugins(e *harness.ESB, end func() error) error {
	if runtime.GOOS != "linux" {
		return end()
	}
	pids, err := e.Descendants()
	if err != nil {
		return err
	}
	if err := end(); err != nil {
		return err
	}
	if !harness.Until(func() bool { return !slices.ContainsFunc(pids, harness.Alive) }) {
		return fmt.Errorf("one of the processes %v outlived its host", pids)
	}
	return nil
}

func (b *bus) stop() {
	b.t.Helper()
	check(b.t, endWithPlugins(b.ESB, b.Stop))
}

func (b *bus) kill() {
	b.t.Helper()
	check(b.t, endWithPlugins(b.ESB, func() error { b.Kill(); return nil }))
}

// run runs a command, which must exit with the given code.
func (b *bus) run(exit int, args ...string) harness.Result {
	b.t.Helper()
	r, err := b.Run(args...)
	check(b.t, err)
	if r.Exit != exit || strings.Contains(r.Stderr, "DATA RACE") {
		b.t.Fatalf("esb %s: want exit %d, got %v", strings.Join(args, " "), exit, r)
	}
	return r
}

// ask runs a command against the running server and returns what it prints.
func (b *bus) ask(args ...string) string {
	b.t.Helper()
	return b.run(0, append(args, "--admin", b.Admin)...).Stdout
}

type reply struct {
	status int
	header http.Header
	body   string
}

// try sends a request, with headers as names and values in turn.
func (b *bus) try(method, url, body string, headers ...string) (reply, error) {
	req, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	req.Header.Set("Content-Type", "text/plain")
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp, err := b.client.Do(req)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, resp.Header, string(text)}, err
}

// request sends to the HTTP listener, which must answer with the given status.
func (b *bus) request(status int, method, path, body string, headers ...string) reply {
	b.t.Helper()
	r, err := b.try(method, "http://"+b.HTTP+path, body, headers...)
	check(b.t, err)
	if r.status != status {
		b.t.Fatalf("%s %s: got %d %q, want %d", method, path, r.status, r.body, status)
	}
	return r
}

// post has "Orders" accept each body in turn.
func (b *bus) post(bodies ...string) {
	b.t.Helper()
	for _, body := range bodies {
		b.request(http.StatusAccepted, http.MethodPost, ordersPath, body)
	}
}

// offer posts a body to "Orders" and reports whether it was accepted. The only other answer allowed
// is 503 with Retry-After.
func (b *bus) offer(body string) bool {
	b.t.Helper()
	r, err := b.try(http.MethodPost, "http://"+b.HTTP+ordersPath, body)
	check(b.t, err)
	check(b.t, r.acceptsOrDefers())
	return r.status == http.StatusAccepted
}

func (r reply) acceptsOrDefers() error {
	if r.status == http.StatusAccepted || r.status == http.StatusServiceUnavailable && r.header.Get("Retry-After") != "" {
		return nil
	}
	return fmt.Errorf("got %d %q with Retry-After %q; want 202, or 503 with Retry-After", r.status, r.body, r.header.Get("Retry-After"))
}

func (b *bus) control(processor, verb string) {
	b.t.Helper()
	check(b.t, b.Control(processor, verb))
}

func (b *bus) awaitDepth(store string, want int) {
	b.t.Helper()
	var depth int
	var err error
	if !harness.Until(func() bool { depth, err = b.Depth(store); return err == nil && depth == want }) {
		b.t.Fatalf("store %s holds %d messages, want %d (error: %v)", store, depth, want, err)
	}
}

func (b *bus) awaitState(processor, want string) harness.Processor {
	b.t.Helper()
	var p harness.Processor
	var err error
	if !harness.Until(func() bool { p, err = b.Processor(processor); return err == nil && p.State == want }) {
		b.t.Fatalf("processor %s is %+v, want %s (error: %v)", processor, p, want, err)
	}
	return p
}

// awaitStored waits until a store holds just these bodies, and returns its messages.
func (b *bus) awaitStored(store string, want ...string) []harness.Stored {
	b.t.Helper()
	b.awaitDepth(store, len(want))
	messages, err := b.Messages(store)
	check(b.t, err)
	var bodies []string
	for _, m := range messages {
		bodies = append(bodies, m.Body)
	}
	same(b.t, "store "+store, bodies, want)
	return messages
}

func (b *bus) awaitLog(text string) {
	b.t.Helper()
	await(b.t, fmt.Sprintf("%q in the log", text), func() bool { return strings.Contains(b.Log(), text) })
}

var storePlugins sync.Map

// installStore installs a broker's store, which is built once for all tests, and returns the diagnostics.
func (b *bus) installStore(name string, flags ...string) string {
	b.t.Helper()
	once, _ := storePlugins.LoadOrStore(name, sync.OnceValues(func() (string, error) {
		return build.Program(filepath.Join(binDir, name), "cmd/esb-store-"+name)
	}))
	program, err := once.(func() (string, error))()
	check(b.t, err)
	return b.run(0, append([]string{"plugin", "install", program}, flags...)...).Stderr
}

// startWith starts a bus that has a broker's store.
func startWith(t *testing.T, plugin string, artifacts ...string) *bus {
	t.Helper()
	b := newBus(t, artifacts...)
	b.installStore(plugin)
	b.start()
	return b
}
