// Package wasm runs mediators and processors that are WebAssembly modules, through the ABI of
// docs/wasm-abi.md.
//
// A guest has a clock and randomness, and no files, network or environment. One that loops, traps,
// exits, runs out of memory or hands over a bad pointer fails that one call, and its instance is
// discarded. Everything here is safe for concurrent use.
package wasm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/esb/esb/sdk"
)

// Options are a module's limits and surroundings.
type Options struct {
	// CacheDir keeps compiled code between runs. If it is empty or cannot be written, there is no cache.
	CacheDir string
	// Timeout bounds a call; 0 means 5 s.
	Timeout time.Duration
	// Memory bounds an instance, in bytes; 0 means 256 MiB.
	Memory int64
	// Logger receives what the guest logs and prints; nil means the default logger.
	Logger *slog.Logger
}

// Module is a loaded plugin, whose functions call into a pool of instances.
type Module struct {
	sdk.Plugin

	options  Options
	cache    wazero.CompilationCache // nil without one
	runtime  wazero.Runtime
	compiled wazero.CompiledModule

	slots chan struct{} // a token for each instance in use
	calls sync.WaitGroup

	served, busy atomic.Int64

	mu     sync.Mutex
	idle   []*instance
	closed bool

	release sync.Once
}

// Load compiles a module and asks it what it is. An error says why the module is refused.
func Load(binary []byte, options Options) (*Module, error) {
	if options.Timeout < 0 || options.Memory < 0 {
		return nil, errors.New("--wasm-timeout and --wasm-memory cannot be negative")
	}
	binary, err := confine(binary)
	if err != nil {
		return nil, err
	}
	options.Timeout = cmp.Or(options.Timeout, 5*time.Second)
	options.Memory = min(cmp.Or(options.Memory, 256<<20), 4<<30)
	options.Logger = cmp.Or(options.Logger, slog.Default())
	m := &Module{options: options, slots: make(chan struct{}, max(4, 2*runtime.GOMAXPROCS(0)))}
	if err := m.load(binary); err != nil {
		_ = m.Close()
		return nil, err
	}
	return m, nil
}

func (m *Module) load(binary []byte) error {
	entry := cacheEntry(m.options.CacheDir, binary)
	err := m.compile(binary, entry)
	if err != nil && entry != "" {
		// The entry may be damaged or the disk full, and neither is the module's fault.
		_ = m.closeRuntime()
		dropCacheEntry(entry)
		err = m.compile(binary, "")
	}
	if err != nil {
		return fmt.Errorf("it is not a valid Wasm module: %w", err)
	}
	if _, err := wasi_snapshot_preview1.Instantiate(context.Background(), m.runtime); err != nil {
		return err
	}
	if err := instantiateImports(m.runtime); err != nil {
		return err
	}
	if err := m.checkInterface(); err != nil {
		return err
	}
	return m.describe()
}

func (m *Module) compile(binary []byte, cacheEntry string) (err error) {
	ctx := experimental.WithCompilationWorkers(context.Background(), runtime.GOMAXPROCS(0))
	// Without WithCloseOnContextDone, a guest that loops would hang even the garbage collector.
	config := wazero.NewRuntimeConfigCompiler().WithCloseOnContextDone(true).WithDebugInfoEnabled(false)
	if cacheEntry != "" {
		if m.cache, err = wazero.NewCompilationCacheWithDir(cacheEntry); err != nil {
			return err
		}
		config = config.WithCompilationCache(m.cache)
	}
	m.runtime = wazero.NewRuntimeWithConfig(ctx, config)
	m.compiled, err = m.runtime.CompileModule(ctx, binary)
	return err
}

func (m *Module) describe() error {
	reply, err := m.call(context.Background(), request{export: exportDescribe})
	if err != nil {
		return fmt.Errorf("it did not describe itself: %w", err)
	}
	if err := json.Unmarshal(reply, &m.Description); err != nil {
		return fmt.Errorf("its description is not valid: %w", err)
	}
	m.options.Logger = m.options.Logger.With("plugin", m.Name)
	if m.has(exportCheck) {
		m.Check = m.check
	}
	switch m.Kind {
	case sdk.KindMediator:
		m.NewMediator = m.newMediator
		return m.require(exportMediate)
	case sdk.KindProcessor:
		m.NewProcessor = m.newProcessor
		return m.require(exportDecide)
	case sdk.KindStore:
		return errors.New("it is a store, which needs files or a network; build it as a program, not as Wasm")
	}
	return fmt.Errorf("its kind is %q, not %q or %q", m.Kind, sdk.KindMediator, sdk.KindProcessor)
}

// Close waits for the calls in progress, and then frees the instances and the compiled code.
// Later calls fail.
func (m *Module) Close() (err error) {
	m.release.Do(func() {
		m.mu.Lock()
		m.closed = true
		m.mu.Unlock()
		m.calls.Wait()
		for _, in := range m.idle {
			in.close()
		}
		m.idle = nil
		err = m.closeRuntime()
	})
	return err
}

// closeRuntime also lets go of the compiled code, which the collector unmaps even if m is kept.
func (m *Module) closeRuntime() (err error) {
	if m.runtime != nil {
		err = m.runtime.Close(context.Background())
	}
	if m.cache != nil {
		err = errors.Join(err, m.cache.Close(context.Background()))
	}
	m.runtime, m.cache, m.compiled = nil, nil, nil
	return err
}
