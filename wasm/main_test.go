package wasm

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/esb/esb/internal/view"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/test/build"
)

// scratch holds the built guests, and a cache that spares each test their compilation.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "esb-wasm"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

func builder(name string) func() []byte {
	return sync.OnceValue(func() []byte {
		path := filepath.Join(scratch, name+".wasm")
		err := build.Wasm(path, "wasm/testdata/"+name, "-buildvcs=false", "-ldflags=-s -w")
		if err != nil {
			panic(err)
		}
		binary, err := os.ReadFile(path)
		if err != nil {
			panic(err)
		}
		return binary
	})
}

var goGuest = builder("guest")

func load(t testing.TB, binary []byte, options Options) *Module {
	t.Helper()
	if options.CacheDir == "" {
		options.CacheDir = filepath.Join(scratch, "cache")
	}
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	m, err := Load(binary, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { m.Close() })
	return m
}

func configure(t testing.TB, m *Module, params sdk.Params) sdk.Mediator {
	t.Helper()
	mediator, err := m.NewMediator(params)
	if err != nil {
		t.Fatal(err)
	}
	return mediator
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("error is %v, want one with %q", err, want)
	}
}

// message notes the changes that it is asked for.
type message struct {
	sdk.View
	changes []string
	body    []byte
	// changed, if set, is called at each change.
	changed func()
}

func do(what string) *message {
	return &message{View: view.Of(&sdk.Record{Headers: []sdk.Header{{Name: "Do", Value: what}}})}
}

func (m *message) note(words ...string) {
	m.changes = append(m.changes, strings.Join(words, " "))
	if m.changed != nil {
		m.changed()
	}
}

func (m *message) SetBody(body []byte, contentType string) {
	m.body = body
	m.note("body", contentType)
}

func (m *message) SetHeader(name, value string)        { m.note("header", name, value) }
func (m *message) RemoveHeader(name string)            { m.note("no header", name) }
func (m *message) SetProperty(name, value string)      { m.note("property", name, value) }
func (m *message) RemoveProperty(name string)          { m.note("no property", name) }
func (m *message) SetAxis2Property(name, value string) { m.note("axis2", name, value) }
func (m *message) Stop()                               { m.note("stop") }
func (m *message) Respond(status int)                  { m.note("respond", fmt.Sprint(status)) }
