package payload_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/beevik/etree"

	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xmltree"
)

func randomJSON(r *rand.Rand, depth int) *jsontree.Value {
	keys := []string{"a", "b", "", "$", "$x", "@a", "@", "@xmlns", "@a:b", "1st", "a b", "jsonElement", "jsonObject", "_JsonReader_PD_1", "é"}
	scalars := []string{`null`, `true`, `0`, `-1.50e3`, `""`, `" "`, `"12345"`, `"true"`, `"null"`, `"<a/>"`, `"\u0000\r\n"`}
	v := &jsontree.Value{Kind: jsontree.Array}
	switch choice := r.IntN(3); {
	case depth == 0 || choice == 0:
		v, _ = jsontree.Parse([]byte(scalars[r.IntN(len(scalars))]))
	case choice == 1:
		for range r.IntN(3) {
			v.Items = append(v.Items, randomJSON(r, depth-1))
		}
	default:
		v.Kind = jsontree.Object
		for range r.IntN(5) {
			v.Members = append(v.Members, jsontree.Member{Name: keys[r.IntN(len(keys))], Value: randomJSON(r, depth-1)})
		}
	}
	return v
}

func TestAnyJSONComesBackFromItsXMLViewAsItWas(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		v := randomJSON(r, 3)
		view := xmltree.Copy(payload.FromJSON(v))
		if got := payload.ToJSON([]*etree.Element{view}).String(); got != v.String() {
			t.Fatalf("%s came back as %s", v, got)
		}
		if written := xmltree.String(view); strings.Contains(written, "<!") || xmltree.Markup(written) == nil {
			t.Fatalf("%s is written as %s", v, written)
		}
	}
}
