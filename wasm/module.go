// Package wasm runs mediators and processors that are WebAssembly modules, through the ABI of
// docs/wasm-abi.md.
//
// A guest has a clock and randomness, and no files, network or environment. One that loops, traps,
// exits, runs out of memory or hands over a bad pointer fails that one call, and its instance is
// discarded. Everything here is safe for concurrent use.
//
// Start at [Load]. pool.go says which instance takes a call, and when instances are retired.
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

	"github.com/esb/esb/internal/budget"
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
	// Account is charged with the memory and the stacks of instances; nil counts nothing.
	Account *budget.Account
	// Usage, if set, counts the calls about messages.
	Usage *Usage
	// Logger receives what the guest logs and prints; nil means the default logger.
	Logger *slog.Logger
}

// Usage counts calls. It is apart from a [Module], which may be loaded and closed many times.
type Usage struct{ calls, errors, broken, busy atomic.Int64 }

// Counts is a [Usage] at one time.
type Counts struct {
	// Errors counts the calls that failed, and Broken those of them whose instance had to be discarded.
	Calls, Errors, Broken int64
	Busy                  time.Duration
}

// Read returns the counts so far.
func (u *Usage) Read() Counts {
	return Counts{Calls: u.calls.Load(), Errors: u.errors.Load(), Broken: u.broken.Load(), Busy: time.Duration(u.busy.Load())}
}

// count blames the module neither for a call that its caller gave up, nor for esb's lack of memory.
func (u *Usage) count(ctx context.Context, took time.Duration, err error, broken bool) {
	u.calls.Add(1)
	u.busy.Add(int64(took))
	if err == nil || errors.Is(ctx.Err(), context.Canceled) || errors.Is(err, budget.ErrBusy) {
		return
	}
	u.errors.Add(1)
	if broken {
		u.broken.Add(1)
	}
}

// Module is a loaded plugin, whose functions call into a pool of instances.
type Module struct {
	sdk.Plugin

	options  Options
	cache    wazero.CompilationCache // nil without one
	runtime  wazero.Runtime
	compiled wazero.CompiledModule
	// described is the description as the guest wrote it.
	described []byte

	calls sync.WaitGroup
	// asking is held during a call about a configuration.
	asking sync.Mutex
	// stopFreeing takes back the offer of idle instances to the account.
	stopFreeing func()

	mu sync.Mutex
	// idle has the instances that wait for messages, and forLoads the one for configurations.
	idle, forLoads []*instance
	// sweeper is set while there is an instance to retire.
	sweeper *time.Timer
	// leftGarbage has the next sweep run the collector, which a quiet server would not do for minutes.
	// Compiling leaves much on the Go heap, and so do the messages that make an instance large.
	leftGarbage bool
	closed      bool

	release sync.Once
}

// Describe checks a module and returns its description, the JSON of an [sdk.Description]. It
// interprets the module, and makes no machine code. An error says why the module is refused.
func Describe(binary []byte, options Options) ([]byte, error) {
	m, binary, err := prepare(binary, options)
	if err != nil {
		return nil, err
	}
	defer m.Close()
	m.options.Timeout = max(m.options.Timeout, interpreterSlowness*m.options.Timeout)
	m.runtime = wazero.NewRuntimeWithConfig(context.Background(), confined(wazero.NewRuntimeConfigInterpreter()))
	m.compiled, err = m.runtime.CompileModule(context.Background(), binary)
	if err != nil {
		return nil, fmt.Errorf("it is not a valid Wasm module: %w", err)
	}
	err = m.link()
	return m.described, err
}

// interpreterSlowness is how many times the time-out a module gets to start in the interpreter.
const interpreterSlowness = 10

// Load compiles a module that [Describe] has accepted.
func Load(binary []byte, options Options) (*Module, error) {
	m, binary, err := prepare(binary, options)
	if err != nil {
		return nil, err
	}
	m.leftGarbage = true
	err = m.load(countStack(binary))
	if err != nil {
		_ = m.Close()
		return nil, err
	}
	return m, nil
}

// prepare returns a module that has no code yet, and the binary that it should have.
func prepare(binary []byte, options Options) (*Module, []byte, error) {
	if options.Timeout < 0 || options.Memory < 0 {
		return nil, nil, errors.New("--wasm-timeout and --wasm-memory cannot be negative")
	}
	binary, err := confine(binary)
	if err != nil {
		return nil, nil, err
	}
	options.Timeout = cmp.Or(options.Timeout, 5*time.Second)
	options.Memory = min(cmp.Or(options.Memory, 256<<20), 4<<30)
	options.Usage = cmp.Or(options.Usage, new(Usage))
	options.Logger = cmp.Or(options.Logger, slog.Default())
	m := &Module{options: options}
	m.stopFreeing = options.Account.OnShort(m.free)
	return m, binary, nil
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
	return m.link()
}

// link gives the module its imports, checks its exports, and asks it what it is.
func (m *Module) link() error {
	_, err := wasi_snapshot_preview1.Instantiate(context.Background(), m.runtime)
	if err != nil {
		return err
	}
	err = instantiateImports(m.runtime)
	if err != nil {
		return err
	}
	err = m.checkInterface()
	if err != nil {
		return err
	}
	return m.describe()
}

// confined makes calls end with their context. Otherwise a guest that loops would hang even the garbage collector.
func confined(config wazero.RuntimeConfig) wazero.RuntimeConfig {
	return config.WithCloseOnContextDone(true).WithDebugInfoEnabled(false)
}

func (m *Module) compile(binary []byte, cacheEntry string) (err error) {
	ctx := experimental.WithCompilationWorkers(context.Background(), runtime.GOMAXPROCS(0))
	config := confined(wazero.NewRuntimeConfigCompiler())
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
	reply, err := m.ask(request{export: exportDescribe})
	if err != nil {
		return fmt.Errorf("it did not describe itself: %w", err)
	}
	if err := json.Unmarshal(reply, &m.Description); err != nil {
		return fmt.Errorf("its description is not valid: %w", err)
	}
	m.described = reply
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
		m.stopFreeing()
		m.retireAll()
		err = m.closeRuntime()
	})
	return err
}

func (m *Module) retireAll() {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := func(*instance) bool { return true }
	retire(&m.idle, all)
	retire(&m.forLoads, all)
	if m.sweeper != nil {
		m.sweeper.Stop()
	}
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
