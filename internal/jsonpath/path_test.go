package jsonpath

import (
	"errors"
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/esb/esb/internal/jsontree"
)

func compile(t testing.TB, text string) *Path {
	t.Helper()
	p, err := Compile(text)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func orders(t testing.TB, n int) *jsontree.Value {
	return parse(t, `{"orders":[`+strings.Repeat(`{"id":1,"price":2.5,"tags":["a","b"]},`, n)+`{"id":2,"price":9}]}`)
}

func TestSyntaxErrorsSayWhereAndWhat(t *testing.T) {
	for _, c := range []struct {
		path   string
		offset int
		says   string
	}{
		{"", 0, "expected a path"},
		{" $.a b", 4, "['first name']"},
		{"a[x]", 2, "expected an index"},
		{"$['a", 2, "not closed"},
		{"$.a.count()", 4, `no function "count"`},
		{"$[?(@.a = 1)]", 8, `no operator "="`},
		{"$[?(@.a =~ /a)(b/)]", 12, "bad regular expression"},
		{"$[?(" + strings.Repeat("(", 1000), 4 + MaxNesting, "nested more than"},
		{strings.Repeat("a", MaxLength+1), MaxLength, "longer than"},
	} {
		_, err := Compile(c.path)
		if e, ok := errors.AsType[*SyntaxError](err); !ok || e.Offset != c.offset || !strings.Contains(e.Message, c.says) {
			t.Errorf("%.30s: %v; want %q at %d", c.path, err, c.says, c.offset)
		}
	}
}

func TestLocateGivesEachPlaceOnce(t *testing.T) {
	const document = `{"a":[1,2,3],"b":{"c":4,"d":5}}`
	for path, want := range map[string]string{
		"$.a[0,0,-1]":      `{"a":[null,2,null],"b":{"c":4,"d":5}}`,
		"$.a[?(@ > 1)]":    `{"a":[1,null,null],"b":{"c":4,"d":5}}`,
		"$.b['d','c','x']": `{"a":[1,2,3],"b":{"c":null,"d":null}}`,
		"$.b[?(@.c)]":      `{"a":[1,2,3],"b":null}`,
		"$..d":             `{"a":[1,2,3],"b":{"c":4,"d":null}}`,
		"$.x.y":            document,
	} {
		root := parse(t, document)
		places, err := compile(t, path).Locate(nil, root)
		for _, at := range places {
			if child(at.Parent, at.Index) != at || at.Value.Kind == jsontree.Null {
				t.Errorf("%s: %v is wrong or repeated", path, at)
			}
			*at.Value = jsontree.Value{}
		}
		if err != nil || root.String() != want {
			t.Errorf("%s: %s, %v", path, root, err)
		}
	}
	root := parse(t, document)
	if places, _ := compile(t, "$").Locate(nil, root); len(places) != 1 || places[0] != (Location{Value: root}) {
		t.Errorf("the root is at %v", places)
	}
	if _, err := compile(t, "$.a.length()").Locate(nil, root); err == nil {
		t.Error("a function's result was given a place")
	}
}

func TestARepeatedNameSelectsTheLastValue(t *testing.T) {
	if got := answer(parse(t, `{"a":1,"a":2}`), "$.a"); got != "2" {
		t.Error(got)
	}
}

func TestPathsThatBlowUpEndInAnError(t *testing.T) {
	deep := parse(t, strings.Repeat("[", 400)+strings.Repeat("]", 400))
	for path, root := range map[string]*jsontree.Value{
		"$..*..*..*..*":                         deep,
		"$" + strings.Repeat("[0,0]", 60):       deep,
		"$..[?(@..[?(@..[?(@..x)])])]":          deep,
		"$.orders[?(@.id in $.orders[*].tags)]": orders(t, 20_000),
		"$.orders[*].tags.append($)":            orders(t, 20_000),
	} {
		if _, err := compile(t, path).Read(nil, root); !errors.Is(err, errTooMuch) {
			t.Errorf("%.40s: %v", path, err)
		}
	}
}

func TestOrdinaryPathsNeedOnlyTheirShareOfPasses(t *testing.T) {
	root := orders(t, 5000)
	for _, path := range []string{"$..*", "$..price.sum()", "$..[?(@.id == 2)]", "$.orders[?(@.price > $..price.avg())]"} {
		r := &run{root: root} // without the free steps, as for a huge document
		if v, err := r.read(compile(t, path), root, false); v == nil || err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestNumbersCompareExactly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	number := func() (string, *big.Rat) {
		text := fmt.Sprintf("%d.%02de%d", random.IntN(23)-11, random.IntN(3)*10, random.IntN(5)-2)
		exact, _ := new(big.Rat).SetString(text)
		return text, exact
	}
	for range 5000 {
		a, x := number()
		b, y := number()
		if got := compareNumbers(a, b); got != x.Cmp(y) {
			t.Fatalf("%s against %s: %d", a, b, got)
		}
	}
}

func FuzzCompile(f *testing.F) {
	for c := range answers(f, "golden.txt") {
		_, path, _ := strings.Cut(c, " ")
		f.Add(path)
	}
	root := byKey(parse(f, file(f, "documents.json")))["shop"]
	before := root.String()
	f.Fuzz(func(t *testing.T, text string) {
		p, err := Compile(text)
		if err != nil {
			if e, ok := errors.AsType[*SyntaxError](err); !ok || e.Offset < 0 || e.Offset > len(text) {
				t.Fatalf("no position in %v", err)
			}
			return
		}
		if v, _ := p.Read(nil, root); v != nil {
			parse(t, v.String())
		}
		places, _ := p.Locate(nil, root)
		for _, at := range places {
			if at.Value != root && child(at.Parent, at.Index) != at {
				t.Fatalf("%v is not in the document", at)
			}
		}
		if root.String() != before {
			t.Fatal("the document changed")
		}
	})
}

func BenchmarkRead(b *testing.B) {
	for name, path := range map[string]string{"field": "$.orders[3].id", "filter": "$.orders[?(@.price > 5)].id", "scan": "$..price"} {
		for _, n := range []int{25, 250} {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				p, root := compile(b, path), orders(b, n)
				for b.Loop() {
					if v, err := p.Read(nil, root); v == nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
