package compat

import (
	"encoding/binary"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/esb/esb/internal/view"
	"github.com/esb/esb/internal/wasmabi"
	"github.com/esb/esb/plugins/host"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/test/build"
)

// abiNumbers are the constants of wasmabi. Add a new one here, so that -update pins it.
var abiNumbers = map[string]int{
	"Failed":           wasmabi.Failed,
	"GetAxis2Property": wasmabi.GetAxis2Property,
	"GetBody":          wasmabi.GetBody,
	"GetFailures":      wasmabi.GetFailures,
	"GetHeader":        wasmabi.GetHeader,
	"GetHeaderNames":   wasmabi.GetHeaderNames,
	"GetID":            wasmabi.GetID,
	"GetJSONPath":      wasmabi.GetJSONPath,
	"GetLastAction":    wasmabi.GetLastAction,
	"GetLastError":     wasmabi.GetLastError,
	"GetLastCode":      wasmabi.GetLastCode,
	"GetLastHeaders":   wasmabi.GetLastHeaders,
	"GetLastReply":     wasmabi.GetLastReply,
	"GetMethod":        wasmabi.GetMethod,
	"GetParams":        wasmabi.GetParams,
	"GetProperty":      wasmabi.GetProperty,
	"GetText":          wasmabi.GetText,
	"GetTo":            wasmabi.GetTo,
	"GetXPath":         wasmabi.GetXPath,
	"OK":               wasmabi.OK,
	"RemoveHeader":     wasmabi.RemoveHeader,
	"RemoveProperty":   wasmabi.RemoveProperty,
	"Respond":          wasmabi.Respond,
	"SetAxis2Property": wasmabi.SetAxis2Property,
	"SetBody":          wasmabi.SetBody,
	"SetHeader":        wasmabi.SetHeader,
	"SetProperty":      wasmabi.SetProperty,
	"Stop":             wasmabi.Stop,
}

// The facts come from a guest built with sdk. The host is then held to them by modules that are
// assembled from the pin alone, so that a change to both sides at once is caught too.
func TestTheWasmABIOnlyGrows(t *testing.T) {
	t.Parallel()
	var facts []string
	for name, number := range abiNumbers {
		facts = append(facts, fmt.Sprintf("number %s = %d", name, number))
	}
	pinned := holdTo(t, "wasm.txt", append(facts, guestFacts(t)...))
	functions := slices.DeleteFunc(pinned, func(f string) bool { return strings.HasPrefix(f, "number ") })

	load := func(functions []string) error {
		path := filepath.Join(t.TempDir(), "pinned.wasm")
		check(t, os.WriteFile(path, assemble(functions, map[string]string{"esb_describe": `{"name":"pinned","kind":"mediator"}`}), 0o600))
		p, err := host.Open(path, slog.New(slog.DiscardHandler))
		if err != nil {
			return err
		}
		return p.Close()
	}
	if err := load(functions); err != nil {
		t.Fatalf("esb refuses a module with the pinned imports and exports: %v", err)
	}
	// A host ignores an export that it has forgotten, so only a refusal shows that it knows one.
	for i, fact := range functions {
		name, wrong := strings.Fields(fact)[1], slices.Clone(functions)
		wrong[i] = strings.Replace(fact, "(", "(f64,", 1)
		if strings.HasPrefix(name, "esb_abi_") {
			wrong[i], name = strings.Replace(fact, name, "other", 1), "esb_abi_"
		} else if name == "reply" {
			wrong[i] = fact + "f64" // the module itself calls it
		}
		if err := load(wrong); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("esb does not know %s, since it answers %q with: %v", fact, wrong[i], err)
		}
	}
}

