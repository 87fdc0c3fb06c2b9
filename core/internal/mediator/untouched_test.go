package mediator_test

import (
	"testing"

	"github.com/esb/esb/core/internal/bustest"
)

// fragile has all that a plain conversion to XML and back would retype, reorder or lose.
const fragile = `"zip":"12345","ok":"true","blank":"","none":null,"no":[],"empty":{},"one":["a"],"deep":[[],[1]],"@id":"7","$":"1"`

func TestXPathLeavesTheJSONThatItDoesNotNameAsItWas(t *testing.T) {
	const order = `{` + fragile + `,"items":[{"n":"1",` + fragile + `}],"name":"a"}`
	const rename = `<enrich><source type="inline">b</source><target xpath="//name"/></enrich>`
	foreach := func(steps string) string {
		return `<foreach expression="//items"><sequence>` + steps + `</sequence></foreach>`
	}
	with := func(items, name string) string { return `{` + fragile + `,"items":` + items + `,"name":` + name + `}` }
	const item = `{"n":"1",` + fragile + `}`
	run(t, "", map[string]change{
		"foreach": {foreach(`<property name="p" value="1"/>`), jsonType, order, jsonType, order},
		"foreach with XPath inside": {
			foreach(`<enrich><source type="inline">x</source><target xpath="//n"/></enrich>`),
			jsonType, order, jsonType, with(`[{"n":"x",`+fragile+`}]`, `"a"`),
		},
		"foreach with json-eval inside": {
			foreach(`<enrich><source type="inline">x</source><target xpath="json-eval($.items.n)"/></enrich>`),
			jsonType, order, jsonType, with(`[{"n":"x",`+fragile+`}]`, `"a"`),
		},
		"foreach with a new item": {foreach(factory("json", `{"m":"$1"}`, `expression="//n"`)), jsonType, order, jsonType, with(`[{"m":"1"}]`, `"a"`)},
		"enrich":                  {rename, jsonType, order, jsonType, with(`[`+item+`]`, `"b"`)},
		"enrich with JSON": {
			`<enrich><source xpath="json-eval($.from)"/><target xpath="//to" action="child"/></enrich>`,
			jsonType, `{"from":{"a":["1"],"b":[]},"to":{}}`, jsonType, `{"from":{"a":["1"],"b":[]},"to":{"a":["1"],"b":[]}}`,
		},
		"enrich by way of a property": {
			`<property name="p" expression="//items" type="OM"/><enrich><source type="property" property="p"/><target xpath="//items" action="sibling"/></enrich>`,
			jsonType, order, jsonType, with(`[`+item+`,`+item+`]`, `"a"`),
		},
		"iterate": {
			`<iterate expression="//items"><target><sequence><respond/></sequence></target></iterate>`,
			jsonType, order, jsonType, `{"items":` + item + `}`,
		},
		"iterate with the rest": {
			`<iterate expression="//items" preservePayload="true"><target><sequence><respond/></sequence></target></iterate>`,
			jsonType, order, jsonType, `{` + fragile + `,"name":"a","items":` + item + `}`,
		},
		"aggregate": {
			`<clone><target><sequence/></target><target><sequence/></target></clone>
			<aggregate><onComplete expression="//items"><respond/></onComplete></aggregate>`,
			jsonType, order, jsonType, with(`[`+item+`,`+item+`]`, `"a"`),
		},
		"as XML": {
			`<property name="messageType" value="application/xml" scope="axis2"/>`,
			jsonType, `{"a":"1","b":[],"c":[""]}`, xmlType, `<jsonObject><a>1</a><c/></jsonObject>`,
		},
	})
}

func TestCalloutLeavesTheJSONAroundItsSourceAndTargetAsItWas(t *testing.T) {
	bus := bustest.Start(t, bustest.Proxy(`<callout serviceURL="$BACKEND"><source xpath="//ask"/><target xpath="//ask"/></callout><respond/>`))
	bus.Reply(200, xmlType, `<answer>yes</answer>`)
	got := bus.Post(jsonType, `{`+fragile+`,"ask":{"a":"1"}}`)
	if want := `{` + fragile + `,"answer":"yes"}`; got.Body != want {
		t.Errorf("got %d %s\nwant %s", got.Status, got.Body, want)
	}
}
