package wasm

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tetratelabs/wazero/api"

	"github.com/esb/esb/internal/units"
)

const (
	versionPrefix = "esb_abi_"
	version       = "1"
	pageSize      = 64 << 10
)

// export is a function that the host calls.
type export int

const (
	exportInitialize export = iota
	exportDescribe
	exportCheck
	exportConfigure
	exportMediate
	exportDecide
)

var exports = [...]struct{ name, signature string }{
	exportInitialize: {"_initialize", "()"},
	exportDescribe:   {"esb_describe", "() -> i32"},
	exportCheck:      {"esb_check", "() -> i32"},
	exportConfigure:  {"esb_configure", "(i32) -> i32"},
	exportMediate:    {"esb_mediate", "(i32) -> i32"},
	exportDecide:     {"esb_decide", "(i32, i32, i32, i64) -> i32"},
}

// checkInterface compares what the module exports and imports with the ABI, before any of it runs.
func (m *Module) checkInterface() error {
	functions := m.compiled.ExportedFunctions()
	if functions[versionPrefix+version] == nil {
		for _, name := range slices.Sorted(maps.Keys(functions)) {
			if wanted, ok := strings.CutPrefix(name, versionPrefix); ok {
				return fmt.Errorf("it wants ABI version %s, and this esb has version %s", wanted, version)
			}
		}
		return fmt.Errorf("it lacks the export %s, so it is not an esb plugin", versionPrefix+version)
	}
	if functions["_start"] != nil && !m.has(exportInitialize) {
		return errors.New("it is a command, not a library; build Go with -buildmode=c-shared, and Rust as a cdylib")
	}
	if err := errors.Join(m.require(exportDescribe), m.require(exportConfigure)); err != nil {
		return err
	}
	for _, e := range exports {
		if f := functions[e.name]; f != nil && signature(f) != e.signature {
			return fmt.Errorf("its export %s has the signature %s, not %s", e.name, signature(f), e.signature)
		}
	}
	for _, f := range m.compiled.ImportedFunctions() {
		from, name, _ := f.Import()
		var ours api.FunctionDefinition
		if host := m.runtime.Module(from); host != nil {
			ours = host.ExportedFunctionDefinitions()[name]
		}
		if ours == nil {
			return fmt.Errorf("it imports %s.%s, which this esb does not provide", from, name)
		}
		if signature(f) != signature(ours) {
			return fmt.Errorf("it imports %s.%s with the signature %s, not %s", from, name, signature(f), signature(ours))
		}
	}
	if m.compiled.ExportedMemories()["memory"] == nil {
		return errors.New("it lacks the export memory")
	}
	if need := m.initialMemory(); need > m.options.Memory {
		return fmt.Errorf("it needs %s of memory to start, and --wasm-memory is %s", units.Size(need), units.Size(m.options.Memory))
	}
	return nil
}

func (m *Module) initialMemory() int64 {
	return int64(m.compiled.ExportedMemories()["memory"].Min()) * pageSize
}

func (m *Module) has(e export) bool { return m.compiled.ExportedFunctions()[exports[e].name] != nil }

func (m *Module) require(e export) error {
	if !m.has(e) {
		return fmt.Errorf("it lacks the export %s", exports[e].name)
	}
	return nil
}

func signature(f api.FunctionDefinition) string {
	list := func(types []api.ValueType) string {
		var names []string
		for _, t := range types {
			names = append(names, api.ValueTypeName(t))
		}
		return strings.Join(names, ", ")
	}
	return strings.TrimSuffix("("+list(f.ParamTypes())+") -> "+list(f.ResultTypes()), " -> ")
}
