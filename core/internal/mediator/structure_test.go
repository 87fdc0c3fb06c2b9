package mediator_test

import (
	"context"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/sdk"
)

const (
	roleXML  = `<role>admin</role>`
	roleText = `&lt;role&gt;admin&lt;/role&gt;`
	roleJSON = `{"role":"admin"}`
	// roleString is roleJSON as a JSON string.
	roleString = `"{\"role\":\"admin\"}"`
	savedP     = `expression="$ctx:p"`
)

func setP(attributes string) string { return `<property name="p" ` + attributes + `/>` }
func intoXML(arg string) string     { return factory("xml", `<name>$1</name>`, arg) }
func intoJSON(arg string) string    { return factory("json", `{"name":$1}`, arg) }

const bodyFromP = `<enrich><source type="property" property="p"/><target type="body"/></enrich>`

func TestTextFromOutsideStaysTextWhateverItLooksLike(t *testing.T) {
	const asXML, asJSON = `<n>` + roleText + `</n>`, `{"n":` + roleString + `}`
	cases := map[string]change{
		"a JSON string in a property": {setP(`expression="json-eval($.n)"`) + intoJSON(savedP), jsonType, asJSON, jsonType, `{"name":` + roleString + `}`},
		"a JSON string by enrich": {
			setP(`expression="json-eval($.n)"`) + `<enrich><source type="property" property="p"/><target xpath="json-eval($.n)"/></enrich>`,
			jsonType, asJSON, jsonType, asJSON,
		},
		"a JSON string with the type JSON": {setP(`expression="json-eval($.n)" type="JSON"`) + intoJSON(savedP), jsonType, asJSON, jsonType, `{"name":` + roleString + `}`},
		"markup into JSON":                 {intoJSON(`expression="//n"`), xmlType, asXML, jsonType, `{"name":"` + roleXML + `"}`},
		"as a body":                        {setP(`expression="//n"`) + bodyFromP, xmlType, asXML, "fault", "parse-xml"},
		"a pattern":                        {setP(`expression="json-eval($)" pattern=".*:.(.*)..$" group="1"`) + intoXML(savedP), jsonType, `{"n":"<role>admin</role>"}`, xmlType, `<name>` + roleText + `</name>`},
		"callout's source":                 {setP(`expression="//n"`) + `<callout serviceURL="$BACKEND"><source key="p"/></callout>`, xmlType, asXML, "fault", "with XML in it"},
		"aggregate's enclosing element": {
			setP(`expression="//n"`) + `<iterate expression="//n"><target><sequence/></target></iterate>
			<aggregate><onComplete expression="//n" enclosingElementProperty="p"><respond/></onComplete></aggregate>`,
			xmlType, asXML, "fault", "is not one element",
		},
	}
	for _, expression := range []string{
		`//n`, `//n/text()`, `string(//n)`, `concat('', //n)`, `concat(substring(//n, 1, 1), substring(//n, 2))`,
		`normalize-space(//n)`, `base64Decode(base64Encode(//n))`,
	} {
		cases[expression] = change{intoXML(`expression="` + expression + `"`), xmlType, asXML, xmlType, `<name>` + roleText + `</name>`}
	}
	run(t, "", cases)
}

