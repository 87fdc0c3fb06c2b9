package wasm

import (
	"encoding/binary"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/internal/wasmabi"
	"github.com/esb/esb/sdk"
)

// The types and imports of an assembled module, by index.
const (
	typeVoid = iota
	typeDescribe
	typeHandle
	typeGet
	typeRead
	typeChange
	typeReply
	typeDecide
)

const (
	importGet = iota
	importRead
	importChange
	importReply
	importLog
	firstFunction
)

type function struct {
	signature byte
	code      string
}

// tiny is a module to assemble. Its description lies at address 0, and data at 512.
type tiny struct {
	description, data string
	functions         map[string]function
	getName           string
	memoryName        string
	pages, table      uint64
}

func leb(n uint64) string   { return string(binary.AppendUvarint(nil, n)) }
func sized(s string) string { return leb(uint64(len(s))) + s }
func vector(items ...string) string {
	return leb(uint64(len(items))) + strings.Join(items, "")
}

// push writes each constant in five bytes, which holds any value.
func push(values ...int) (code string) {
	for _, v := range values {
		code += string([]byte{0x41, byte(v) | 0x80, byte(v>>7) | 0x80, byte(v>>14) | 0x80, byte(v>>21) | 0x80, byte(v>>28) & 0x7f})
	}
	return code
}

func invoke(function byte, arguments ...int) string {
	return push(arguments...) + string([]byte{0x10, function})
}

func assemble(edit func(*tiny)) []byte {
	m := tiny{
		description: `{"name":"tiny","kind":"mediator"}`, getName: "get", memoryName: "memory", pages: 1,
		functions: map[string]function{
			"esb_abi_1":     {typeVoid, ""},
			"esb_describe":  {typeDescribe, invoke(importReply, 0, 256) + push(0)},
			"esb_configure": {typeHandle, push(0)},
			"esb_mediate":   {typeHandle, push(0)},
		},
	}
	edit(&m)
	signature := func(params, results int) string {
		return "\x60" + sized(strings.Repeat("\x7f", params)) + sized(strings.Repeat("\x7f", results))
	}
	imported := func(name string, signature uint64) string {
		return sized("esb") + sized(name) + "\x00" + leb(signature)
	}
	var signatures, bodies []string
	exported := []string{sized(m.memoryName) + "\x02\x00"}
	for i, name := range slices.Sorted(maps.Keys(m.functions)) {
		signatures = append(signatures, leb(uint64(m.functions[name].signature)))
		bodies = append(bodies, sized("\x00"+m.functions[name].code+"\x0b"))
		exported = append(exported, sized(name)+"\x00"+leb(uint64(firstFunction+i)))
	}
	return []byte(header +
		"\x01" + sized(vector(signature(0, 0), signature(0, 1), signature(1, 1), signature(3, 1), signature(1, 0), signature(5, 0), signature(2, 0), "\x60\x04\x7f\x7f\x7f\x7e\x01\x7f")) +
		"\x02" + sized(vector(imported(m.getName, typeGet), imported("read", typeRead), imported("change", typeChange), imported("reply", typeReply), imported("log", typeChange))) +
		"\x03" + sized(vector(signatures...)) +
		"\x04" + sized(vector("\x70\x00"+leb(m.table))) +
		"\x05" + sized(vector("\x00"+leb(m.pages))) +
		"\x07" + sized(vector(exported...)) +
		"\x0a" + sized(vector(bodies...)) +
		"\x0b" + sized(vector("\x00"+push(0)+"\x0b"+sized(m.description+strings.Repeat(" ", 512-len(m.description))+m.data))))
}

const endlessLoop = "\x03\x40\x0c\x00\x0b"

