package endpoint

import (
	"encoding/xml"
	"testing"
)

func FuzzXMLThatJoinsABatchIsOneChildOfIt(f *testing.F) {
	for _, seed := range []string{
		`<?xml version="1.0"?><a b="c">d</a>`, `<!-- a --><p:a xmlns:p="b"><![CDATA[</batch>]]></p:a><?b?>`,
		`<a/></batch><batch>`, `<a/><!--`, `<a/><b/>`, `<a/><?xml version="1.0"?>`, `<!DOCTYPE a><a/>`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		text = text[len(xmlDeclaration.Find(text)):]
		if !isPlainXML(nil, text) {
			return
		}
		var batch struct {
			Children []struct{ XMLName xml.Name } `xml:",any"`
		}
		err := xml.Unmarshal([]byte("<batch>"+string(text)+"<next/></batch>"), &batch)
		if err != nil || len(batch.Children) != 2 || batch.Children[1].XMLName != (xml.Name{Local: "next"}) {
			t.Fatalf("%q makes a batch of %v, %v", text, batch.Children, err)
		}
	})
}