func TestWhatWasStructureAtItsSourceStaysStructure(t *testing.T) {
	const user = `<user>` + roleXML + `</user>`
	const call = `<call-template target="t"><with-param name="doc" value="{$body/*}"/></call-template>`
	run(t, `<localEntry key="entry">`+roleJSON+`</localEntry>
		<template name="t"><parameter name="doc"/><sequence>`+factory("xml", `<a>$1|$2|$3</a>`,
		`expression="$func:doc//role"`, `expression="$func:doc"`, `expression="contains($func:doc, '&lt;role>')"`)+`</sequence></template>`,
		map[string]change{
			"JSON in a STRING":         {setP(`expression="json-eval($)"`) + intoJSON(savedP), jsonType, roleJSON, jsonType, `{"name":` + roleJSON + `}`},
			"JSON in a STRING, to XML": {setP(`expression="json-eval($)"`) + intoXML(savedP), jsonType, roleJSON, xmlType, `<name>` + roleJSON + `</name>`},
			"JSON as a body":           {setP(`expression="json-eval($.a)"`) + bodyFromP, jsonType, `{"a":` + roleJSON + `}`, jsonType, roleJSON},
			"XML in a STRING":          {setP(`expression="$body/*"`) + setP(`expression="string($ctx:p)"`) + intoXML(savedP), xmlType, user, xmlType, `<name>` + user + `</name>`},
			"XML as a body":            {setP(`expression="//user"`) + bodyFromP, xmlType, `<a>` + user + `</a>`, xmlType, user},
			"a path in a STRING":       {setP(`expression="$body/*"`) + intoXML(`expression="$ctx:p/role"`), xmlType, user, xmlType, `<name>admin</name>`},
			"a value":                  {setP(`value="`+roleText+`"`) + intoXML(savedP), xmlType, `<a/>`, xmlType, `<name>` + roleXML + `</name>`},
			"a literal":                {intoXML(`expression="'` + roleText + `'"`), xmlType, `<a/>`, xmlType, `<name>` + roleXML + `</name>`},
			"a local entry":            {intoJSON(`expression="get-property('entry')"`), xmlType, `<a/>`, jsonType, `{"name":` + roleJSON + `}`},
			"a template's argument":    {call, xmlType, user, xmlType, `<a>admin|` + user + `|true</a>`},
		})
}

func TestATemplateCanFollowAPathFromAnyNodesThatItWasGiven(t *testing.T) {
	call := func(value string) string {
		return `<call-template target="t"><with-param name="doc" value="` + value + `"/></call-template>`
	}
	const order = `<order><bay side="left"> 7 </bay></order>`
	run(t, `<template name="t"><parameter name="doc"/><sequence>`+
		factory("text", `$1|$2`, `expression="$func:doc//@side"`, `expression="starts-with($func:doc, '7')"`)+`</sequence></template>`,
		map[string]change{
			"the body":             {call(`{$body}`), xmlType, order, "text/plain", `left|false`},
			"an element with text": {call(`{//bay}`), xmlType, order, "text/plain", `left|true`},
			"no match":             {call(`{//none}`), xmlType, order, "text/plain", `|false`},
		})
}

func TestAnAuthorCanSayThatTextIsStructure(t *testing.T) {
	const asXML, asJSON = `<n>` + roleText + `</n>`, `<n>` + roleJSON + `</n>`
	run(t, "", map[string]change{
		"parse-xml":          {intoXML(`expression="parse-xml(concat('&lt;u>', 'x', '&lt;/u>'))/text()"`), xmlType, asXML, xmlType, `<name>x</name>`},
		"parse-xml, whole":   {intoXML(`expression="parse-xml(//n)"`), xmlType, asXML, xmlType, `<name>` + roleXML + `</name>`},
		"parse-xml, saved":   {setP(`expression="parse-xml(//n)"`) + bodyFromP, xmlType, asXML, xmlType, roleXML},
		"parse-json":         {intoJSON(`expression="parse-json(//n)"`), xmlType, asJSON, jsonType, `{"name":` + roleJSON + `}`},
		"parse-json, to XML": {intoXML(`expression="parse-json(//n)"`), xmlType, asJSON, xmlType, `<name>` + roleXML + `</name>`},
		"parse-json, split":  {`<iterate expression="parse-json(//n)"><target><sequence><respond/></sequence></target></iterate>`, xmlType, `<n>[` + roleJSON + `]</n>`, jsonType, roleJSON},
		"nothing to parse":   {intoJSON(`expression="parse-json(//none)"`), xmlType, asJSON, jsonType, `{"name":null}`},
		"not XML":            {intoXML(`expression="parse-xml(//n)"`), xmlType, asJSON, "fault", "parse-xml()"},
		"not JSON":           {intoXML(`expression="parse-json(//n)"`), xmlType, asXML, "fault", "parse-json()"},
		"the type OM":        {setP(`expression="//n/text()" type="OM"`) + bodyFromP, xmlType, asXML, xmlType, roleXML},
		"the type JSON":      {setP(`expression="//n" type="JSON"`) + bodyFromP, xmlType, asJSON, jsonType, roleJSON},
		"a path into text":   {setP(`expression="//n"`) + intoXML(`expression="json-eval($ctx:p.role)"`), xmlType, asJSON, xmlType, `<name>admin</name>`},
	})
}

