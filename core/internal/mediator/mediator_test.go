package mediator_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/view"
	"github.com/esb/esb/sdk"
)

const (
	xmlType, jsonType, soap11Type, soap12Type = "application/xml", "application/json", "text/xml", "application/soap+xml"

	ns11 = `xmlns:soapenv="http://schemas.xmlsoap.org/soap/envelope/"`
	ns12 = `xmlns:soapenv="http://www.w3.org/2003/05/soap-envelope"`
	// hostile has all that could end a value in XML, JSON, a URL, a header or a log line.
	hostile = "a\"'<b>&]]>\\ $1 ${x}{},\n#?/"
)

func envelope(ns, body string) string {
	return `<soapenv:Envelope ` + ns + `><soapenv:Body>` + body + `</soapenv:Body></soapenv:Envelope>`
}

// change is a request, mediators, and the answer that <respond/> then gives.
type change struct{ mediators, inType, in, outType, out string }

func run(t *testing.T, more string, cases map[string]change) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			bus := bustest.Start(t, more+bustest.Proxy(c.mediators+`<respond/>`))
			var headers []string
			if c.inType == soap11Type {
				headers = []string{"SOAPAction", `"urn:a"`}
			}
			got := bus.Post(c.inType, c.in, headers...)
			if c.outType == "fault" {
				if got.Status != 500 || !strings.Contains(bus.Log(), c.out) {
					t.Errorf("got %d %s, want a fault with %q in\n%s", got.Status, got.Body, c.out, bus.Log())
				}
			} else if got.Body != c.out || got.Header.Get("Content-Type") != c.outType {
				t.Errorf("got %d %s\n%s\nwant %s\n%s\n%s", got.Status, got.Header.Get("Content-Type"), got.Body, c.outType, c.out, bus.Log())
			}
		})
	}
}

func TestExpressionsHaveSynapsesValues(t *testing.T) {
	t.Setenv("ESB_TEST_VALUE", "from env")
	const order = `<o:order xmlns:o="urn:o" id="7"><o:item> tea </o:item><o:item>pot</o:item><o:box><o:lid/></o:box></o:order>`
	const object = `{"b":1.50,"a":{"z":null,"y":[1,"two"]},"1st":"x","$ref":"y","it's":true,"big":12345678901234567890}`
	for _, c := range [][4]string{
		{xmlType, order, `//p:item[1]`, `tea`},
		{xmlType, order, `//p:item`, `<o:item xmlns:o="urn:o"> tea </o:item><o:item xmlns:o="urn:o">pot</o:item>`},
		{xmlType, order, `//p:item/text()`, ` tea pot`},
		{xmlType, order, `$body/p:order/p:box`, `<o:box xmlns:o="urn:o"><o:lid/></o:box>`},
		{xmlType, order, `/p:order`, ``},
		{xmlType, order, `s11:Body/p:order/@id + 1`, `8`},
		{xmlType, order, `json-eval($.order.item[1])`, `pot`},
		{xmlType, order, `json-eval($.order)`, `{"@id":7,"item":[" tea ","pot"],"box":{"lid":null}}`},
		{soap12Type, envelope(ns12, `<a>1</a>`), `concat(local-name($env), //a, get-property('MESSAGE_FORMAT'))`, `Envelope1soap12`},
		{jsonType, object, `json-eval($.a)`, `{"z":null,"y":[1,"two"]}`},
		{jsonType, object, `json-eval($.b)`, `1.50`},
		{jsonType, object, `json-eval($.big)`, `12345678901234567890`},
		{jsonType, object, `json-eval($.a.z)`, `null`},
		{jsonType, object, `json-eval($.absent)`, ``},
		{jsonType, object, `json-eval($.{$ctx:key})`, `true`},
		{jsonType, object, `json-eval($['{$ctx:key}'])`, `true`},
		{jsonType, object, `json-eval($.a.y[{$ctx:n}])`, `two`},
		{jsonType, object, `json-eval($ctx:held.k[0])`, `v`},
		{jsonType, object, `concat(//jsonObject/a/y[2], //_JsonReader_PD_1st, //_JsonReader_PS_ref)`, `twoxy`},
		{jsonType, `[1,[2]]`, `$body/*`, `<jsonArray><jsonElement>1</jsonElement><jsonElement><jsonElement>2</jsonElement></jsonElement></jsonArray>`},
		{"text/plain", "a < b", `$body/*[local-name()='text']`, `a < b`},
		{"application/x-www-form-urlencoded", "a=1+2&b=%26", `concat(//xformValues/a, //b)`, `1 2&`},
		{xmlType, `<broken`, `concat($trp:x-trace, $url:Q, $axis2:HTTP_METHOD, $ctx:unset, get-property('axis2', 'messageType'))`, `ta bPOSTapplication/xml`},
		{xmlType, `<broken`, `$ctx:tree/leaf/@n`, `3`},
		{xmlType, `<broken`, `$ctx:unset = '' or $ctx:unset != ''`, `false`},
		{xmlType, `<broken`, `concat(get-property('text'), get-property('xml')/v, get-property('env', 'ESB_TEST_VALUE'))`, `entry9from env`},
		{xmlType, `<broken`, `get-property('To')`, `/services/P?q=a+b`},
		{xmlType, `<broken`, `string-length(get-property('SYSTEM_DATE', 'yyyy-MM-dd HH:mm:ss.SSS'))`, `23`},
		{xmlType, `<broken`, `concat(base64Encode('é', 'ISO-8859-1'), base64Decode('w6k='), url-encode('a b&amp;'), fn:upper-case('x'))`, `6Q==éa%20b%26X`},
		{xmlType, `<broken`, `hmac-generate('what do ya want for nothing?', 'Jefe')`, `effcdf6ae5eb2fa2d27416d5f184df9c259a7c79`},
	} {
		bus := bustest.Start(t, `<localEntry key="text"> entry </localEntry><localEntry key="xml"><e><v>9</v></e></localEntry>`+bustest.Proxy(`
			<property name="key" value="it's"/><property name="n" value="1"/><property name="held" value='{"k":["v"]}'/>
			<property name="tree"><tree><leaf n="3"/></tree></property>
			<payloadFactory media-type="text"><format>$1</format><args><arg xmlns:p="urn:o" expression="`+c[2]+`"/></args></payloadFactory><respond/>`))
		if got := bus.Do("POST", "/services/P?q=a+b", c[1], "Content-Type", c[0], "X-Trace", "t"); got.Body != c[3] {
			t.Errorf("%s = %q, want %q\n%s", c[2], got.Body, c[3], bus.Log())
		}
	}
}

