package xpath

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/beevik/etree"
)

var errNoBody = errors.New("no body")

// at is an Env whose context is an element, or an error if that is nil.
type at struct{ element *etree.Element }

func (a at) Context() (Node, error) {
	if a.element == nil {
		return Node{}, errNoBody
	}
	return Node{Token: a.element}, nil
}

func constant(v Value) Function { return func(Env, []Value) (Value, error) { return v, nil } }

var loose = func() *etree.Element {
	e := etree.NewElement("loose")
	e.CreateElement("b").SetText("9")
	return e
}()

var testScope = Scope{
	Namespace: func(prefix string) (string, bool) {
		uri, ok := map[string]string{"m": "urn:m", "d": "urn:d", "in": "urn:inner"}[prefix]
		return uri, ok
	},
	Variable: func(prefix, name string) (Function, error) {
		if prefix != "" {
			return constant(prefix + " " + name), nil
		}
		if v, ok := map[string]Value{"null": nil, "two": 2.0, "loose": NodeSet{{Token: loose}}}[name]; ok {
			return constant(v), nil
		}
		return nil, errors.New("unknown variable")
	},
	Function: func(_, name string, args int) (Function, error) {
		if name != "same" || args != 1 {
			return nil, errors.New("unknown function")
		}
		return func(_ Env, args []Value) (Value, error) { return args[0], nil }, nil
	},
}

func parse(t testing.TB, xml string) *etree.Element {
	t.Helper()
	doc := etree.NewDocument()
	doc.ReadSettings.PreserveCData = true
	if err := doc.ReadFromString(xml); err != nil {
		t.Fatal(err)
	}
	return doc.Root()
}

func compile(t testing.TB, text string) *Expr {
	t.Helper()
	x, err := Compile(text, testScope)
	if err != nil {
		t.Fatal(text, err)
	}
	return x
}

func answer(text string, context *etree.Element) string {
	x, err := Compile(text, testScope)
	if err != nil {
		return err.Error()
	}
	v, err := x.Eval(at{context})
	if err != nil {
		return err.Error()
	}
	return describe(v)
}