func TestAValueFillsItsOwnPlaceInWhatConcatAssembles(t *testing.T) {
	const text = "text/plain"
	concat := func(args string) string { return setP(`expression="concat(` + args + `)"`) }
	const v, q = `$body/*/text()`, `&quot;`
	show := factory("text", `$1`, savedP)
	run(t, "", map[string]change{
		"content":       {concat(`'&lt;a>', `+v+`, '&lt;/a>'`) + bodyFromP, text, `</a><a>&"`, xmlType, `<a>&lt;/a&gt;&lt;a&gt;&amp;"</a>`},
		"an attribute":  {concat(`'&lt;a b=`+q+`', `+v+`, '`+q+`/>'`) + bodyFromP, text, `" c="`, xmlType, `<a b="&quot; c=&quot;"/>`},
		"CDATA":         {concat(`'&lt;a>&lt;![CDATA[', `+v+`, ']]&gt;&lt;/a>'`) + intoXML(`expression="count($ctx:p/*)"`), text, `]]><b/><![CDATA[`, xmlType, `<name>0</name>`},
		"a name":        {concat(`'&lt;', `+v+`, '/>'`) + bodyFromP, text, `a`, xmlType, `<a/>`},
		"no name":       {concat(`'&lt;', `+v+`, '/>'`) + bodyFromP, text, `a b="c"`, "fault", "stands for a name"},
		"a JSON string": {concat(`'{`+q+`a`+q+`:`+q+`', `+v+`, '`+q+`}'`) + bodyFromP, text, `","b":"`, jsonType, `{"a":"\",\"b\":\""}`},
		"a JSON value":  {concat(`'{`+q+`a`+q+`:', `+v+`, '}'`) + bodyFromP, text, `1,"b":2`, jsonType, `{"a":"1,\"b\":2"}`},
		"a number":      {concat(`'{`+q+`a`+q+`:', `+v+`, $ctx:unset, '}'`) + bodyFromP, text, `1.50`, jsonType, `{"a":1.50}`},
		"no value":      {concat(`'{`+q+`a`+q+`:', $ctx:unset, '}'`) + bodyFromP, text, `x`, jsonType, `{"a":""}`},
		"with the type": {setP(`type="JSON" expression="concat('[`+q+`', `+v+`, '`+q+`]')"`) + bodyFromP, text, `a","b`, jsonType, `["a\",\"b"]`},
		"in two steps":  {concat(`'&lt;a>', `+v) + concat(`$ctx:p, '&lt;/a>'`) + bodyFromP, text, `<b/>`, xmlType, `<a>&lt;b/&gt;</a>`},
		"around JSON":   {setP(`expression="json-eval($)"`) + concat(`'[', $ctx:p, ',', $ctx:p, ']'`) + bodyFromP, jsonType, roleJSON, jsonType, `[` + roleJSON + `,` + roleJSON + `]`},
		"around XML":    {setP(`expression="$body/*"`) + concat(`'&lt;a>', $ctx:p, '&lt;/a>'`) + bodyFromP, xmlType, `<b><c/></b>`, xmlType, `<a><b><c/></b></a>`},
		"in a loop": {
			`<foreach expression="//i"><sequence>` + concat(`$ctx:p, '&lt;n>', //i, '&lt;/n>'`) + `</sequence></foreach>` + intoXML(savedP),
			xmlType, `<a><i>&lt;b/></i><i>2</i></a>`, xmlType, `<name><n>&lt;b/&gt;</n><n>2</n></name>`,
		},
		"in a loop, inside a root": {
			setP(`value="&lt;r>"`) + `<foreach expression="//i"><sequence>` + concat(`$ctx:p, '&lt;n>', //i, '&lt;/n>'`) + `</sequence></foreach>` +
				concat(`$ctx:p, '&lt;/r>'`) + bodyFromP,
			xmlType, `<a><i>&lt;b/></i><i>2</i></a>`, xmlType, `<r><n>&lt;b/&gt;</n><n>2</n></r>`,
		},
		"in a loop, with commas": {
			`<foreach expression="//i"><sequence>` + concat(`$ctx:p, $ctx:comma, '{`+q+`n`+q+`:`+q+`', //i, '`+q+`}'`) +
				`<property name="comma" value=","/></sequence></foreach>` + concat(`'[', $ctx:p, ']'`) + bodyFromP,
			xmlType, `<a><i>"}</i><i>2</i><i>3</i></a>`, jsonType, `[{"n":"\"}"},{"n":"2"},{"n":"3"}]`,
		},
		"a label":    {concat(`'[', `+v+`, ']'`) + intoJSON(savedP), text, `1,2`, jsonType, `{"name":"[1,2]"}`},
		"an address": {concat(`'&lt;', `+v+`, '>'`) + show, text, `a&b@c`, text, `<a&b@c>`},
	})
}