func say(text string) string {
	return `<payloadFactory media-type="text"><format>` + text + `</format></payloadFactory>`
}

func TestFilterAndSwitchChooseByTheWholeValue(t *testing.T) {
	arms := `<then>` + say("yes") + `</then><else sequence="no"/></filter>`
	cases := `<case regex="I.">` + say("short") + `</case><case regex="(?i)\p{Alpha}+">` + say("word") + `</case><case regex="IBM">` + say("late") + `</case><default>` + say("other") + `</default></switch>`
	run(t, `<sequence name="no">`+say("no")+`</sequence>`, map[string]change{
		"xpath":         {`<filter xpath="//n > 5">` + arms, xmlType, `<n>6</n>`, "text/plain", "yes"},
		"no match":      {`<filter xpath="//m">` + arms, xmlType, `<n>6</n>`, "text/plain", "no"},
		"part of it":    {`<filter source="//n" regex="b">` + arms, xmlType, `<n>abc</n>`, "text/plain", "no"},
		"null":          {`<filter source="$ctx:unset" regex=".*">` + arms, xmlType, `<n/>`, "text/plain", "no"},
		"json true":     {`<filter xpath="json-eval($.ok)">` + arms, jsonType, `{"ok":true}`, "text/plain", "yes"},
		"json other":    {`<filter xpath="json-eval($.ok)">` + arms, jsonType, `{"ok":1}`, "text/plain", "no"},
		"keeps bytes":   {`<filter xpath="//m">` + say("x") + `</filter>`, xmlType, "<n  a='1' ></n>\n", xmlType, "<n  a='1' ></n>\n"},
		"first case":    {`<switch source="json-eval($.s)">` + cases, jsonType, `{"s":"IBM"}`, "text/plain", "word"},
		"default":       {`<switch source="//s">` + cases, xmlType, `<s>IBM 2</s>`, "text/plain", "other"},
		"sequence key":  {`<sequence key="{//s}"/>`, xmlType, `<s>no</s>`, "text/plain", "no"},
		"unknown key":   {`<sequence key="{//s}"/>`, xmlType, `<s>zz</s>`, "fault", "no sequence"},
		"pattern group": {`<property name="g" expression="//s" pattern="(\w+)-(\d+)" group="2" type="INTEGER"/><filter xpath="$ctx:g = 7">` + arms, xmlType, `<s>a-007</s>`, "text/plain", "yes"},
		"null keeps":    {`<property name="g" value="1"/><property name="g" expression="$ctx:unset"/><filter xpath="$ctx:g = 1">` + arms, xmlType, ``, "text/plain", "yes"},
	})
}

func factory(kind, format string, args ...string) string {
	return `<payloadFactory media-type="` + kind + `"><format>` + format + `</format><args><arg ` + strings.Join(args, `/><arg `) + `/></args></payloadFactory>`
}