func checkAnswers(t *testing.T, context *etree.Element, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		if got := answer(text, context); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestVariablesAndFunctionsNeedNoContext(t *testing.T) {
	checkAnswers(t, nil, map[string]string{
		"$trp:Content-Type": `string "trp Content-Type"`,
		"$ctx:uri.var.id":   `string "ctx uri.var.id"`,
		"$ctx:a:b":          `string "ctx a:b"`,
		"$null":             "null",
		"x:same($null)":     "null",
		"$null/a":           "nodes",
		"$null = ''":        "boolean false",
		"$null != ''":       "boolean false",
		"$null = false()":   "boolean true",
		"fn:count($null)":   "number 0",
		"$two = 2 or //a":   "boolean true",
		"$loose[/loose]/b":  "nodes /1.1.",
		"$loose/..":         "nodes /",
		"$two/a":            "a path or predicate needs nodes, but is given a number",
		"sum($two)":         "sum() needs nodes, but is given a number",
	})
	for _, text := range []string{"//a", "name()", "lang('en')", "same(.)", "1 + count(a)"} {
		if _, err := compile(t, text).Eval(at{}); !errors.Is(err, errNoBody) {
			t.Errorf("%s: got %v, want the Env's error", text, err)
		}
	}
}

func TestVariablesMixWithTheDocument(t *testing.T) {
	checkAnswers(t, parse(t, read(t, "testdata/nested.xml")), map[string]string{
		"sum(($loose | . | $loose)//b)":           "number 30",
		"count(same(//b | $loose) | $loose | /r)": "number 8",
		"count(($loose | .)[//b = 9])":            "number 1",
		"string(//b[$two])":                       `string "4"`,
	})
}

// These answers come from the specification, where the JDK is no safe guide.
func TestSpecificationOverrulesTheJDK(t *testing.T) {
	checkAnswers(t, parse(t, `<!--c--><r xmlns="urn:d" xmlns:p="urn:p" z="1" a="2"><e xmlns=""><![CDATA[]]></e></r>`), map[string]string{
		"string-length('a😀')":                "number 2",
		"substring('a😀b', 2, 1)":             `string "😀"`,
		"round(0.49999999999999994)":         "number 0",
		"--1":                                "number 1",
		"e[1.5]":                             "nodes",
		"e/text()":                           "nodes",
		"count(//namespace::*)":              "number 5",
		"count(namespace::* | namespace::*)": "number 3",
		"e/namespace::p/..":                  "nodes /2.1.",
		"e/preceding::node()":                "nodes /1.",
		"@a | @z":                            "nodes /2.@z /2.@a",
		"@z/following-sibling::node()":       "nodes",
	})
}

func TestBadExpressionsSayWhereAndWhy(t *testing.T) {
	for _, c := range []struct {
		text        string
		offset      int
		says        string
		unsupported bool
	}{
		{"", 0, "the expression ends", false},
		{"//a[b", 5, `expected "]"`, false},
		{"a b", 2, `found "b"`, false},
		{"a/", 2, "expected a name", false},
		{"a = 'b", 4, "no closing '", false},
		{"//x:a", 2, "xmlns:x", false},
		{"sideways::a", 0, "no axis", false},
		{"1 + $nope", 4, "unknown variable", false},
		{"$ctx:", 0, "variable's name", false},
		{" nope()", 1, "unknown function", false},
		{"substring('a')", 0, "2 or 3 arguments, not 1", false},
		{"count('a')", 0, "needs nodes", false},
		{"a | 1", 4, "needs nodes", false},
		{strings.Repeat("(", 5000), MaxNesting + 1, "100 levels", false},
		{strings.Repeat("a", MaxLength+1), MaxLength, "65536 bytes", false},
		{"if (a) then 1 else 2", 0, "XPath 2", true},
		{"for $a in b return $a", 0, "XPath 2", true},
		{"//*:a", 2, "local-name()", true},
		{"a[b eq 1]", 4, "XPath 2", true},
		{"a/string()", 2, "XPath 2", true},
	} {
		_, err := Compile(c.text, testScope)
		var got *SyntaxError
		if !errors.As(err, &got) || got.Offset != c.offset || got.Unsupported != c.unsupported || !strings.Contains(got.Message, c.says) {
			t.Errorf("%.30s: got %#v; want %q at %d", c.text, err, c.says, c.offset)
		}
	}
}

// wide holds n records below a chain of 200 elements.
func wide(t testing.TB, n int) *etree.Element {
	return parse(t, `<r xmlns:m="urn:m" xml:lang="en">`+strings.Repeat("<a>", 200)+
		strings.Repeat(`<a><b>x</b><m:c/></a>`, n)+strings.Repeat("</a>", 200)+"</r>")
}

var onePerRecord = []string{
	"//a[b='x']/m:c", "//a//b", "//b | //a/b", "//b/following-sibling::*[1]", "//b[1]", "//b[lang('en')]",
	"//b/following::m:c", "//m:c/preceding::b", "//a[b]/following-sibling::*[1] | (//a[b])[1]", "//b[. = //b]/..",
}

func TestLargeDocumentsGiveWholeAnswers(t *testing.T) {
	context := wide(t, 3000)
	for _, text := range onePerRecord {
		checkAnswers(t, context, map[string]string{"count(" + text + ")": "number 3000"})
	}
}

func FuzzCompile(f *testing.F) {
	for i, c := range goldenCases(f) {
		if i%8 == 0 {
			f.Add(c.text)
		}
	}
	f.Add("($loose | //@* | //namespace::*)/ancestor-or-self::node()[same($two)]")
	context := parse(f, read(f, "testdata/nested.xml"))
	f.Fuzz(func(t *testing.T, text string) {
		x, err := Compile(text, testScope)
		if err != nil {
			if e := new(*SyntaxError); !errors.As(err, e) || (*e).Offset > len(text) {
				t.Fatalf("bad error %#v", err)
			}
			return
		}
		if strings.Count(text, "[") > 4 {
			return // each nested predicate may multiply the work
		}
		v, _ := x.Eval(at{context})
		nodes, _ := v.(NodeSet)
		// With two trees, a new evaluation may rank them otherwise.
		if !strings.Contains(text, "$loose") && !slices.Equal(nodes, new(evaluation).ordered(nodes)) {
			t.Fatalf("out of order: %s", describe(nodes))
		}
	})
}

func benchmark(b *testing.B, text string, context *etree.Element) {
	x := compile(b, text)
	b.ReportAllocs()
	for b.Loop() {
		if v, err := x.Eval(at{context}); err != nil || !Boolean(v) {
			b.Fatal(v, err)
		}
	}
}

func BenchmarkFieldOf1KiB(b *testing.B) {
	items := strings.Repeat("<m:item><m:name>Bolt</m:name><m:n>12</m:n></m:item>", 19)
	benchmark(b, "//m:field", parse(b, `<m:r xmlns:m="urn:m">`+items+"<m:field>x</m:field></m:r>"))
}

func BenchmarkGrowth(b *testing.B) {
	for i, text := range onePerRecord {
		for _, n := range []int{2000, 20000} {
			b.Run(fmt.Sprintf("case=%d/records=%d", i, n), func(b *testing.B) { benchmark(b, text, wide(b, n)) })
		}
	}
}
