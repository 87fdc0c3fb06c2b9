package payload

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"github.com/beevik/etree"

	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/xmltree"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// A tree that costs more than it is charged would defeat the account, and one that is charged far
// more would be refused for nothing.
func TestATreeIsChargedAboutWhatItTakes(t *testing.T) {
	const n = 10_000
	inXML := func(content string) string { return "<r>" + strings.Repeat(content, n) + "</r>" }
	inJSON := func(item string) string { return "[" + strings.Repeat(item+",", n) + "0]" }
	for _, c := range []struct {
		name string
		kind Kind
		body string
	}{
		{"empty elements", XML, inXML("<a/>")},
		{"indented XML", XML, inXML("\n  <customer id='7'>Ada Lovelace</customer>")},
		{"attributes", XML, inXML(`<a b="" c = '>' d="" e="" f=""/>`)},
		{"comments", XML, inXML("x<!--'-->x<?p '?>")},
		{"markup in CDATA", XML, inXML("<![CDATA[" + strings.Repeat("<a b=''/>", 20) + "]]>")},
		{"numbers", JSON, inJSON("1")},
		{"objects", JSON, inJSON(`{"id":7,"name":"Ada\n","tags":[]}`)},
		{"keys that are no names", JSON, inJSON(`{"  ?  ":1}`)},
		{"a form", Form, strings.Repeat("a=b&", n)},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := New([]byte(c.body), c.kind.MediaType(), "", 1<<30)
			p.Memory = budget.NewAccount(1<<30, 1<<30).NewClaim()
			var kept []any
			measure := func(what string, build func() (any, error)) {
				heap, held := liveHeap(), p.Memory.Held()
				tree, err := build()
				if err != nil {
					t.Fatal(err)
				}
				kept = append(kept, tree)
				takes, charged := liveHeap()-heap, p.Memory.Held()-held
				if charged < takes*9/10 || charged > takes*4 {
					t.Errorf("%s takes %d bytes, and is charged %d", what, takes, charged)
				}
			}
			if c.kind == JSON {
				measure("the JSON", func() (any, error) { return p.JSON() })
			}
			measure("the XML", func() (any, error) { return p.Envelope() })
			measure("its copy", func() (any, error) { return p.Draft() })
			runtime.KeepAlive(kept)
			runtime.KeepAlive(&p)
		})
	}
}

func TestWhatIsWrittenFitsWhatWasTakenForIt(t *testing.T) {
	pieces := []string{"a", "é", "&", "<", ">", `"`, "'", "\t", "\n", "\r", `\`, "\x01", " "}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		text := func() (s string) {
			for range random.IntN(6) {
				s += strings.Repeat(pieces[random.IntN(len(pieces))], random.IntN(20))
			}
			return s
		}
		envelope := NewEnvelope(XML)
		xmltree.Declare(envelope, "p", "urn:"+text())
		elements := []*etree.Element{Body(envelope).CreateElement("p:order")}
		for i := range random.IntN(10) {
			e := elements[random.IntN(len(elements))].CreateElement("item")
			e.CreateAttr(fmt.Sprint("p:a", i), text())
			e.CreateText(text())
			elements = append(elements, e)
		}
		for _, kind := range []Kind{XML, SOAP12, JSON} {
			p := OfEnvelope(XML, envelope)
			p.Memory = budget.NewAccount(1<<30, 1<<30).NewClaim()
			written, err := p.Write(kind)
			if err != nil || int64(cap(written)) > p.Memory.Held() {
				t.Fatalf("seed %d: %d bytes were taken for %d of %s, with %v", seed, p.Memory.Held(), cap(written), kind.MediaType(), err)
			}
		}
	}
}