func TestPayloadFactoryKeepsAValueAValue(t *testing.T) {
	const text, v = "text/plain", `expression="$body/*/text()"`
	run(t, `<localEntry key="f"><a>$1</a></localEntry>`, map[string]change{
		"into XML": {factory("xml", `<a b="$1">$1<![CDATA[$2]]></a>`, v, `value="&lt;i/>"`), text, hostile, xmlType,
			`<a b="a&quot;'&lt;b>&amp;]]>\ $1 ${x}{},&#xA;#?/">a"'&lt;b&gt;&amp;]]&gt;\ $1 ${x}{},` + "\n" + `#?/<![CDATA[<i/>]]></a>`},
		"into JSON": {factory("json", `{"in":"x$1","bare":$1}`, v), text, hostile, jsonType,
			`{"in":"xa\"'<b>&]]>\\ $1 ${x}{},\n#?/","bare":"a\"'<b>&]]>\\ $1 ${x}{},\n#?/"}`},
		"a list is no two items": {factory("json", `[$1]`, v), text, `1,2`, jsonType, `["1,2"]`},
		"JSON in a string":       {factory("json", `{"a":"$1"}`, v), text, `{"b":1}`, jsonType, `{"a":"{\"b\":1}"}`},
		"JSON text":              {factory("json", `[$1,$2]`, `expression="parse-json($body)"`, v), text, `{"b":1}`, jsonType, `[{"b":1},"{\"b\":1}"]`},
		"JSON values": {factory("json", `[$1,$2,$3,$4,"$5"]`, `evaluator="json" expression="$.o"`, `expression="json-eval($.n)"`, `expression="json-eval($.s)"`, `expression="$ctx:unset"`, `value="a&amp;b"`),
			jsonType, `{"o":{"b":1,"a":2},"n":1.10,"s":"[1]"}`, jsonType, `[{"b":1,"a":2},1.10,"[1]",null,"a&b"]`},
		"XML to JSON":   {factory("json", `{"a":$1}`, `expression="//b"`), xmlType, `<r><b><c>1</c><c>01</c></b></r>`, jsonType, `{"a":{"b":{"c":[1,"01"]}}}`},
		"JSON to XML":   {factory("xml", `<a>$1$2</a>`, `expression="json-eval($)"`, `expression="json-eval($.s)"`), jsonType, `{"s":"<i/>"}`, xmlType, `<a><s>&lt;i/&gt;</s>&lt;i/&gt;</a>`},
		"markup":        {factory("xml", `<a xmlns="urn:a">$1$2</a>`, `expression="//b"`, `expression="//b" literal="true"`), xmlType, `<r><b><c/></b></r>`, xmlType, `<a xmlns="urn:a"><b xmlns=""><c/></b>&lt;b&gt;&lt;c/&gt;&lt;/b&gt;</a>`},
		"all of it":     {factory("xml", `$1`, `expression="//b"`), xmlType, `<r><b><c/></b></r>`, xmlType, `<b><c/></b>`},
		"a price":       {factory("text", `$1 for $10`, `value="x"`), xmlType, `<broken`, text, `x for $10`},
		"from an entry": {`<payloadFactory><format key="f"/><args><arg value="1"/></args></payloadFactory>`, jsonType, `{}`, xmlType, `<a>1</a>`},
		"SOAP stays SOAP": {factory("xml", `<a>$1</a>`, `value="1"`), soap12Type, `<e:Envelope xmlns:e="http://www.w3.org/2003/05/soap-envelope"><e:Header><h/></e:Header><e:Body><old/></e:Body></e:Envelope>`,
			soap12Type, `<soapenv:Envelope ` + ns12 + `><soapenv:Header><h/></soapenv:Header><soapenv:Body><a>1</a></soapenv:Body></soapenv:Envelope>`},
		"a whole envelope": {factory("xml", envelope(ns11, `<a>$1</a>`), `value="1"`), soap11Type, envelope(ns11, `<old/>`), soap11Type, envelope(ns11, `<a>1</a>`)},
		"two roots":        {factory("xml", `<a/><b>$1</b>`, `value="1"`), xmlType, `<r/>`, "fault", "side by side"},
	})
}

func enrich(source, target string) string { return `<enrich>` + source + target + `</enrich>` }

