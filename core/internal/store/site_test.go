package store_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/badger"
	"github.com/esb/esb/stores/memory"
)

// site is a data directory that is started and reloaded with different stores. Beside "badger" and
// "memory", it has the class "broker", whose messages outlast a start and are not in the directory.
type site struct {
	*store.Set
	t       *testing.T
	path    string
	dir     *datadir.Dir
	classes map[string]config.Class

	mu     sync.Mutex
	logged bytes.Buffer
}

func newSite(t *testing.T) *site {
	broker := memory.Plugin()
	broker.Name = "broker"
	broker.Capabilities = []sdk.Capability{sdk.Durable, sdk.CanCount, sdk.CanBrowse, sdk.AcksAnyOrder}
	broker.Params = []sdk.Param{{Name: "url"}, {Name: "pin", Secret: true}, {Name: "api.token"}, {Name: "jndi", Type: sdk.Path}}
	open := broker.OpenStore
	broker.OpenStore = func(ctx context.Context, c sdk.StoreConfig) (sdk.Store, error) {
		entries, _ := os.ReadFile(c.Params["jndi"])
		c.Dir = c.Params["url"] + string(entries)
		return open(ctx, c)
	}
	s := &site{t: t, path: t.TempDir(), classes: map[string]config.Class{}}
	for i, p := range []sdk.Plugin{badger.Plugin(), memory.Plugin(), broker} {
		s.classes[p.Name] = config.Class{Plugin: p, Revision: uint64(i + 1)}
	}
	t.Cleanup(s.stop)
	return s
}

// config takes each store as "NAME CLASS PARAMETER=VALUE…".
func (s *site) config(stores ...string) store.Config {
	c := store.Config{Made: map[string]string{}}
	installed := maps.Clone(s.classes)
	c.Find = func(name string) (config.Class, bool) {
		plugin, found := installed[name]
		return plugin, found
	}
	for _, text := range stores {
		words := strings.Fields(text)
		d := store.Definition{Name: words[0], Plugin: s.classes[words[1]], Params: sdk.Params{}}
		for _, param := range words[2:] {
			name, value, _ := strings.Cut(param, "=")
			d.Params[name] = value
		}
		d.Files = store.DigestFiles(d.Plugin.Description, d.Params)
		c.Stores = append(c.Stores, d)
		c.Made[d.Name+store.FailedSuffix] = d.Name
	}
	return c
}

func (s *site) try(stores ...string) (err error) {
	s.stop()
	s.dir, err = datadir.Open(s.path)
	check(s.t, err)
	s.Set, err = openSet(s.t, s.dir, s.config(stores...), nil, s.logger())
	return err
}

func (s *site) start(stores ...string) {
	s.t.Helper()
	check(s.t, s.try(stores...))
}

func (s *site) reload(stores ...string) {
	s.t.Helper()
	c := s.config(stores...)
	check(s.t, s.Refuses(s.t.Context(), c))
	check(s.t, s.Change(s.t.Context(), c, func() {}))
	s.Prune(s.t.Context())
}

func (s *site) stop() {
	if s.Set != nil {
		check(s.t, s.Close())
		s.Set = nil
	}
	if s.dir != nil {
		check(s.t, s.dir.Close())
		s.dir = nil
	}
}

func (s *site) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.logged.Write(line)
}

func (s *site) logger() *slog.Logger { return slog.New(slog.NewTextHandler(s, nil)) }

func (s *site) log() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.logged.String()
}

func (s *site) file(name string) string { return filepath.Join(s.path, name) }

func (s *site) read(name string) string {
	s.t.Helper()
	data, err := os.ReadFile(s.file(name))
	check(s.t, err)
	return string(data)
}

func (s *site) write(name, content string) {
	s.t.Helper()
	check(s.t, os.WriteFile(s.file(name), []byte(content), 0o600))
}

func (s *site) fill(name string, n int) {
	s.t.Helper()
	for i := range n {
		check(s.t, s.Move(s.t.Context(), name, &sdk.Record{ID: fmt.Sprint(name, i)}))
	}
}

func (s *site) park(beside string) {
	s.t.Helper()
	check(s.t, s.Park(s.t.Context(), beside+store.FailedSuffix, beside, &sdk.Record{ID: "parked"}))
}

func (s *site) drain(from sdk.Store) {
	s.t.Helper()
	consumer, err := from.Consume(s.t.Context(), sdk.ConsumerConfig{Name: "test"})
	check(s.t, err)
	leases, err := consumer.Receive(s.t.Context(), 1000)
	check(s.t, err)
	for _, lease := range leases {
		check(s.t, consumer.Ack(s.t.Context(), []sdk.Receipt{lease.Receipt}))
	}
	check(s.t, consumer.Close())
}

// lists fails unless the stores are these, as NAME=DEPTH. The unconfigured ones come last, in brackets.
func (s *site) lists(want string) {
	s.t.Helper()
	depth := func(of sdk.Store) string {
		if of == nil {
			return "?"
		}
		d, err := of.(sdk.Counter).Count(s.t.Context())
		check(s.t, err)
		return fmt.Sprint(d.Messages)
	}
	var got []string
	for _, o := range s.List() {
		got = append(got, o.Name+"="+depth(o.Store))
	}
	for _, u := range s.Unconfigured() {
		got = append(got, "["+u.ShownName+"="+depth(u.Store)+"]")
	}
	if strings.Join(got, " ") != want {
		s.t.Fatalf("the stores are %q, want %q\n%s", got, want, s.log())
	}
}

// snapshot gives the name and digest of all that the directory holds.
func (s *site) snapshot() string {
	var all strings.Builder
	check(s.t, fs.WalkDir(os.DirFS(s.path), ".", func(path string, entry fs.DirEntry, err error) error {
		fmt.Fprintln(&all, path)
		if err == nil && !entry.IsDir() {
			fmt.Fprintf(&all, "%x\n", sha256.Sum256([]byte(s.read(path))))
		}
		return err
	}))
	return all.String()
}

func failToOpen(context.Context, sdk.StoreConfig) (sdk.Store, error) {
	return nil, errors.New("broken")
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}
