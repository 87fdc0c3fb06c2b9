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
	"github.com/esb/esb/plugins"
	"github.com/esb/esb/processors/forwarding"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/badger"
	"github.com/esb/esb/stores/memory"
)

// patience is only ever used up by a failure.
const patience = time.Minute

var bundled = []sdk.Plugin{badger.Plugin(), latePlugin(), memory.Plugin(), forwarding.Plugin()}

func TestMain(m *testing.M) {
	// A host starts the test binary again to run a bundled plugin.
	plugins.ServeBundled(bundled...)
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
	host     *plugins.Host
	settings core.Settings
	server   *core.Server
	// address is the HTTP listener's, from the log.
	address atomic.Value
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{t: t, dir: t.TempDir()}
	logger := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == "http" {
				r.address.Store(a.Value.String())
			}
			return a
		},
	}))
	options := plugins.Options{Dir: filepath.Join(r.dir, "plugins"), Logger: slog.New(slog.DiscardHandler)}
	for _, p := range bundled {
		options.Bundled = append(options.Bundled, p.Description)
	}
	r.host = plugins.NewHost(options)
	r.settings = core.Settings{Data: filepath.Join(r.dir, "data"), HTTP: "127.0.0.1:0", MaxBody: 1 << 20, Logger: logger}
	t.Cleanup(func() {
		r.stop()
		check(t, r.host.Close())
	})
	return r
}

// load puts each artifact on a line of its own, from line 2.
func (r *rig) load(artifacts ...string) (*core.Config, []core.Finding) {
	r.t.Helper()
	path := filepath.Join(r.dir, "esb.xml")
	xml := "<definitions>\n" + strings.Join(artifacts, "\n") + "\n</definitions>"
	check(r.t, os.WriteFile(path, []byte(xml), 0o600))
	return core.LoadDeployed([]string{path}, r.settings.Data, r.host)
}

func (r *rig) config(artifacts ...string) *core.Config {
	r.t.Helper()
	config, findings := r.load(artifacts...)
	if config == nil {
		r.t.Fatal(findings)
	}
	return config
}

func (r *rig) start(artifacts ...string) {
	r.t.Helper()
	server, err := core.Start(r.t.Context(), r.config(artifacts...), r.settings)
	check(r.t, err)
	r.server = server
}

func (r *rig) reload(artifacts ...string) (retired <-chan struct{}, err error) {
	r.t.Helper()
	return r.server.Reload(r.t.Context(), r.config(artifacts...))
}

func (r *rig) stop() {
	r.t.Helper()
	if r.server == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	server := r.server
	r.server = nil
	check(r.t, server.Stop(ctx))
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