func TestEnrichChangesOnlyItsTarget(t *testing.T) {
	const doc, object = `<r xmlns:n="urn:n"><a id="1">x</a><n:b t="n:T"/></r>`, `{"a":1.0,"l":[1],"o":{"k":"v"}}`
	const inline = `<source type="inline"><i/></source>`
	save := func(kind string) string {
		return enrich(`<source type="`+kind+`"/>`, `<target type="property" property="p"/>`)
	}
	restore := func(kind string) string {
		return enrich(`<source type="property" property="p"/>`, `<target type="`+kind+`"/>`)
	}
	run(t, `<localEntry key="e"><fromEntry/></localEntry>`, map[string]change{
		"replace":   {enrich(inline, `<target xpath="//a"/>`), xmlType, doc, xmlType, `<r xmlns:n="urn:n"><i/><n:b t="n:T"/></r>`},
		"child":     {enrich(`<source type="inline" key="e"/>`, `<target type="body" action="child"/>`), xmlType, `<r/>`, xmlType, `<r><fromEntry/></r>`},
		"sibling":   {enrich(inline, `<target xpath="/*/*/r/*" action="sibling"/>`), xmlType, `<r><a/><b/></r>`, xmlType, `<r><a/><i/><b/></r>`},
		"text":      {enrich(`<source type="inline">a &lt; b</source>`, `<target xpath="//a"/>`), xmlType, `<r><a>x</a></r>`, xmlType, `<r><a>a &lt; b</a></r>`},
		"attribute": {enrich(`<source xpath="//a/text()"/>`, `<target xpath="//a/@id"/>`), xmlType, `<a id="1">x</a>`, xmlType, `<a id="x">x</a>`},
		"move":      {enrich(`<source xpath="//a" clone="false"/>`, `<target xpath="//b" action="child"/>`), xmlType, `<r><a/><b/></r>`, xmlType, `<r><b><a/></b></r>`},
		"to body":   {enrich(`<source xpath="//*[@t]"/>`, `<target type="body"/>`), xmlType, doc, xmlType, `<n:b t="n:T" xmlns:n="urn:n"/>`},
		"no target": {enrich(inline, `<target xpath="//absent"/>`), xmlType, doc, "fault", "target matches nothing"},
		"no source": {enrich(`<source xpath="//absent"/>`, `<target type="body"/>`), xmlType, doc, "fault", "source matches nothing"},
		"no Body":   {enrich(inline, `<target xpath="$body"/>`), xmlType, doc, "fault", "without its Body"},

		"XML body comes back":        {save("body") + say("x") + restore("body"), xmlType, doc, xmlType, doc},
		"JSON body comes back":       {save("body") + say("x") + restore("body"), jsonType, object, jsonType, object},
		"SOAP envelope comes back":   {save("envelope") + say("x") + restore("envelope"), soap11Type, envelope(ns11, doc), soap11Type, envelope(ns11, doc)},
		"an unchanged body is exact": {save("envelope") + restore("envelope"), jsonType, `{ "zip": "12345", "l": [] }`, jsonType, `{ "zip": "12345", "l": [] }`},

		"a replaced body comes back exact": {save("envelope") + say("x") + restore("envelope"), jsonType, `{ "zip": "12345", "l": [] }`, jsonType, `{ "zip": "12345", "l": [] }`},
		"JSON remove two":                  {enrich(`<source xpath="json-eval($.a, $.l)"/>`, `<target type="body" action="remove"/>`), jsonType, object, jsonType, `{"o":{"k":"v"}}`},
		"JSON into a property":             {save("body") + enrich(`<source type="inline">{"z":1}</source>`, `<target type="property" property="p" action="child"/>`) + restore("body"), jsonType, `{"a":1}`, jsonType, `{"a":1,"z":1}`},
		"JSON replace":                     {enrich(`<source type="inline">{"n":1}</source>`, `<target xpath="json-eval($.o.k)"/>`), jsonType, object, jsonType, `{"a":1.0,"l":[1],"o":{"k":{"n":1}}}`},
		"JSON child":                       {enrich(`<source xpath="json-eval($.a)" clone="false"/>`, `<target xpath="json-eval($.l)" action="child"/>`), jsonType, object, jsonType, `{"l":[1,1.0],"o":{"k":"v"}}`},
		"JSON merge":                       {enrich(`<source type="inline">{"a":2,"z":3}</source>`, `<target xpath="json-eval($)" action="child"/>`), jsonType, object, jsonType, `{"a":2,"l":[1],"o":{"k":"v"},"z":3}`},
		"JSON string":                      {`<property name="p" value='7", "x'/>` + enrich(`<source type="property" property="p"/>`, `<target xpath="json-eval($.l[0])" action="sibling"/>`), jsonType, `{"l":[1,2]}`, jsonType, `{"l":[1,"7\", \"x",2]}`},
		"JSON remove":                      {enrich(`<source xpath="json-eval($..k)"/>`, `<target type="body" action="remove"/>`), jsonType, object, jsonType, `{"a":1.0,"l":[1],"o":{}}`},
		"JSON rename":                      {enrich(`<source type="inline">b</source>`, `<target type="key" xpath="json-eval($.a)"/>`), jsonType, object, jsonType, `{"b":1.0,"l":[1],"o":{"k":"v"}}`},
	})
}

func messageType(contentType string) string {
	return `<property name="messageType" value="` + contentType + `" scope="axis2"/>`
}