// The words are written out here, and not taken from the source, so that no change to it changes them.
func TestAWasmProcessorsWordsKeepTheirMeaning(t *testing.T) {
	t.Parallel()
	list := func(words string) (encoded string) {
		for word := range strings.FieldsSeq(words) {
			encoded += string(binary.LittleEndian.AppendUint32(nil, uint32(len(word)))) + word
		}
		return encoded
	}
	pinned, _, err := compare("testdata/wasm.txt", nil, false)
	check(t, err)
	functions := slices.DeleteFunc(pinned, func(f string) bool { return strings.HasPrefix(f, "number ") })
	path := filepath.Join(t.TempDir(), "pinned.wasm")
	check(t, os.WriteFile(path, assemble(functions, map[string]string{
		"esb_describe":  `{"name":"pinned","kind":"processor"}`,
		"esb_check":     list("size risk large"),
		"esb_configure": list("workers 2 interval 3 cron daily drain true pause 4 batch 6 batch_wait 7 action inject target first deferred true"),
		"esb_decide":    list("action send target shop reason why delay 5 deferred true accept 404 accept 409 on_reply good on_fault bad exhausted true"),
	}), 0o600))
	p, err := host.Open(path, slog.New(slog.DiscardHandler))
	check(t, err)
	defer p.Close()
	processor, err := p.NewProcessor(nil)
	check(t, err)
	decision, err := processor.Decide(t.Context(), sdk.Delivery{Message: &view.Record{Record: new(sdk.Record)}})
	check(t, err)
	got, want := []any{p.Check(nil), processor.Plan(), decision}, []any{
		[]sdk.Finding{{Param: "size", Code: sdk.Risk, Message: "large"}},
		sdk.Plan{
			Workers: 2, Interval: 3, Cron: "daily", Drain: true, Pause: 4, Batch: 6, BatchWait: 7,
			First: sdk.Decision{Action: sdk.ActionInject, Target: "first", Deferred: true},
		},
		sdk.Decision{
			Action: sdk.ActionSend, Target: "shop", Reason: "why", Delay: 5, Deferred: true, Accepted: []int{404, 409},
			ReplySequence: "good", FaultSequence: "bad", Exhausted: true,
		},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

// guestFacts returns lines such as "import get (i32,i32,i32) i32".
func guestFacts(t *testing.T) (facts []string) {
	path := filepath.Join(t.TempDir(), "guest.wasm")
	check(t, build.Wasm(path, "examples/mask"))
	code, err := os.ReadFile(path)
	check(t, err)
	runtime := wazero.NewRuntimeWithConfig(t.Context(), wazero.NewRuntimeConfigInterpreter())
	defer runtime.Close(t.Context())
	guest, err := runtime.CompileModule(t.Context(), code)
	check(t, err)
	list := func(types []api.ValueType) string {
		var names []string
		for _, t := range types {
			names = append(names, api.ValueTypeName(t))
		}
		return strings.Join(names, ",")
	}
	say := func(what string, f api.FunctionDefinition) {
		facts = append(facts, strings.TrimSpace(what+" ("+list(f.ParamTypes())+") "+list(f.ResultTypes())))
	}
	for _, f := range guest.ImportedFunctions() {
		if from, name, _ := f.Import(); from == "esb" {
			say("import "+name, f)
		}
	}
	for name, f := range guest.ExportedFunctions() {
		say("export "+name, f)
	}
	return facts
}

// assemble makes a module with just these imports and exports, which only give their replies.
func assemble(functions []string, replies map[string]string) []byte {
	constant := func(n int) string { return string([]byte{0x41, byte(n) | 0x80, byte(n >> 7)}) } // up to 8191
	number := func(n int) string { return string(binary.AppendUvarint(nil, uint64(n))) }
	sized := func(s string) string { return number(len(s)) + s }
	section := func(id byte, items ...string) string {
		return string([]byte{id}) + sized(number(len(items))+strings.Join(items, ""))
	}
	valueTypes := strings.NewReplacer("i32", "\x7f", "i64", "\x7e", "f32", "\x7d", "f64", "\x7c", ",", "", " ", "")

	var signatures, imports, declared, exports, bodies []string
	var callReply, memory string
	for _, kind := range []string{"import", "export"} { // imports take the first indexes
		for _, fact := range functions {
			head, signature, _ := strings.Cut(fact, " (")
			name, ok := strings.CutPrefix(head, kind+" ")
			if !ok {
				continue
			}
			params, results, _ := strings.Cut(valueTypes.Replace(signature), ")")
			index := number(len(signatures))
			signatures = append(signatures, "\x60"+sized(params)+sized(results))
			if kind == "import" {
				imports = append(imports, sized("esb")+sized(name)+"\x00"+index)
				if name == "reply" {
					callReply = "\x10" + index + strings.Repeat("\x1a", len(results))
				}
				continue
			}
			body := strings.Repeat("\x41\x00", len(results))
			if reply := replies[name]; reply != "" {
				body, memory = constant(len(memory))+constant(len(reply))+callReply+body, memory+reply
			}
			declared, exports, bodies = append(declared, index), append(exports, sized(name)+"\x00"+index), append(bodies, sized("\x00"+body+"\x0b"))
		}
	}
	return []byte("\x00asm\x01\x00\x00\x00" + section(1, signatures...) + section(2, imports...) + section(3, declared...) +
		section(5, "\x00\x01") + section(7, append(exports, sized("memory")+"\x02\x00")...) + section(10, bodies...) +
		section(11, "\x00\x41\x00\x0b"+sized(memory)))
}
