package xpath

import (
	"sync"
	"testing"

	"github.com/beevik/etree"
)

// countedDocument counts the paths that start from it.
type countedDocument struct {
	root   *etree.Element
	starts int
	memo   sync.Map
}

func (d *countedDocument) Plain() Value    { return "plain" }
func (d *countedDocument) Memo() *sync.Map { return &d.memo }
func (d *countedDocument) Nodes() NodeSet {
	d.starts++
	return NodeSet{{Token: d.root}}
}

func TestAPathFromAHeldValueIsFollowedAgainOnlyIfItCanVary(t *testing.T) {
	doc := etree.NewDocument()
	if err := doc.ReadFromString(`<a><b>1</b><b>2</b></a>`); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		text, first, second string
		again               bool
	}{
		{`$doc/b[. = 2]`, "2", "2", false},
		{`$doc/b[. = $n]`, "1", "2", true},
		{`$doc[b = $n]/b[$n]`, "1", "2", true},
		{`concat($doc, $n)`, "plain1", "plain2", false},
	} {
		held, n := &countedDocument{root: doc.Root()}, 1.0
		x, err := Compile(c.text, Scope{Variable: func(_, name string) (Function, error) {
			return func(Env, []Value) (Value, error) { return map[string]Value{"doc": held, "n": n}[name], nil }, nil
		}})
		if err != nil {
			t.Fatal(err)
		}
		first, _ := x.Eval(nil)
		starts := held.starts
		n++
		second, _ := x.Eval(nil)
		if again := held.starts > starts; String(first) != c.first || String(second) != c.second || again != c.again {
			t.Errorf("%s gave %q and %q, followed again: %v", c.text, String(first), String(second), again)
		}
	}
}