func TestBadModuleIsRefusedWithTheReason(t *testing.T) {
	without := func(name string) []byte { return assemble(func(m *tiny) { delete(m.functions, name) }) }
	with := func(name string, f function) []byte { return assemble(func(m *tiny) { m.functions[name] = f }) }
	describing := func(d string) []byte { return assemble(func(m *tiny) { m.description = d }) }
	for want, module := range map[string][]byte{
		"it is empty":                    nil,
		"it is not a Wasm module":        []byte("\x7fELF and so on"),
		"it is truncated":                goGuest()[:len(goGuest())/2],
		"component":                      []byte("\x00asm\x0d\x00\x01\x00"),
		"it is not a valid Wasm module":  with("esb_mediate", function{typeHandle, "\xff"}),
		"lacks the export esb_abi_1":     without("esb_abi_1"),
		"lacks the export esb_describe":  without("esb_describe"),
		"lacks the export esb_configure": without("esb_configure"),
		"lacks the export esb_mediate":   without("esb_mediate"),
		"lacks the export esb_decide":    describing(`{"kind":"processor"}`),
		"lacks the export memory":        assemble(func(m *tiny) { m.memoryName = "other" }),
		"wants ABI version 2": assemble(func(m *tiny) {
			m.functions, m.getName = map[string]function{"esb_abi_2": {}}, "newer"
		}),
		"signature (), not (i32) -> i32":     with("esb_mediate", function{}),
		"-buildmode=c-shared":                with("_start", function{}),
		"imports esb.dial, which":            assemble(func(m *tiny) { m.getName = "dial" }),
		"imports esb.log with the signature": assemble(func(m *tiny) { m.getName = "log" }),
		"--wasm-memory is 256":               assemble(func(m *tiny) { m.pages = 5000 }),
		"a table of":                         assemble(func(m *tiny) { m.table = 1 << 26 }),
		"it is a store":                      describing(`{"kind":"store"}`),
		`its kind is "task"`:                 describing(`{"kind":"task"}`),
		"description is not valid":           describing(`{`),
		"--wasm-timeout":                     with("_initialize", function{typeVoid, endlessLoop}),
	} {
		t.Run(want, func(t *testing.T) {
			_, err := Load(module, Options{Timeout: time.Second})
			wantError(t, err, want)
			_, err = Describe(module, Options{Timeout: time.Second / interpreterSlowness})
			wantError(t, err, want)
		})
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	whole := assemble(func(*tiny) {})
	for n := range whole {
		if _, err := Load(whole[:n], Options{}); err == nil {
			t.Fatalf("the first %d bytes loaded", n)
		}
	}
}

func TestBreachOfTheABIFailsTheCallAndLosesTheInstance(t *testing.T) {
	const mediate = firstFunction + 3
	for name, c := range map[string]struct{ code, want string }{
		"get":           {invoke(importGet, wasmabi.GetHeader, pageSize-1, 2), "bad pointer"},
		"read":          {invoke(importGet, wasmabi.GetHeaderNames, 0, 0) + invoke(importRead, pageSize-1), "bad pointer"},
		"name":          {invoke(importChange, wasmabi.SetHeader, -1, 2, 0, 0) + push(0), "bad pointer"},
		"value":         {invoke(importChange, wasmabi.SetBody, 0, 0, 1, -1) + push(0), "bad pointer"},
		"reply":         {invoke(importReply, pageSize, 1) + push(0), "bad pointer"},
		"log":           {invoke(importLog, 0, 0, 1, pageSize, 1) + push(0), "bad pointer"},
		"unknown get":   {invoke(importGet, 99, 0, 0), "get(99)"},
		"unknown set":   {invoke(importChange, 99, 0, 0, 0, 0) + push(0), "change(99)"},
		"list":          {invoke(importGet, wasmabi.GetXPath, 0, 9), "XPath without a list"},
		"status":        {push(7), "status 7"},
		"trap":          {"\x00", "trapped: unreachable"},
		"last words":    {invoke(importReply, 9, 4) + "\x00", "trapped: unreachable: tiny"},
		"load":          {push(pageSize) + "\x28\x02\x00", "trapped: out of bounds memory access"},
		"grow":          {push(5000) + "\x40\x00\x00", "--wasm-memory"},
		"stack":         {invoke(mediate, 0), "ran out of stack: the limit is 8 MiB"},
		"table refused": {"\xd0\x70" + push(maxTableSize+1) + "\xfc\x0f\x00", "status -1"},
	} {
		t.Run(name, func(t *testing.T) {
			m := load(t, assemble(func(m *tiny) { m.functions["esb_mediate"] = function{typeHandle, c.code} }), Options{Timeout: time.Minute})
			wantError(t, configure(t, m, nil).Mediate(t.Context(), do("")), c.want)
			wantEqual(t, len(m.idle), 0)
		})
	}
}

func TestRecursionWithNoLoopMeetsTheTimeOut(t *testing.T) {
	// f(n) calls f(n+1) twice, to a depth of 60.
	again := "\x20\x00" + push(1) + "\x6a" + invoke(firstFunction+3) + "\x1a"
	code := "\x20\x00" + push(60) + "\x48\x04\x40" + again + again + "\x0b" + push(0)
	m := load(t, assemble(func(m *tiny) { m.functions["esb_mediate"] = function{typeHandle, code} }), Options{Timeout: time.Second})
	wantError(t, configure(t, m, nil).Mediate(t.Context(), do("")), "--wasm-timeout")
}

func TestProcessorCannotChangeAMessageOrGiveHalfADecision(t *testing.T) {
	fields := string(wasmabi.Append(nil, "action", "drop", "unless", "tuesday"))
	for want, code := range map[string]string{
		"outside esb_mediate": invoke(importChange, wasmabi.Stop, 0, 0, 0, 0),
		`"unless"`:            invoke(importReply, 512, len(fields)),
		"not a list":          invoke(importReply, 512, len(fields)-1),
	} {
		p, err := load(t, assemble(func(m *tiny) {
			m.description, m.data = `{"kind":"processor"}`, fields
			m.functions["esb_decide"] = function{typeDecide, code + push(0)}
		}), Options{}).NewProcessor(nil)
		if err != nil {
			t.Fatal(err)
		}
		decision, err := p.Decide(t.Context(), sdk.Delivery{Message: do("")})
		wantError(t, err, want)
		wantEqual(t, decision, sdk.Decision{})
	}
}

func FuzzConfiningTwiceChangesNothingMore(f *testing.F) {
	f.Add(assemble(func(*tiny) {}))
	f.Fuzz(func(t *testing.T, module []byte) {
		if once, err := confine(module); err == nil {
			twice, err := confine(once)
			wantEqual(t, err, nil)
			wantEqual(t, twice, once)
		}
	})
}
