package wasm

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/sys"

	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/wasmabi"
	"github.com/esb/esb/sdk"
)

// request is a call of an export, with all that the guest may reach during it.
type request struct {
	export export
	// params is an encoded parameter set, and the key of its handle.
	params  string
	view    sdk.View
	message sdk.Message
	// delivery is zero but for esb_decide.
	delivery sdk.Delivery
}

// instance is one running copy of a module. It serves one request at a time.
type instance struct {
	module    *Module
	guest     api.Module // nil until the first request
	memory    memory
	functions [len(exports)]api.Function
	stack     [4]uint64
	// handles has the parameter sets that the guest has been configured with.
	handles map[string]uint64
	broken  bool
	// held is the bytes of memory and stack after the latest call, and heldAtStart before the first message.
	held, heldAtStart int64
	// expires is when the pool retires the instance.
	expires time.Time

	// These last for one request.
	ctx    context.Context
	output output
	exchange
}

type instanceKey struct{}

func (in *instance) serve(caller context.Context, r request) (reply []byte, err error) {
	ctx, cancel := context.WithTimeout(caller, in.module.options.Timeout)
	defer cancel()
	in.ctx = context.WithValue(ctx, instanceKey{}, in)
	in.memory.refused = nil
	in.output.logger = in.module.options.Logger

	isNew := in.guest == nil
	reply, err = in.run(r)
	in.output.flush()
	if refusal, is := errors.AsType[*budget.LimitError](in.memory.refused); is && errors.Is(refusal, budget.ErrBusy) {
		// A guest that copes with the refusal may answer differently for it, so the call fails either way.
		in.broken = true
		in.memory.refused = in.module.shortage(*refusal, r.view, isNew)
	}
	if in.broken {
		reply = nil
		err = in.explain(caller, err)
	}
	in.ctx, in.output, in.exchange = nil, output{}, exchange{}
	return reply, err
}

func (in *instance) run(r request) ([]byte, error) {
	if in.guest == nil {
		if err := in.start(); err != nil {
			in.broken = true
			return nil, err
		}
	}
	if r.export == exportDescribe || r.export == exportCheck {
		return in.invoke(r, 0)
	}
	handle, known := in.handles[r.params]
	if !known {
		handle = uint64(len(in.handles))
	}
	if !known || r.export == exportConfigure {
		reply, err := in.invoke(request{export: exportConfigure, params: r.params}, handle)
		if err != nil {
			return nil, err
		}
		in.handles[r.params] = handle
		if len(in.handles) == 1 {
			in.heldAtStart = in.memory.size + in.memory.stack
		}
		if r.export == exportConfigure {
			return reply, nil
		}
	}
	return in.invoke(r, handle)
}

func (in *instance) start() error {
	m := in.module
	err := in.memory.reserve(m.initialMemory(), m.options.Memory)
	if err != nil {
		return err
	}
	config := wazero.NewModuleConfig().WithName("").WithStartFunctions().
		WithStdout(&in.output).WithStderr(&in.output).
		WithSysWalltime().WithSysNanotime().WithNanosleep(in.sleep).WithRandSource(rand.Reader)
	guest, err := m.runtime.InstantiateModule(experimental.WithMemoryAllocator(in.ctx, &in.memory), m.compiled, config)
	if err != nil {
		return err
	}
	in.guest = guest
	if initialize := guest.ExportedFunction(exports[exportInitialize].name); initialize != nil {
		_, err = initialize.Call(in.ctx)
	}
	return err
}

func (in *instance) sleep(nanoseconds int64) {
	timer := time.NewTimer(time.Duration(nanoseconds))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-in.ctx.Done():
		panic(in.ctx.Err()) // ends the call, so that the guest cannot take a short sleep for a whole one
	}
}

func (in *instance) invoke(r request, handle uint64) ([]byte, error) {
	if in.functions[r.export] == nil {
		in.functions[r.export] = in.guest.ExportedFunction(exports[r.export].name)
	}
	in.exchange = exchange{request: r}
	d := &r.delivery
	in.stack = [...]uint64{handle, api.EncodeI32(int32(d.Failures)), api.EncodeI32(int32(d.Last.Status)), uint64(d.Last.RetryAfter)}
	if err := in.functions[r.export].CallWithStack(in.ctx, in.stack[:]); err != nil {
		in.broken = true
		return nil, err
	}
	// The deadline may have closed the instance just as the guest returned.
	if err := in.ctx.Err(); err != nil {
		in.broken = true
		return nil, err
	}
	switch status := api.DecodeI32(in.stack[0]); status {
	case wasmabi.OK:
		return in.reply, nil
	case wasmabi.Failed:
		return nil, in.guestError()
	default:
		in.broken = true
		return nil, misuse(fmt.Sprintf("returned the status %d from %s, not 0 or 1", status, exports[r.export].name))
	}
}

// guestError is an error that a guest returned, with the host's error that it quotes, if any.
type guestError struct {
	text  string
	cause error
}

func (e *guestError) Error() string { return e.text }
func (e *guestError) Unwrap() error { return e.cause }

func (in *instance) guestError() error {
	text := string(in.reply)
	e := &guestError{text: cmp.Or(clip(text), "the module failed and gave no reason")}
	for _, err := range in.hostErrors {
		if strings.Contains(text, err.Error()) {
			e.cause = err
		}
	}
	return e
}

// explain names what broke the instance.
func (in *instance) explain(caller context.Context, err error) error {
	options := in.module.options
	var bad misuse
	var exit *sys.ExitError
	switch {
	case errors.As(err, &bad):
		return bad
	case in.memory.refused != nil:
		return in.memory.refused
	case strings.Contains(in.output.crash, "fatal error: out of memory"):
		return outOfMemory(options.Memory)
	case caller.Err() != nil:
		return fmt.Errorf("the module was interrupted: %w", caller.Err())
	case in.ctx.Err() != nil:
		return fmt.Errorf("the module ran out of time: --wasm-timeout is %v", options.Timeout)
	case in.output.crash != "":
		return fmt.Errorf("the module crashed: %s", in.output.crash)
	case errors.As(err, &exit):
		return fmt.Errorf("the module exited with status %d", exit.ExitCode())
	case in.guest == nil:
		return fmt.Errorf("the module could not start: %s", firstLine(err))
	case len(in.reply) > 0:
		return fmt.Errorf("the module trapped: %s: %s", firstLine(err), clip(string(in.reply)))
	}
	return fmt.Errorf("the module trapped: %s", firstLine(err))
}

// firstLine leaves out wazero's stack trace.
func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return strings.TrimPrefix(line, "wasm error: ")
}

func (in *instance) close() {
	if in.guest != nil {
		_ = in.guest.Close(context.Background())
	}
	in.memory.release()
}