func TestMessageTypeConvertsOnTheWayOut(t *testing.T) {
	run(t, "", map[string]change{
		"XML to JSON":                {messageType(jsonType) + `<filter xpath="not(//n)"><drop/></filter>`, xmlType, `<r a="x"><n>1</n><n>007</n><t>true</t><e/></r>`, jsonType, `{"r":{"@a":"x","n":[1,"007"],"t":true,"e":null}}`},
		"JSON to XML":                {messageType(xmlType), jsonType, `{"a b":[1,2],"c":{"@d":"e","$":"<"}}`, xmlType, `<jsonObject><a_JsonReader_32_b>1</a_JsonReader_32_b><a_JsonReader_32_b>2</a_JsonReader_32_b><c d="e">&lt;</c></jsonObject>`},
		"and back":                   {messageType(jsonType), xmlType, `<jsonObject><_JsonReader_PD_1>x</_JsonReader_PD_1><l><jsonElement>1</jsonElement></l></jsonObject>`, jsonType, `{"1":"x","l":[1]}`},
		"label first":                {`<property name="ContentType" value="application/json" scope="axis2"/>` + messageType(jsonType), xmlType, `<a>1</a>`, jsonType, `{"a":1}`},
		"same kind":                  {messageType(jsonType), jsonType, `{ "a" : 1e3 }`, jsonType, `{ "a" : 1e3 }`},
		"SOAP to XML":                {messageType(xmlType), soap11Type, envelope(ns11, `<a/>`), xmlType, `<a/>`},
		"XML to SOAP":                {messageType(soap12Type), xmlType, `<a/>`, soap12Type, envelope(ns12, `<a/>`)},
		"JSON to form":               {messageType("application/x-www-form-urlencoded"), jsonType, `{"a":"1 &2"}`, "application/x-www-form-urlencoded", `a=1+%262`},
		"charset is kept":            {messageType("application/vnd.a+xml"), xmlType + "; charset=ISO-8859-1", "<a>\xe9</a>", "application/vnd.a+xml; charset=ISO-8859-1", "<a>\xe9</a>"},
		"text as a form":             {say("a=1") + messageType("application/x-www-form-urlencoded"), xmlType, ``, "application/x-www-form-urlencoded", `a=1`},
		"a boundary is kept":         {messageType("multipart/form-data"), "multipart/form-data; boundary=b", `--b--`, "multipart/form-data; boundary=b", `--b--`},
		"to multipart":               {messageType("multipart/form-data"), xmlType, `<a/>`, "fault", "cannot convert"},
		"an envelope labelled later": {factory("xml", envelope(ns11, `<a>$1</a>`), `value="1"`) + `<header name="Content-Type" scope="transport" value="text/xml"/>`, jsonType, `{}`, soap11Type, envelope(ns11, `<a>1</a>`)},
		"broken":                     {messageType(jsonType), xmlType, `<a>`, "fault", "code=601000"},
	})
}

func TestMakeFaultAnswers500InTheVersionAskedFor(t *testing.T) {
	parts := `<code xmlns:t="urn:t" value="t:Bad"/><reason expression="concat('no ', $trp:Content-Type)"/><detail>why</detail></makefault>`
	run(t, "", map[string]change{
		"as the message": {`<makefault>` + parts, soap11Type, `<broken`, soap11Type, envelope(ns11,
			`<soapenv:Fault><faultcode xmlns:ns="urn:t">ns:Bad</faultcode><faultstring>no text/xml</faultstring><detail>why</detail></soapenv:Fault>`)},
		"1.2": {`<makefault version="soap12"><reason value="r"/></makefault>`, xmlType, `<a/>`, soap12Type, envelope(ns12,
			`<soapenv:Fault><soapenv:Code><soapenv:Value>soapenv:Receiver</soapenv:Value></soapenv:Code><soapenv:Reason><soapenv:Text xml:lang="en">r</soapenv:Text></soapenv:Reason></soapenv:Fault>`)},
		"pox":  {`<makefault version="pox">` + parts, xmlType, `<a/>`, xmlType, `<Exception>why</Exception>`},
		"JSON": {`<makefault>` + parts, jsonType, `{}`, jsonType, `{"Exception":"why"}`},
	})
	for before, want := range map[string]int{``: 500, `<property name="FAULTS_AS_HTTP_200" value="true" scope="axis2"/>`: 200} {
		bus := bustest.Start(t, bustest.Proxy(before+`<makefault response="true">`+parts+`<send/>`))
		if got := bus.Post(xmlType, `<a/>`); got.Status != want {
			t.Errorf("%s: status %d, want %d", before, got.Status, want)
		}
	}
}

func TestHeadersAndLogLinesKeepAValueAValue(t *testing.T) {
	run(t, "", map[string]change{
		"SOAP headers": {`<header xmlns:h="urn:h" name="h:old" action="remove"/><header xmlns:h="urn:h" name="h:new" expression="//a"/><header><x:y xmlns:x="urn:x"/></header>`, soap11Type,
			`<soapenv:Envelope ` + ns11 + `><soapenv:Header><old xmlns="urn:h"/></soapenv:Header><soapenv:Body><a>&lt;</a></soapenv:Body></soapenv:Envelope>`, soap11Type,
			`<soapenv:Envelope ` + ns11 + `><soapenv:Header><h:new xmlns:h="urn:h">&lt;</h:new><x:y xmlns:x="urn:x"/></soapenv:Header><soapenv:Body><a>&lt;</a></soapenv:Body></soapenv:Envelope>`},
		"a bad header name": {`<property name="{//a}" value="1" scope="transport"/>`, xmlType, `<a>x: y</a>`, "fault", "no HTTP header name"},
	})
	bus := bustest.Start(t, bustest.Proxy(`<header name="X-Out" scope="transport" expression="json-eval($.v)"/>
		<log level="full" separator=" | "><property name="v" expression="json-eval($.v)"/><property name="u" expression="$ctx:unset"/></log><respond/>`))
	got := bus.Post(jsonType, `{"v":"a\r\nX-Evil: 1"}`)
	if got.Header.Get("X-Out") != "a  X-Evil: 1" || got.Header["X-Evil"] != nil {
		t.Errorf("headers: %v", got.Header)
	}
	if log := bus.Log(); strings.Count(log, "\n") != 1 || !strings.Contains(log, `Direction: request | v = a\r\nX-Evil: 1 | u = null | Payload: {`) {
		t.Errorf("log: %s", log)
	}
}

