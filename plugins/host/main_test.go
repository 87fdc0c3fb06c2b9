package host

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/esb/esb/plugins/host/testdata/echo"
	"github.com/esb/esb/sdk"
)

func TestMain(m *testing.M) {
	// A script made by binary() runs this program as a plugin with any description.
	if description := os.Getenv("ESB_PLUGIN_TEST"); description != "" {
		p := sdk.Plugin{OpenStore: openShelf, NewProcessor: policyPlugin.NewProcessor}
		if err := json.Unmarshal([]byte(description), &p.Description); err != nil {
			panic(err)
		}
		fmt.Print("a greeting before the handshake\n")
		sdk.Serve(p)
	}
	ServeBundled(shelfPlugin, policyPlugin, vaultPlugin, deferringPlugin, echo.Plugin)
	if os.Getenv("TEST_AS_HOST") != "" {
		hostUntilKilled()
	}
	// The race detector otherwise sleeps for a second as each plugin exits.
	os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1")
	os.Exit(m.Run())
}

// hostUntilKilled prints the plugins that it finds, and opens a store.
func hostUntilKilled() {
	h := Scan(Options{Dir: os.Getenv("TEST_DIR"), Bundled: bundled, Logger: slog.New(slog.NewTextHandler(os.Stdout, nil))})
	for _, p := range h.List() {
		fmt.Printf("found %s: %s, shadowed=%v\n", p.Name, p.Origin, p.Shadowed)
	}
	p, _ := h.Find(sdk.KindStore, "shelf")
	if _, err := p.OpenStore(context.Background(), sdk.StoreConfig{}); err != nil {
		panic(err)
	}
	fmt.Println("ready with problems:", h.Problems())
	time.Sleep(time.Minute)
	os.Exit(1)
}

var bundled = []sdk.Description{shelfPlugin.Description, policyPlugin.Description}

// transcript collects a log.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *transcript) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *transcript) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *transcript) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *transcript) await(t testing.TB, text string) {
	t.Helper()
	eventually(t, "the log has "+text, func() bool { return strings.Contains(l.String(), text) })
}

var started = regexp.MustCompile(`level=INFO msg="plugin started" plugin=\S+ pid=(\d+)`)

func (l *transcript) pids() (pids []int) {
	for _, match := range started.FindAllStringSubmatch(l.String(), -1) {
		pid, _ := strconv.Atoi(match[1])
		pids = append(pids, pid)
	}
	return pids
}

// signal signals the plugin that was started last, and returns its process ID.
func (l *transcript) signal(t testing.TB, sig syscall.Signal) int {
	t.Helper()
	pids := l.pids()
	pid := pids[len(pids)-1]
	must(t, syscall.Kill(pid, sig))
	if sig == syscall.SIGSTOP {
		eventually(t, "the plugin is frozen", func() bool { return processState(t, pid) == "T" })
	}
	return pid
}

func newTranscript(t testing.TB) *transcript {
	log := &transcript{}
	t.Cleanup(func() {
		if t.Failed() || strings.Contains(log.String(), "DATA RACE") {
			t.Error("log:\n" + log.String())
		}
	})
	return log
}

func bundledPlugin(t testing.TB, d sdk.Description) (*Plugin, *transcript) {
	log := newTranscript(t)
	h := Scan(Options{Bundled: []sdk.Description{d}, Logger: log.logger()})
	t.Cleanup(func() { _ = h.Close() })
	p, _ := h.Find(d.Kind, d.Name)
	return p, log
}

func open(t testing.TB, p *Plugin, config sdk.StoreConfig) store {
	t.Helper()
	s, err := p.OpenStore(t.Context(), config)
	must(t, err)
	return s.(store)
}

func openShelfStore(t testing.TB, params sdk.Params) (store, *transcript) {
	t.Helper()
	p, log := bundledPlugin(t, shelfPlugin.Description)
	return open(t, p, sdk.StoreConfig{Name: "orders", Params: params}), log
}

func consume(t testing.TB, s sdk.Store, name string) sdk.Consumer {
	t.Helper()
	c, err := s.Consume(t.Context(), sdk.ConsumerConfig{Name: name})
	must(t, err)
	return c
}

func put(ctx context.Context, s sdk.Store, ids ...string) error {
	var records []*sdk.Record
	for _, id := range ids {
		records = append(records, typical(id))
	}
	return errors.Join(s.Append(ctx, records)...)
}

// take receives once, and checks the IDs.
func take(t testing.TB, c sdk.Consumer, want ...string) (receipts []sdk.Receipt) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), longWait)
	defer cancel()
	leases, err := c.Receive(ctx, len(want))
	must(t, err)
	var got []string
	for _, lease := range leases {
		got, receipts = append(got, lease.Record.ID), append(receipts, lease.Receipt)
	}
	if strings.Join(got, " ") != strings.Join(want, " ") {
		t.Fatalf("received %v, want %v", got, want)
	}
	return receipts
}

func find(t testing.TB, s store, id string) string {
	t.Helper()
	r, err := s.Find(t.Context(), id)
	must(t, err)
	return string(r.Body)
}

// binary writes a program that is a plugin with a description.
func binary(t testing.TB, path string, d sdk.Description) string {
	t.Helper()
	description, err := json.Marshal(d)
	must(t, err)
	return script(t, path, fmt.Sprintf("export ESB_PLUGIN_TEST='%s'\nexec '%s' \"$@\"", description, self(t)))
}

func script(t testing.TB, path, text string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path+".new", []byte("#!/bin/sh\n"+text+"\n"), 0o755))
	must(t, os.Rename(path+".new", path))
	return path
}

func self(t testing.TB) string {
	path, err := os.Executable()
	must(t, err)
	return path
}

// processState is a letter as ps shows it, or "" for a process that has ended.
func processState(t testing.TB, pid int) string {
	var state string
	if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err == nil {
		_, state, _ = strings.Cut(string(stat), ") ")
	} else if syscall.Kill(pid, 0) == nil {
		out, _ := exec.CommandContext(t.Context(), "ps", "-o", "state=", "-p", strconv.Itoa(pid)).Output()
		state = strings.TrimSpace(string(out))
	}
	return strings.TrimPrefix(state[:min(1, len(state))], "Z")
}

// longWait only turns a hang into a failure.
const longWait = 25 * time.Second

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(longWait); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out until %s", what)
		}
	}
}

// inBackground starts a call, and returns a function that waits for it.
func inBackground(t testing.TB, call func() error) func() error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return func() error {
		t.Helper()
		select {
		case err := <-result:
			return err
		case <-time.After(longWait):
			t.Fatal("a call hangs")
			return nil
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantIs(t testing.TB, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Errorf("got error %v, want %v", err, target)
	}
}

func wantText(t testing.TB, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("got %q, want it to contain %q", fmt.Sprint(got), part)
		}
	}
}
