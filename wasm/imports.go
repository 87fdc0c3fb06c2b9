package wasm

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strconv"
	"unsafe"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/esb/esb/internal/units"
	"github.com/esb/esb/internal/wasmabi"
	"github.com/esb/esb/sdk"
)

// What one call can make the host hold.
const (
	maxArgument   = 1 << 20 // a name, an expression or a reply
	maxChanges    = 10_000
	maxHostErrors = 16
)

// exchange is what passes between host and guest during one call of an export.
type exchange struct {
	request
	// pending is the value of the latest get.
	pending    string
	reply      []byte
	hostErrors []error
	changes    int
	changed    int64 // bytes of headers and properties
}

// misuse is a breach of the ABI. An import panics with it, and wazero ends the call.
type misuse string

func (m misuse) Error() string { return "the module " + string(m) }

func abort(format string, args ...any) { panic(misuse(fmt.Sprintf(format, args...))) }

func instantiateImports(runtime wazero.Runtime) error {
	builder := runtime.NewHostModuleBuilder("esb")
	i32 := []api.ValueType{api.ValueTypeI32}
	for _, f := range []struct {
		name            string
		params, results int
		call            func(*instance, api.Memory, []uint64)
	}{
		{"get", 3, 1, (*instance).get},
		{"read", 1, 0, (*instance).read},
		{"change", 5, 0, (*instance).change},
		{"reply", 2, 0, (*instance).setReply},
		{"log", 5, 0, (*instance).log},
		{"log_enabled", 1, 1, (*instance).logEnabled},
	} {
		builder.NewFunctionBuilder().WithGoModuleFunction(api.GoModuleFunc(func(ctx context.Context, guest api.Module, stack []uint64) {
			f.call(ctx.Value(instanceKey{}).(*instance), guest.Memory(), stack)
		}), slices.Repeat(i32, f.params), slices.Repeat(i32, f.results)).Export(f.name)
	}
	_, err := builder.Instantiate(context.Background())
	return err
}

// borrow returns guest memory itself, so whatever is kept must be copied.
func borrow(memory api.Memory, pointer, length uint64) []byte {
	if uint32(length) == 0 {
		return nil
	}
	b, ok := memory.Read(uint32(pointer), uint32(length))
	if !ok {
		abort("passed a bad pointer: %d bytes at %#x lie outside its memory", uint32(length), uint32(pointer))
	}
	return b
}

func borrowArgument(memory api.Memory, pointer, length uint64) []byte {
	b := borrow(memory, pointer, length)
	if len(b) > maxArgument {
		abort("passed a name, an expression or a reply of more than %s", units.Size(maxArgument))
	}
	return b
}

func (in *instance) get(memory api.Memory, stack []uint64) {
	value, err := in.lookUp(uint32(stack[0]), borrowArgument(memory, stack[1], stack[2]))
	if err != nil {
		value = err.Error()
		in.hostErrors = append(in.hostErrors[max(0, len(in.hostErrors)+1-maxHostErrors):], err)
	}
	if len(value) > math.MaxInt32 {
		abort("asked for a value of 2 GiB or more")
	}
	in.pending = value
	n := int32(len(value))
	if err != nil {
		n = ^n
	}
	stack[0] = api.EncodeI32(n)
}

func (in *instance) lookUp(what uint32, argument []byte) (string, error) {
	if what == wasmabi.GetParams {
		return in.params, nil
	}
	v := in.view
	if v == nil {
		abort("called get(%d) where there is no message", what)
	}
	switch what {
	case wasmabi.GetID:
		return v.ID(), nil
	case wasmabi.GetMethod:
		return v.Method(), nil
	case wasmabi.GetTo:
		return v.To(), nil
	case wasmabi.GetHeader:
		return v.Header(string(argument)), nil
	case wasmabi.GetHeaderNames:
		return string(wasmabi.Append(nil, v.HeaderNames()...)), nil
	case wasmabi.GetProperty:
		return v.Property(string(argument)), nil
	case wasmabi.GetAxis2Property:
		return v.Axis2Property(string(argument)), nil
	case wasmabi.GetBody:
		body, err := v.Body()
		return uncopied(body), err
	case wasmabi.GetText:
		return v.Text()
	case wasmabi.GetXPath:
		items, err := wasmabi.Split(argument)
		if err != nil || len(items)%2 != 1 {
			abort("asked for XPath without a list of the expression and pairs of prefix and URI")
		}
		namespaces, _ := wasmabi.Map(items[1:])
		return v.XPath(items[0], namespaces)
	case wasmabi.GetJSONPath:
		return v.JSONPath(string(argument))
	case wasmabi.GetLastAction:
		return string(in.delivery.Last.Action), nil
	case wasmabi.GetLastError:
		return in.delivery.Last.Error, nil
	case wasmabi.GetLastCode:
		return string(in.delivery.Last.Code), nil
	case wasmabi.GetLastReply:
		return uncopied(in.delivery.Last.Reply), nil
	case wasmabi.GetLastHeaders:
		return encodeHeaders(in.delivery.Last.Header), nil
	case wasmabi.GetFailures:
		return strconv.Itoa(failuresOf(in.delivery, sdk.Action(argument))), nil
	}
	panic(misuse(fmt.Sprintf("called get(%d), which this esb does not know", what)))
}