func TestAFormIsLoggedAsItCame(t *testing.T) {
	bus := bustest.Start(t, bustest.Proxy(`<log level="full"/>`))
	if bus.Post("application/x-www-form-urlencoded", "hello world"); !strings.Contains(bus.Log(), "Payload: hello world") {
		t.Errorf("log: %s", bus.Log())
	}
}

func TestABodyReadsTheSameInAnyEncoding(t *testing.T) {
	bus := bustest.Start(t, bustest.Proxy(factory("json", `"$1"`, `expression="//a"`)+`<respond/>`))
	wide := func(order unicode.Endianness, bom unicode.BOMPolicy, text string) string {
		out, _ := unicode.UTF16(order, bom).NewEncoder().String(text)
		return out
	}
	latin1, _ := charmap.ISO8859_1.NewEncoder().String(`<?xml version="1.0" encoding="ISO-8859-1"?><a>é</a>`)
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	fmt.Fprint(zipper, `<a>é</a>`)
	zipper.Close()
	for name, c := range map[string][]string{
		"BOM":           {xmlType, "\ufeff<a>é</a>"},
		"JSON BOM":      {jsonType, "\ufeff" + `{"a":"é"}`},
		"declared":      {xmlType, latin1},
		"header":        {jsonType + "; charset=iso-8859-1", "{\"a\":\"\xe9\"}"},
		"UTF-16":        {xmlType, wide(unicode.LittleEndian, unicode.UseBOM, `<?xml version="1.0" encoding="UTF-16"?><a>é</a>`)},
		"UTF-16 no BOM": {jsonType + "; charset=UTF-16BE", wide(unicode.BigEndian, unicode.IgnoreBOM, `{"a":"é"}`)},
		"gzip":          {xmlType, packed.String(), "Content-Encoding", "gzip"},
	} {
		got := bus.Post(c[0], c[1], c[2:]...)
		if got.Body != `"é"` || got.Header["Content-Encoding"] != nil || strings.Contains(strings.ToLower(got.Header.Get("Content-Type")), "-1") {
			t.Errorf("%s: %+v\n%s", name, got, bus.Log())
		}
	}
}

func TestContentEncodingAlwaysTellsTheTruth(t *testing.T) {
	packed := bustest.Start(t, bustest.Proxy(`<header name="Content-Encoding" scope="transport" value="gzip"/><respond/>`)).Post(jsonType, `{"a":1}`)
	plain := bustest.Start(t, bustest.Proxy(`<header name="Content-Encoding" scope="transport" action="remove"/><respond/>`)).Post(jsonType, packed.Body, "Content-Encoding", "gzip")
	if !strings.HasPrefix(packed.Body, "\x1f\x8b") || plain.Body != `{"a":1}` || plain.Header["Content-Encoding"] != nil {
		t.Errorf("packed %+v, then plain %+v", packed, plain)
	}
}

func TestABodyThatDoesNotParseIsAFaultOnlyWhenLookedInto(t *testing.T) {
	const send = `<send><endpoint><address uri="$BACKEND"/></endpoint></send>`
	var bomb bytes.Buffer
	zipper := gzip.NewWriter(&bomb)
	fmt.Fprint(zipper, "<a>"+strings.Repeat(" ", bustest.MaxBody)+"</a>")
	zipper.Close()
	for name, c := range map[string][]string{
		"unclosed": {xmlType, `<a>`}, "two roots": {xmlType, `<a/><b/>`}, "junk": {xmlType, `<a/>x`}, "text": {xmlType, `x`},
		"prefix": {xmlType, `<p:a/>`}, "attribute": {xmlType, `<a b="1" b="2"/>`}, "no Body": {soap11Type, `<soapenv:Envelope ` + ns11 + `/>`},
		"DOCTYPE": {xmlType, `<!DOCTYPE a [<!ENTITY e SYSTEM "file:///absent">]><a>&e;</a>`},
		"deep":    {xmlType, strings.Repeat("<a>", 100_000)}, "deep JSON": {jsonType, strings.Repeat("[", 100_000)},
		"JSON": {jsonType, `{"a":}`}, "Latin-1": {jsonType, "\"\xe9\""}, "bomb": {xmlType, bomb.String(), "Content-Encoding", "gzip"},
	} {
		blind := bustest.Start(t, bustest.Proxy(`<filter xpath="$trp:X = 1"><drop/></filter><log/>`+send))
		if blind.Post(c[0], c[1], c[2:]...).Status != 200 || blind.Received()[0].Body != c[1] {
			t.Errorf("%s: not passed through: %s", name, blind.Log())
		}
		looking := bustest.Start(t, `<messageStore name="s" class="durable"/><sequence name="fault"><log level="full"/><store messageStore="s"/></sequence>`+
			bustest.Proxy(`<filter xpath="//a"/>`+send))
		looking.Post(c[0], c[1], c[2:]...)
		if kept := looking.Stored("s"); len(looking.Received()) != 0 || len(kept) != 1 || string(kept[0].Body) != c[1] || view.Of(kept[0]).Property(message.ErrorCode) != "601000" {
			t.Errorf("%s: %.300s", name, looking.Log())
		}
	}
}

