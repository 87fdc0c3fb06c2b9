package compat

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/esb/esb/test/build"
)

func TestTheExportedGoAPIOnlyGrows(t *testing.T) {
	t.Parallel()
	var public []string
	for _, path := range goList(t, "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, build.Module+"/...") {
		if !strings.Contains(path+"/", "/internal/") && !strings.HasPrefix(path, build.Module+"/test/") {
			public = append(public, path)
		}
	}
	holdTo(t, "api.txt", apiOf(t, public...))
}

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	check(t, build.WatchSources())
	list := exec.Command("go", append([]string{"list"}, args...)...)
	list.Stderr = t.Output()
	out, err := list.Output()
	check(t, err)
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' })
}

// apiOf returns what the packages export, as the compiler sees it.
func apiOf(t *testing.T, paths ...string) (facts []string) {
	t.Helper()
	compiled := map[string]string{}
	for _, line := range goList(t, append([]string{"-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}"}, paths...)...) {
		path, file, _ := strings.Cut(line, " ")
		compiled[path] = file
	}
	from := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	for _, path := range paths {
		pkg, err := from.Import(path)
		check(t, err)
		facts = append(facts, packageFacts(pkg)...)
	}
	return facts
}

func packageFacts(pkg *types.Package) (facts []string) {
	short := func(p *types.Package) string { return strings.TrimPrefix(p.Path(), build.Module+"/") }
	spell := func(t types.Type) string { return types.TypeString(unnamed(t), short) }
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		say := func(format string, args ...any) {
			facts = append(facts, short(pkg)+"."+name+fmt.Sprintf(format, args...))
		}
		switch o := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			say(" const %s = %s", spell(o.Type()), o.Val().ExactString())
		case *types.Var:
			say(" var %s", spell(o.Type()))
		case *types.Func:
			say(" %s", spell(o.Type()))
		case *types.TypeName:
			var methods []string
			receivers := map[string]types.Type{"method": o.Type(), "pointer method": types.NewPointer(o.Type())}
			for _, receiver := range []string{"method", "pointer method"} {
				for m := range types.NewMethodSet(receivers[receiver]).Methods() {
					if method := m.Obj().Name(); !slices.Contains(methods, method) {
						if methods = append(methods, method); m.Obj().Exported() {
							say(".%s %s %s", method, receiver, spell(m.Type()))
						}
					}
				}
			}
			switch u := o.Type().Underlying().(type) {
			case *types.Struct:
				say(" type struct")
				if types.Comparable(u) {
					say(" is comparable")
				}
				for f := range u.Fields() {
					if f.Exported() {
						say(".%s field %s", f.Name(), spell(f.Type()))
					}
				}
			case *types.Interface:
				say(" type interface")
				// One more method breaks whoever implements it. Only gRPC's own code implements a client.
				sealed := slices.ContainsFunc(methods, func(m string) bool { return !token.IsExported(m) })
				if !sealed && short(pkg)+"."+name != "plugins/protocol.PluginClient" {
					say(" needs only %v", methods)
				}
			default:
				say(" type %s", spell(u))
			}
		}
	}
	return facts
}

// unnamed drops the names of a function's parameters and results, on which no caller depends.
func unnamed(t types.Type) types.Type {
	s, ok := t.(*types.Signature)
	if !ok || s.TypeParams() != nil {
		return t
	}
	strip := func(tuple *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range tuple.Variables() {
			vars = append(vars, types.NewParam(token.NoPos, nil, "", unnamed(v.Type())))
		}
		return types.NewTuple(vars...)
	}
	return types.NewSignatureType(nil, nil, nil, strip(s.Params()), strip(s.Results()), s.Variadic())
}

func TestTheAPIGuardTellsABreakFromAnAddition(t *testing.T) {
	const source = `package p; const C = 1; type S struct{ A int }; func (S) M() {}; type I interface{ N() }; func F(a int) {}`
	factsOf := func(source string) []string {
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, "p.go", source, 0)
		check(t, err)
		pkg, err := new(types.Config).Check("p", files, []*ast.File{file}, nil)
		check(t, err)
		return packageFacts(pkg)
	}
	for edit, breaks := range map[[2]string]bool{
		{"a int", "b int"}:           false,
		{"A int", "A, B int"}:        false,
		{"func F", "var V S;func F"}: false,
		{"a int", "a int64"}:         true,
		{"func F", "func f"}:         true,
		{"C = 1", "C = 2"}:           true,
		{"A int", "A string"}:        true,
		{"A int", "A int; b []int"}:  true,
		{"(S) M", "(*S) M"}:          true,
		{"N()", "N(); O()"}:          true,
	} {
		after := factsOf(strings.Replace(source, edit[0], edit[1], 1))
		if broke := slices.ContainsFunc(factsOf(source), func(f string) bool { return !slices.Contains(after, f) }); broke != breaks {
			t.Errorf("%q to %q: seen as a break: %t", edit[0], edit[1], broke)
		}
	}
}