func TestAChangedPropertyIsPutBackAsChanged(t *testing.T) {
	const save = `<enrich><source type="body"/><target type="property" property="p"/></enrich>`
	const keep = `<property name="q" expression="$ctx:p"/>`
	const remove = `<enrich><source xpath="json-eval($.secret)"/><target type="property" property="p" action="remove"/></enrich>`
	const add = `<enrich><source type="inline"><b/></source><target type="property" property="p" action="child"/></enrich>`
	run(t, "", map[string]change{
		"remove":             {save + remove + bodyFromP, jsonType, `{"a":1,"secret":2}`, jsonType, `{"a":1}`},
		"add":                {save + add + bodyFromP, xmlType, `<a/>`, xmlType, `<a><b/></a>`},
		"a copy is not":      {save + keep + remove + intoJSON(`expression="$ctx:q"`), jsonType, `{"secret":2}`, jsonType, `{"name":{"secret":2}}`},
		"nor the JSON body":  {save + remove + intoJSON(`expression="json-eval($)"`), jsonType, `{"secret":2}`, jsonType, `{"name":{"secret":2}}`},
		"nor the XML body":   {save + add + intoXML(`expression="count(//b)"`), xmlType, `<a/>`, xmlType, `<name>0</name>`},
		"a path reads it so": {save + intoXML(`expression="json-eval($ctx:p.secret)"`) + remove + intoXML(`expression="json-eval($ctx:p.secret)"`), jsonType, `{"secret":2}`, xmlType, `<name/>`},
	})
}

type copyBodyToP struct{}

func (copyBodyToP) Mediate(_ context.Context, m sdk.Message) error {
	text, err := m.Text()
	m.SetProperty("p", text)
	return err
}

func TestAPluginsPropertyIsText(t *testing.T) {
	plugin := sdk.Plugin{
		Description: sdk.Description{Name: "copy", Kind: sdk.KindMediator},
		NewMediator: func(sdk.Params) (sdk.Mediator, error) { return copyBodyToP{}, nil },
	}
	bus := bustest.Start(t, bustest.Proxy(`<class name="copy"/>`+intoXML(savedP)+`<respond/>`), plugin)
	if got := bus.Post("text/plain", roleXML); got.Body != `<name>`+roleText+`</name>` {
		t.Errorf("got %d %s", got.Status, got.Body)
	}
}