func TestAnEndpointsFormatConvertsThereAndBack(t *testing.T) {
	const fault11 = `<soapenv:Fault><faultcode>soapenv:Client</faultcode><faultstring>no</faultstring></soapenv:Fault>`
	for name, c := range map[string]struct{ address, inType, in, sentType, sent, replyType, reply, answer string }{
		"POX to 1.1": {`format="soap11">`, xmlType, `<a/>`, "text/xml; charset=UTF-8", envelope(ns11, `<a/>`), soap11Type, envelope(ns11, `<b/>`), `<b/>`},
		"1.2 to 1.1": {`format="soap11">`, soap12Type + `; action="urn:a"`, envelope(ns12, `<a/>`), "text/xml; charset=UTF-8", envelope(ns11, `<a/>`), soap11Type, envelope(ns11, fault11),
			envelope(ns12, `<soapenv:Fault><soapenv:Code><soapenv:Value>soapenv:Sender</soapenv:Value></soapenv:Code><soapenv:Reason><soapenv:Text xml:lang="en">no</soapenv:Text></soapenv:Reason></soapenv:Fault>`)},
		"1.1 to 1.2": {`format="soap12">`, soap11Type, envelope(ns11, `<a/>`), soap12Type + `; action="urn:a"; charset=UTF-8`, envelope(ns12, `<a/>`), soap12Type, envelope(ns12, `<b/>`), envelope(ns11, `<b/>`)},
		"1.1 to POX": {`format="pox">`, soap11Type, envelope(ns11, `<a/>`), "application/xml; charset=UTF-8", `<a/>`, xmlType, `<b/>`, envelope(ns11, `<b/>`)},
		"same":       {`format="soap11">`, soap11Type, envelope(ns11, `<a />`), soap11Type, envelope(ns11, `<a />`), soap11Type, envelope(ns11, `<b />`), envelope(ns11, `<b />`)},
		"get":        {`format="get">`, jsonType, `{"q":"a&b"}`, "/?q=a%26b", ``, jsonType, `{}`, `{}`},
	} {
		bus := bustest.Start(t, `<endpoint name="e"><address uri="$BACKEND" `+c.address+`</address></endpoint>`+bustest.Proxy(`<send><endpoint key-expression="$trp:X-To"/></send>`))
		bus.Reply(200, c.replyType, c.reply)
		got := bus.Post(c.inType, c.in, "X-To", "e", "SOAPAction", `"urn:a"`)
		sent := bus.Received()[0]
		if sent.Body != c.sent || sent.Header.Get("Content-Type") != c.sentType && sent.URI != c.sentType || got.Body != c.answer {
			t.Errorf("%s: sent %+v\nanswered %+v", name, sent, got)
		}
	}
}

func TestAddressingHeadersAreWrittenAndObeyedOnlyWhereAllowed(t *testing.T) {
	bus := bustest.Start(t, `<messageStore name="s" class="durable"/><sequence name="main"><in><header name="To" expression="get-property('To')"/><send/></in><out><send/></out></sequence>`+
		bustest.Proxy(`<header xmlns:h="urn:h" name="h:key" value="k"/><store messageStore="{$trp:X-Store}"/>`)+
		`<sequence name="later"><send><endpoint><address uri="$BACKEND/to" format="soap11"><enableAddressing/></address></endpoint></send></sequence>`)
	bus.Post(jsonType, `{ "a": 1 }`, "X-Store", "s")
	stored := bus.Stored("s")[0]
	if fault := bus.Inject("later", stored).Failure; fault != nil || string(stored.Body) != `{ "a": 1 }` {
		t.Fatalf("fault %v, stored %s", fault, stored.Body)
	}
	addressed := bus.Received()[0].Body
	if !strings.Contains(addressed, `>k</h:key>`) || !strings.Contains(addressed, bus.Backend+"/to</wsa:To>") {
		t.Fatalf("sent %s", addressed)
	}
	if got := bus.Do("POST", "/", addressed, "Content-Type", soap11Type, "SOAPAction", "a"); got.Status != 500 || len(bus.Received()) != 1 {
		t.Errorf("the caller's To was followed: %+v", got)
	}
	bus.Env.AllowedDestinations = []string{"127.0.0.1"}
	if bus.Do("POST", "/", addressed, "Content-Type", soap11Type, "SOAPAction", "a"); len(bus.Received()) != 2 {
		t.Errorf("an allowed To was not followed: %s", bus.Log())
	}
}

