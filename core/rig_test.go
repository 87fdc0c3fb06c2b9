package core_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/esb/esb/core"
	"github.com/esb/esb/plugins/host"
	"github.com/esb/esb/processors/forwarding"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/badger"
	"github.com/esb/esb/stores/memory"
)

// patience is only ever used up by a failure.
const patience = time.Minute

var bundled = []sdk.Plugin{badger.Plugin(), latePlugin(), memory.Plugin(), slowPlugin(), forwarding.Plugin(), customPlugin(), stuckPlugin(), brokerPlugin()}

func TestMain(m *testing.M) {
	// A host starts the test binary again to run a bundled plugin.
	host.ServeBundled(bundled...)
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func receive[T any](t *testing.T, what string, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		t.Fatalf("gave up waiting for %s", what)
		panic("unreachable")
	}
}

// rig runs a server in this process, with its plugins in processes of their own.
type rig struct {
	t        *testing.T
	dir      string
	settings core.Settings
	runner   *core.Runner
	// address, https and admin are the listeners', from the log.
	address, https, admin atomic.Value
	// expiry is the subject of the latest certificate that was warned of.
	expiry atomic.Value
	// loads counts the times that the files were loaded.
	loads atomic.Int64
}

const token = "test-token"

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{t: t, dir: t.TempDir()}
	logger := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			switch a.Key {
			case "http":
				r.address.Store(a.Value.String())
			case "https":
				r.https.Store(a.Value.String())
			case "subject":
				r.expiry.Store(a.Value.String())
			case "admin":
				r.admin.Store(a.Value.String())
			}
			return a
		},
	}))
	r.settings = core.Settings{
		Config: []string{filepath.Join(r.dir, "esb.xml")}, Data: filepath.Join(r.dir, "data"),
		Plugins: host.Options{Dir: filepath.Join(r.dir, "plugins"), Logger: slog.New(slog.DiscardHandler)},
		HTTP:    "127.0.0.1:0", Admin: "127.0.0.1:0", AdminToken: token, MaxBody: 1 << 20, Logger: logger,
		Report: func([]core.Finding) { r.loads.Add(1) },
	}
	for _, p := range bundled {
		r.settings.Plugins.Bundled = append(r.settings.Plugins.Bundled, p.Description)
	}
	t.Cleanup(r.stop)
	return r
}

// write puts each artifact on a line of its own, from line 2.
func (r *rig) write(artifacts ...string) {
	r.t.Helper()
	r.writeFile("esb.xml", "<definitions>\n"+strings.Join(artifacts, "\n")+"\n</definitions>")
}

func (r *rig) writeFile(name, content string) string {
	r.t.Helper()
	path := filepath.Join(r.dir, name)
	check(r.t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(r.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (r *rig) start(artifacts ...string) {
	r.t.Helper()
	r.write(artifacts...)
	runner, err := core.Start(r.t.Context(), r.settings)
	check(r.t, err)
	r.runner = runner
}

func (r *rig) reload(artifacts ...string) error {
	r.t.Helper()
	r.write(artifacts...)
	findings, err := r.runner.Reload()
	if err != nil {
		return fmt.Errorf("%w %v", err, findings)
	}
	return nil
}

func (r *rig) stop() {
	r.t.Helper()
	if r.runner == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	runner := r.runner
	r.runner = nil
	check(r.t, runner.Stop(ctx))
}

// ask makes a request such as "GET /readyz" of the admin listener, and returns the status and the body.
func (r *rig) ask(request, body string) string {
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequest(method, fmt.Sprintf("http://%s%s", r.admin.Load(), path), strings.NewReader(body))
	if err != nil {
		return err.Error()
	}
	req.Header.Set("Authorization", "Bearer "+token)
	answer, err := client.Do(req)
	if err != nil {
		return err.Error()
	}
	defer answer.Body.Close()
	text, _ := io.ReadAll(answer.Body)
	return fmt.Sprintf("%d %s", answer.StatusCode, text)
}

// await waits until the answer to a request of the admin listener has a text in it.
func (r *rig) await(request, want string) {
	r.t.Helper()
	eventually(r.t, request+" to give "+want, func() bool { return strings.Contains(r.ask(request, ""), want) })
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error with %q", err, text)
	}
}

var client = &http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}

// post returns the status and the header X-Version, as in "200 old", or else the error.
func (r *rig) post(proxy, body string) string {
	answer, err := client.Post(fmt.Sprintf("http://%s/services/%s", r.address.Load(), proxy), "text/plain", strings.NewReader(body))
	if err != nil {
		return err.Error()
	}
	defer answer.Body.Close()
	return strings.TrimSpace(fmt.Sprint(answer.StatusCode, " ", answer.Header.Get("X-Version")))
}

func (r *rig) wantAnswer(proxy, body, want string) {
	r.t.Helper()
	got := r.post(proxy, body)
	if got != want {
		r.t.Fatalf("%s answered %q with %q, want %q", proxy, body, got, want)
	}
}

// backend reports each body on arrived, and answers once release is called.
type backend struct {
	url     string
	arrived chan string
	release func()
}

func heldBackend(t *testing.T) *backend {
	released := make(chan struct{})
	b := &backend{arrived: make(chan string, 100), release: sync.OnceFunc(func() { close(released) })}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		b.arrived <- string(body)
		<-released
	}))
	t.Cleanup(server.Close)
	t.Cleanup(b.release)
	b.url = server.URL
	return b
}

func openBackend(t *testing.T) *backend {
	b := heldBackend(t)
	b.release()
	return b
}

// gets fails unless these are the next bodies to arrive.
func (b *backend) gets(t *testing.T, bodies ...string) {
	t.Helper()
	for _, want := range bodies {
		got := receive(t, "a delivery of "+want, b.arrived)
		if got != want {
			t.Fatalf("the backend got %q, want %q", got, want)
		}
	}
}

// customPlugin forwards, and parks a message that fails in the store "quarantine".
func customPlugin() sdk.Plugin {
	p := forwarding.Plugin()
	p.Name = "custom"
	p.Classes = nil
	p.Params = append(p.Params, sdk.Param{Name: "rules", Type: sdk.Path}, sdk.Param{Name: "rejected", Type: sdk.StoreName})
	newProcessor := p.NewProcessor
	p.NewProcessor = func(params sdk.Params) (sdk.Processor, error) {
		processor, err := newProcessor(params)
		return quarantining{processor}, err
	}
	return p
}

type quarantining struct{ sdk.Processor }

func (q quarantining) Decide(ctx context.Context, d sdk.Delivery) (sdk.Decision, error) {
	if d.Failures > 0 {
		return sdk.MoveTo("quarantine"), nil
	}
	return q.Processor.Decide(ctx, d)
}