// uncopied is for a body, which is replaced but never changed in place, so it needs no copy on its way to the guest.
func uncopied(body []byte) string { return unsafe.String(unsafe.SliceData(body), len(body)) }

// encodeHeaders sorts, so that a guest which is asked again sees the same.
func encodeHeaders(headers sdk.Headers) string {
	var list []byte
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		for _, value := range headers[name] {
			list = wasmabi.Append(list, name, value)
		}
	}
	return string(list)
}

func failuresOf(d sdk.Delivery, action sdk.Action) int {
	switch action {
	case sdk.ActionSend:
		return d.FailedSends
	case sdk.ActionInject:
		return d.FailedInjects
	case sdk.ActionMove:
		return d.FailedMoves
	}
	return 0
}

func (in *instance) read(memory api.Memory, stack []uint64) {
	copy(borrow(memory, stack[0], uint64(len(in.pending))), in.pending)
}

func (in *instance) change(memory api.Memory, stack []uint64) {
	what := uint32(stack[0])
	name, value := string(borrowArgument(memory, stack[1], stack[2])), borrow(memory, stack[3], stack[4])
	m := in.message
	if m == nil {
		abort("called change outside esb_mediate")
	}
	if in.changes++; in.changes > maxChanges {
		abort("made more than %d changes to one message", maxChanges)
	}
	in.changed += int64(len(name))
	if what != wasmabi.SetBody { // a body takes the place of the one before
		in.changed += int64(len(value))
	}
	if limit := in.module.options.Memory; in.changed > limit {
		abort("set more in headers and properties than the %s of --wasm-memory", units.Size(limit))
	}
	switch what {
	case wasmabi.SetBody:
		m.SetBody(append([]byte{}, value...), name)
	case wasmabi.SetHeader:
		m.SetHeader(name, string(value))
	case wasmabi.RemoveHeader:
		m.RemoveHeader(name)
	case wasmabi.SetProperty:
		m.SetProperty(name, string(value))
	case wasmabi.RemoveProperty:
		m.RemoveProperty(name)
	case wasmabi.SetAxis2Property:
		m.SetAxis2Property(name, string(value))
	case wasmabi.Stop:
		m.Stop()
	case wasmabi.Respond:
		status, err := strconv.Atoi(string(value))
		if err != nil {
			abort("responded with the status %.20q, which is not a number", value)
		}
		m.Respond(status)
	default:
		abort("called change(%d), which this esb does not know", what)
	}
}

func (in *instance) setReply(memory api.Memory, stack []uint64) {
	if api.DecodeI32(stack[0]) == moreStack && api.DecodeI32(stack[1]) == moreStack {
		in.memory.growStack()
		return
	}
	in.reply = bytes.Clone(borrowArgument(memory, stack[0], stack[1]))
}

func (in *instance) log(memory api.Memory, stack []uint64) {
	in.output.log(slog.Level(api.DecodeI32(stack[0])), borrow(memory, stack[1], stack[2]), borrow(memory, stack[3], stack[4]))
}

func (in *instance) logEnabled(_ api.Memory, stack []uint64) {
	enabled := in.output.logger.Enabled(in.ctx, slog.Level(api.DecodeI32(stack[0])))
	stack[0] = 0
	if enabled {
		stack[0] = 1
	}
}
