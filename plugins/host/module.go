package host

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/esb/esb/internal/units"
	"github.com/esb/esb/internal/userfile"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/wasm"
)

const (
	wasmSuffix    = ".wasm"
	maxModuleSize = 256 << 20
	// cacheFolder holds compiled modules. It is in the plugins directory because it is as trusted as a plugin.
	cacheFolder = ".cache"
)

func isWasm(path string) bool {
	return strings.EqualFold(filepath.Ext(path), wasmSuffix) || userfile.IsWasm(path)
}

// Module is a plugin's Wasm module. It is compiled when the first configuration names it, and freed
// when the last [Plugins] through which one did is closed.
type Module struct {
	path    string
	known   described
	options wasm.Options

	mu sync.Mutex
	// users are the copies of the plugin that have needed the code. It is nil while there are none.
	users map[*Plugin]bool
	code  *wasm.Module
}

// loadModule compiles nothing, and reads nothing if the file is known.
func (s scanner) loadModule(path string) (*Plugin, error) {
	m := &Module{path: path, options: wasm.Options{
		Timeout: s.WasmTimeout, Memory: s.WasmMemory, Account: s.Account,
		Usage: new(wasm.Usage), Logger: cmp.Or(s.Logger, slog.Default()),
	}}
	if s.Dir != "" {
		m.options.CacheDir = filepath.Join(s.Dir, cacheFolder)
	}
	err := m.describe(s.descriptions)
	if err != nil {
		return nil, err
	}
	var d sdk.Description
	err = json.Unmarshal(m.known.Description, &d)
	if err == nil {
		err = validate(d)
	}
	if err != nil {
		return nil, err
	}
	p := newShared(sdk.Plugin{Description: d}, originInstalled, path, nil)
	p.Module = m
	return p.share(), nil
}

// reading bounds the modules that are read and interpreted at once, since each can take over 100 MB.
var reading = make(chan struct{}, min(runtime.GOMAXPROCS(0), 4))

func (m *Module) describe(cache *descriptions) error {
	now, err := versionOf(m.path)
	if err != nil {
		return err
	}
	var found bool
	m.known, found = cache.ofFile(m.path, now)
	if found {
		return nil
	}
	reading <- struct{}{}
	defer func() { <-reading }()
	binary, digest, err := readModule(m.path)
	if err != nil {
		return err
	}
	m.known = described{version: now, SHA256: digest, Description: cache.ofContent(digest)}
	if m.known.Description == nil {
		m.known.Description, err = wasm.Describe(binary, m.options)
	}
	if err != nil {
		return err
	}
	cache.add(m.path, m.known)
	return nil
}

// overwritten reports whether the module's file has other content, though its stamp is the same.
func (m *Module) overwritten() bool {
	if m == nil {
		return false
	}
	now, _ := versionOf(m.path)
	if now == m.known.version {
		return false
	}
	_, digest, _ := readModule(m.path)
	return digest != m.known.SHA256
}

func readModule(path string) (binary []byte, digest string, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, "", userfile.WithoutPath(err)
	}
	if !info.Mode().IsRegular() || info.Size() > maxModuleSize {
		return nil, "", fmt.Errorf("it is no regular file of up to %s", units.Size(maxModuleSize))
	}
	binary, err = os.ReadFile(path)
	if err != nil {
		return nil, "", userfile.WithoutPath(err)
	}
	return binary, fmt.Sprintf("%x", sha256.Sum256(binary)), nil
}

// bind gives one copy of the plugin its functions, each of which makes that copy a user.
func (m *Module) bind(p *Plugin) {
	p.Check = func(params sdk.Params) []sdk.Finding {
		code, err := m.use(p)
		if err != nil {
			return []sdk.Finding{{Code: sdk.Invalid, Message: err.Error()}}
		}
		if code.Check == nil {
			return nil
		}
		return code.Check(params)
	}
	if p.Kind == sdk.KindMediator {
		p.NewMediator = func(params sdk.Params) (sdk.Mediator, error) {
			code, err := m.use(p)
			if err != nil {
				return nil, err
			}
			return code.NewMediator(params)
		}
		return
	}
	p.NewProcessor = func(params sdk.Params) (sdk.Processor, error) {
		code, err := m.use(p)
		if err != nil {
			return nil, err
		}
		return code.NewProcessor(params)
	}
}

// use returns the code, which it compiles if need be. A copy that is closed can still use what a
// later one keeps, as when a processor that outlived a reload is made again.
func (m *Module) use(p *Plugin) (*wasm.Module, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	closed := p.closed.Load()
	if m.code == nil && closed {
		return nil, away(p.Name, errClosed)
	}
	if m.code == nil {
		code, err := m.compile(p.Description)
		if err != nil {
			return nil, fmt.Errorf("%s cannot be loaded: %w", m.path, err)
		}
		m.code = code
		m.users = map[*Plugin]bool{}
	}
	if !closed {
		m.users[p] = true
	}
	return m.code, nil
}

func (m *Module) compile(want sdk.Description) (*wasm.Module, error) {
	binary, digest, err := readModule(m.path)
	if err != nil {
		return nil, err
	}
	if digest != m.known.SHA256 {
		return nil, errors.New("it was replaced while the configuration was loading; try again")
	}
	code, err := wasm.Load(binary, m.options)
	if err != nil {
		return nil, err
	}
	if code.Name != want.Name || code.Kind != want.Kind {
		err = fmt.Errorf("it is the %s %q, which is not what it said before; remove %s", code.Kind, code.Name, descriptionsFile)
		return nil, errors.Join(err, code.Close())
	}
	return code, nil
}

// leave frees the code if p was its last user.
func (m *Module) leave(p *Plugin) error {
	m.mu.Lock()
	delete(m.users, p)
	code := m.code
	unused := code != nil && len(m.users) == 0
	if unused {
		m.code = nil
		m.users = nil
	}
	m.mu.Unlock()
	if !unused {
		return nil
	}
	// The collector unmaps the machine code, and an idle server would not run it for minutes.
	defer debug.FreeOSMemory()
	return code.Close()
}
