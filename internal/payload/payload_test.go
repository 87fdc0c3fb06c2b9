package payload

import (
	"fmt"
	"strings"
	"testing"

	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/xmltree"
)

// Whatever parses is written as something that parses, in every format.
func FuzzConversionsAreWellFormed(f *testing.F) {
	f.Add(`<a xmlns="urn:a" xmlns:p="urn:p" p:b="p:c"><![CDATA[]]]]><![CDATA[>]]><d xmlns=""/><d>1</d></a>`, false)
	f.Add(`<e:Envelope xmlns:e="`+SOAP11Namespace+`"><e:Header><h e:mustUnderstand="1"/></e:Header><e:Body><e:Fault><faultcode>e:Client</faultcode></e:Fault></e:Body></e:Envelope>`, false)
	f.Add(`{"":1,"a:b":[[1],{}],"@x":"<","@x":2,"$":"t","é ":null,"@xmlns":"u"}`, true)
	f.Fuzz(func(t *testing.T, text string, isJSON bool) {
		p := New([]byte(text), map[bool]Kind{true: JSON, false: XML}[isJSON].MediaType(), "", 1<<20)
		if _, err := p.Envelope(); err != nil || p.Empty() {
			return
		}
		for _, kind := range []Kind{SOAP11, SOAP12, XML, JSON} {
			out, err := p.Write(kind)
			if err != nil || len(out) == 0 {
				continue
			}
			if kind == JSON {
				_, err = jsontree.Parse(out)
			} else {
				_, err = xmltree.Parse(out)
			}
			if err != nil && len(text) < xmltree.MaxDepth {
				t.Errorf("as %s: %v\n%s", kind.MediaType(), err, out)
			}
		}
	})
}

func TestOnlyABodyBeyondTheLimitsIsRefused(t *testing.T) {
	var attributes strings.Builder
	for i := range xmltree.MaxAttributes + 1 {
		fmt.Fprintf(&attributes, ` a%d=""`, i)
	}
	for _, c := range []struct {
		kind    Kind
		text    string
		refused bool
	}{
		{JSON, "[" + strings.Repeat("0,", MaxNodes) + "0]", true},
		{JSON, `["` + strings.Repeat("0,", MaxNodes) + `0"]`, false},
		{XML, "<a>" + strings.Repeat("<b/>", MaxNodes) + "</a>", true},
		{XML, "<a" + attributes.String() + "/>", true},
	} {
		if _, err := new(OfText(c.kind, []byte(c.text))).Envelope(); (err != nil) != c.refused {
			t.Errorf("%.20s: %v", c.text, err)
		}
	}
}
