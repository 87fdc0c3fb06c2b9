package jsontree

import (
	"reflect"
	"strings"
	"testing"
)

// memberOf returns the last member with a name, or nil. v may be nil.
func memberOf(v *Value, name string) (last *Value) {
	if v == nil {
		return nil
	}
	for _, m := range v.Members {
		if m.Name == name {
			last = m.Value
		}
	}
	return last
}

func FuzzPickAgreesWithParse(f *testing.F) {
	nested := func(depth int) string { return `{"x":` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + `}` }
	for _, seed := range []string{
		sample, ``, `1`, `{}`, `[{"a":{"b":1}}]`, `{"a":1}`, `{"a":{"b":null}}`, `{"a":{"b":[1]}}`, ` { "a" : { "b" : 1.10 } } `,
		`{"a":{"b":1,"b":"é\n"}}`, `{"a":{"b":1},"a":{}}`, `{"\u0061":{"b":true}}`, `{"x":{"a":{"b":1}}}`,
		`{"a":{"b":1}`, `{"a":{"b":1}}x`, "{\"a\":{\"b\":1}}\x00", `{"a":{"b":1},}`, `{"a":{"b":1},"x":[1}}`, `{"a":{"b":1},"x":"\x"}`,
		`{"a":{"b":1},"x":{1}}`, `{"a":{"b":01}}`, nested(MaxDepth - 1), nested(MaxDepth),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		root, err := Parse(text)
		want := memberOf(memberOf(root, "a"), "b")
		got, ok := Pick(text, []string{"a", "b"})
		switch {
		case ok && (err != nil || !reflect.DeepEqual(got, want)):
			t.Fatalf("picked %v; the tree has %v, %v", got, want, err)
		case !ok && err == nil && !strings.Contains(root.String(), `"b":[`) && !strings.Contains(root.String(), `"b":{`):
			t.Fatalf("%v was not picked", want)
		}
	})
}