func TestASOAPFaultIsAFaultOnRequest(t *testing.T) {
	for flag, want := range map[string]int{"false": 202, "true": 500} {
		bus := bustest.Start(t, bustest.Proxy(`<property name="OUT_ONLY" value="true"/><property name="FORCE_ERROR_ON_SOAP_FAULT" value="`+flag+`"/>
			<call><endpoint><address uri="$BACKEND"/></endpoint></call>`))
		bus.Reply(200, soap11Type, envelope(ns11, `<soapenv:Fault><faultstring>no stock</faultstring></soapenv:Fault>`))
		if got := bus.Post(xmlType, `<a/>`); got.Status != want || strings.Contains(bus.Log(), "no stock") != (want == 500) {
			t.Errorf("%s: status %d, log %s", flag, got.Status, bus.Log())
		}
	}
}

func target(mediators string) string {
	return `<target><sequence>` + mediators + `</sequence></target>`
}

func TestACloneIsAcceptedOnlyWhenEveryBranchIs(t *testing.T) {
	const ok, full, down = `<store messageStore="ok"/>`, `<store messageStore="full"/>`, `<call><endpoint><address uri="$DOWN"/></endpoint></call>`
	const accepted = `<property name="HTTP_SC" value="202" scope="axis2"/><respond/>`
	for name, c := range map[string]struct {
		in, fault      string
		status, stored int
	}{
		"both stored":                     {in: `<clone>` + target(ok) + target(say("x")+ok) + `</clone>` + ok, status: 202, stored: 2},
		"the parent goes on":              {in: `<clone continueParent="true" iterations="200">` + target(ok) + `</clone>` + ok, status: 202, stored: 201},
		"one fails":                       {in: `<clone>` + target(ok) + target(full) + `</clone>`, status: 503, stored: 1},
		"one fails in order":              {in: `<clone sequential="true">` + target(down) + target(ok) + `</clone>`, status: 500, stored: 1},
		"each copy is rescued":            {in: `<clone>` + target(down) + target(down) + `</clone>`, fault: ok, status: 202, stored: 2},
		"a 200 waits for a store":         {in: `<clone sequential="true">` + target(`<respond/>`) + `<target sequence="keep"/></clone>`, status: 503},
		"a known failure beats an answer": {in: `<clone sequential="true" continueParent="true">` + target(down) + `</clone><respond/>`, status: 500},
		"a 202 waits":                     {in: `<clone sequential="true">` + target(accepted) + target(full) + `</clone>`, status: 503},
		"a handler's branches":            {in: down, fault: `<clone>` + target(`<log/>`) + target(ok) + `</clone>`, status: 202, stored: 1},
		"and their failure":               {in: down, fault: `<clone>` + target(`<drop/>`) + target(full) + `</clone>`, status: 503},
		"endless cloning stops":           {in: `<sequence key="again"/>`, status: 500},
	} {
		t.Run(name, func(t *testing.T) {
			bus := bustest.Start(t, `<messageStore name="ok" class="durable"/><messageStore name="full" class="durable"/>
				<sequence name="keep">`+full+`</sequence>
				<sequence name="again"><clone><target sequence="again"/><target sequence="again"/></clone></sequence>
				<proxy name="P"><target><inSequence>`+c.in+`</inSequence><faultSequence>`+c.fault+`</faultSequence></target></proxy>`)
			bus.Break("full", sdk.ErrFull)
			got, ids := bus.Post("text/plain", "order"), map[string]bool{}
			for _, r := range bus.Stored("ok") {
				ids[r.ID] = true
			}
			if got.Status != c.status || len(ids) != c.stored || strings.Count(bus.Log(), "\n") > 100 {
				t.Errorf("status %d with %d stored, want %d with %d\n%.1000s", got.Status, len(ids), c.status, c.stored, bus.Log())
			}
		})
	}
}

func TestAnAnswerDoesNotWaitForASlowBranch(t *testing.T) {
	bus := bustest.Start(t, bustest.Proxy(`<clone continueParent="true"><target><endpoint><address uri="$BACKEND"/></endpoint></target></clone>`+say("now")+`<respond/>`))
	release := make(chan struct{})
	defer close(release)
	bus.Handle(func(http.ResponseWriter, *http.Request) { <-release })
	if got := bus.Post("text/plain", "order"); got.Body != "now" {
		t.Errorf("got %+v", got)
	}
}
