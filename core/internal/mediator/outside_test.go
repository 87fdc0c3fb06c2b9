package mediator_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"maps"
	"math/rand/v2"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/beevik/etree"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/internal/jsontree"
	"github.com/esb/esb/internal/xmltree"
)

// The test in this file takes a value from each source, by each route, into each sink, and compares
// the shape of what the backend gets with what it gets for a harmless word.

// outsideRequest is a request that carries a value. What is left out gets a harmless default.
type outsideRequest struct{ segment, query, header, contentType, body string }

type outsideSource struct {
	name, expression string
	request          func(value string) outsideRequest
	// prelude runs first. If it faults, the rest runs as its handler.
	prelude string
}

func jsonBody(value string) outsideRequest {
	text, _ := json.Marshal(map[string]string{"v": value})
	return outsideRequest{contentType: jsonType, body: string(text)}
}

func xmlBody(format string) func(string) outsideRequest {
	return func(value string) outsideRequest {
		return outsideRequest{contentType: xmlType, body: fmt.Sprintf(format, html.EscapeString(value))}
	}
}

var outsideSources = []outsideSource{
	{name: "a JSON string", expression: `json-eval($.v)`, request: jsonBody},
	{name: "a JSON string by XPath", expression: `//v`, request: jsonBody},
	{name: "an element", expression: `//v`, request: xmlBody(`<r><v>%s</v></r>`)},
	{name: "a text node", expression: `//v/text()`, request: xmlBody(`<r><v>%s</v></r>`)},
	{name: "an attribute", expression: `//@v`, request: xmlBody(`<r v="%s"/>`)},
	{name: "CDATA", expression: `//v`, request: func(v string) outsideRequest {
		return outsideRequest{contentType: xmlType, body: `<v><![CDATA[` + strings.ReplaceAll(v, "]]>", "]]]]><![CDATA[>") + `]]></v>`}
	}},
	{name: "a text body", expression: `$body/*`, request: func(v string) outsideRequest { return outsideRequest{contentType: "text/plain", body: v} }},
	{name: "a form field", expression: `//v`, request: func(v string) outsideRequest {
		return outsideRequest{contentType: "application/x-www-form-urlencoded", body: "v=" + url.QueryEscape(v)}
	}},
	{name: "a header", expression: `$trp:X-In`, request: func(v string) outsideRequest {
		return outsideRequest{header: strings.NewReplacer("\r", " ", "\n", " ").Replace(v)}
	}},
	{name: "a query value", expression: `$url:q`, request: func(v string) outsideRequest { return outsideRequest{query: v} }},
	{name: "query.param", expression: `$ctx:query.param.q`, request: func(v string) outsideRequest { return outsideRequest{query: v} }},
	{name: "uri.var", expression: `get-property('uri.var.in')`, request: func(v string) outsideRequest { return outsideRequest{segment: v} }},
	{name: "a backend's reply", expression: `json-eval($.v)`, request: jsonBody, prelude: `<call><endpoint><address uri="$BACKEND/echo"/></endpoint></call>`},
	{name: "ERROR_MESSAGE", expression: `$ctx:ERROR_MESSAGE`, request: jsonBody, prelude: `<throwError type="E" errorMessage="{json-eval($.v)}"/>`},
}

// outsideRoute takes the value of $IN to where $OUT can read it.
type outsideRoute struct{ name, steps, out string }

const (
	saveIn = `<property name="saved" expression="$IN"/>`
	// $SINK stands for the sink's steps, and $NAME for the name of a sequence and a template that hold them.
	callSink = `<call-template target="t$NAME"><with-param name="v" value="{$IN}"/></call-template>`
)

var outsideRoutes = []outsideRoute{
	{"directly", `$SINK`, `$IN`},
	{"by a property", saveIn + `$SINK`, `$ctx:saved`},
	{"by a store", saveIn + `<store messageStore="queue"/>`, `$ctx:saved`},
	{"by a template", callSink, `$func:v`},
	{"by a template, lazily", strings.Replace(callSink, "{$IN}", "{{$IN}}", 1), `$func:v`},
	{"by concat", saveIn + `$SINK`, `concat('', $ctx:saved, '')`},
	{"in assembled XML", saveIn + `$SINK`, `concat('&lt;a b=&quot;', $ctx:saved, '&quot;>&lt;c>', $ctx:saved, '&lt;/c>&lt;d>&lt;![CDATA[', $ctx:saved, ']]&gt;&lt;/d>&lt;/a>')`},
	{"in assembled JSON, by a store", saveIn + `<property name="json" expression="concat('{&quot;a&quot;:&quot;', $ctx:saved, '&quot;,&quot;b&quot;:', $ctx:saved, '}')"/>
		<store messageStore="queue"/>`, `$ctx:json`},
}

const (
	outArg   = `expression="$OUT"`
	keepOut  = `<property name="uri.var.out" expression="$OUT"/>`
	fromOut  = `<enrich><source type="property" property="uri.var.out"/>`
	someXML  = `<payloadFactory><format><r a="1"><e>1</e></r></format></payloadFactory>`
	someJSON = `<payloadFactory media-type="json"><format>{"e":"1","list":[{"k":"other"}]}</format></payloadFactory>`
	toSink   = `<call><endpoint><address uri="$BACKEND/sink"/></endpoint></call>`
)

var outsideSinks = map[string]string{
	"XML":                 factory("xml", `<a b="$1"><c>$1</c><d><![CDATA[$1]]></d></a>`, outArg) + toSink,
	"JSON":                factory("json", `{"a":"$1","b":$1,"c":[$1]}`, outArg) + toSink,
	"text":                factory("text", `a $1`, outArg) + toSink,
	"XML sent as JSON":    factory("xml", `<a><c>$1</c></a>`, outArg) + `<property name="messageType" value="application/json" scope="axis2"/>` + toSink,
	"XML sent as a form":  factory("xml", `<a><c>$1</c></a>`, outArg) + `<property name="messageType" value="application/x-www-form-urlencoded" scope="axis2"/>` + toSink,
	"enrich an element":   keepOut + someXML + fromOut + `<target xpath="//e" action="child"/></enrich>` + toSink,
	"enrich an attribute": keepOut + someXML + fromOut + `<target xpath="//@a"/></enrich>` + toSink,
	"enrich JSON":         keepOut + someJSON + fromOut + `<target xpath="json-eval($.e)"/></enrich>` + toSink,
	"enrich JSON's view":  keepOut + someJSON + fromOut + `<target xpath="//e"/></enrich>` + toSink,
	"a header":            `<header name="X-Out" scope="transport" ` + outArg + `/><property name="X-Too" scope="transport" ` + outArg + `/>` + someXML + toSink,
	"a SOAP header": keepOut + someXML + `<header xmlns:h="urn:h" name="h:H" expression="$ctx:uri.var.out"/><header name="Action" expression="concat('urn:', $ctx:uri.var.out)"/>
		<call><endpoint><address uri="$BACKEND/sink" format="soap12"/></endpoint></call>`,
	"makefault":    `<makefault version="soap11"><reason ` + outArg + `/><detail ` + outArg + `/></makefault>` + toSink,
	"an address":   keepOut + someXML + `<call><endpoint><address uri="$BACKEND/sink/${uri.var.out}/end?a=${uri.var.out}&amp;b=1"/></endpoint></call>`,
	"uri-template": keepOut + someXML + `<call><endpoint><http uri-template="$BACKEND/sink/{uri.var.out}/end?a={uri.var.out}&amp;b=1"/></endpoint></call>`,
	"rewrite": keepOut + someXML + `<header name="To" value="$BACKEND/sink/?a="/><rewrite><rewriterule>
		<action type="append" fragment="path" xpath="$ctx:uri.var.out"/><action type="append" fragment="query" xpath="$ctx:uri.var.out"/>
		</rewriterule></rewrite><call/>`,
	"To": keepOut + someXML + `<header name="To" expression="concat('$BACKEND/sink/', $ctx:uri.var.out, '/end?a=', $ctx:uri.var.out, '&amp;b=1')"/><call/>`,
	"a json-eval path": keepOut + someJSON + factory("json", `[$1,$2,$3]`, `expression="json-eval($.list[?(@.k == '{$ctx:uri.var.out}')])"`,
		`expression="json-eval($.list[?(@.k == {$ctx:uri.var.out})])"`, `expression="json-eval($.{$ctx:uri.var.out})"`) + toSink,
}

var hostilePieces = []string{
	`<role>admin</role>`, `<a/>`, `</c><c>`, `{"role":"admin"}`, `[1,2]`, `","x":"`, `1,"x":2`, `" x="`, `' x='`, `"`, `'`, `\`, `\"`,
	`]]>`, `]]><x/><![CDATA[`, `]`, `>`, `<!--`, `&amp;`, `&x=1`, `/`, `/x/`, `?x=1`, `#`, `%2F`, `%`, `;x=1`, `../`, `@host`,
	"\r\nX-Added: 1\r\nx", "x\nx", `$1`, `${uri.var.in}`, `{uri.var.in}`, `' || @.k == 'other`, `*`, `é`,
}

// hostileValues returns whole XML, whole JSON, and a run of random pieces.
func hostileValues(r *rand.Rand) []string {
	var run string
	for range 1 + r.IntN(8) {
		run += hostilePieces[r.IntN(len(hostilePieces))]
	}
	return []string{hostilePieces[r.IntN(2)], hostilePieces[3+r.IntN(2)], run}
}

func shapeOfXML(e *etree.Element) string {
	shape := "<" + e.FullTag()
	for _, a := range e.Attr {
		shape += " " + a.FullKey()
	}
	for _, t := range e.Child {
		switch t := t.(type) {
		case *etree.Element:
			shape += shapeOfXML(t)
		case *etree.Comment, *etree.ProcInst:
			shape += "<!>"
		}
	}
	return shape + ">"
}

func shapeOfJSON(v *jsontree.Value) string {
	var inside []string
	for _, item := range v.Items {
		inside = append(inside, shapeOfJSON(item))
	}
	for _, m := range v.Members {
		inside = append(inside, m.Name+":"+shapeOfJSON(m.Value))
	}
	if v.Kind != jsontree.Array && v.Kind != jsontree.Object {
		return "value"
	}
	return fmt.Sprint(v.Kind, inside)
}

func namesInQuery(query string) (names []string) {
	for pair := range strings.SplitSeq(query, "&") {
		name, _, _ := strings.Cut(pair, "=")
		names = append(names, name)
	}
	return names
}

// shapeOf is all of a request but its values.
func shapeOf(r *http.Request, body []byte) string {
	mediaType, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	var content string
	switch {
	case strings.HasSuffix(mediaType, "xml"):
		doc, err := xmltree.Parse(body)
		if err != nil {
			return "broken: " + string(body)
		}
		content = shapeOfXML(doc.Root())
	case mediaType == jsonType:
		v, err := jsontree.Parse(body)
		if err != nil {
			return "broken: " + string(body)
		}
		content = shapeOfJSON(v)
	case strings.HasSuffix(mediaType, "urlencoded"):
		content = fmt.Sprint(namesInQuery(string(body)))
	}
	path, query, _ := strings.Cut(r.RequestURI, "?")
	return fmt.Sprint(strings.Count(path, "/"), strings.Count(path, ";"), namesInQuery(query),
		slices.Sorted(maps.Keys(r.Header)), mediaType, slices.Sorted(maps.Keys(params)), content)
}

// outsideFlow returns the artifacts of one flow, which starts at the sequence with the name.
func outsideFlow(name string, source outsideSource, route outsideRoute, sink string) string {
	sink = strings.ReplaceAll(sink, "$OUT", route.out) + `<drop/>`
	steps := strings.Replace(route.steps, "$SINK", sink, 1)
	return strings.NewReplacer("$IN", source.expression, "$NAME", name).Replace(`
		<sequence name="$NAME" onError="rest$NAME">` + source.prelude + `<sequence key="rest$NAME"/></sequence>
		<sequence name="rest$NAME"><filter xpath="$ctx:started"><then/><else><property name="started" value="1"/>` + steps + `</else></filter></sequence>
		<sequence name="s$NAME">` + sink + `</sequence>
		<template name="t$NAME"><parameter name="v"/><sequence>` + sink + `</sequence></template>`)
}

const outsideAPI = `<messageStore name="queue" class="durable"/>
	<api name="A" context="/a"><resource uri-template="/{in}?q={q}"><inSequence>
		<property name="REST_URL_POSTFIX" scope="axis2" action="remove"/><sequence key="{$trp:X-Flow}"/>
	</inSequence></resource></api>`

// outsideBus runs the flows of one source.
type outsideBus struct {
	*bustest.Bus
	source outsideSource
	shapes chan string
}

func (b outsideBus) backend(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if r.URL.Path == "/echo" {
		w.Header().Set("Content-Type", jsonType)
		_, _ = w.Write(body)
		return
	}
	b.shapes <- shapeOf(r, body)
}

// send returns the shape of what reaches the backend, or "" if nothing does.
func (b outsideBus) send(flow, value string) string {
	r := b.source.request(value)
	stored := len(b.Stored("queue"))
	b.Do(http.MethodPost, "/a/"+url.PathEscape(cmp.Or(r.segment, "x"))+"?q="+url.QueryEscape(cmp.Or(r.query, "x")), cmp.Or(r.body, "<x/>"),
		"Content-Type", cmp.Or(r.contentType, xmlType), "X-In", cmp.Or(r.header, "x"), "X-Flow", flow)
	for _, record := range b.Stored("queue")[stored:] {
		_ = b.Inject("s"+flow, record) // a fault shows as nothing at the backend
	}
	select {
	case shape := <-b.shapes:
		return shape
	default:
		return ""
	}
}

func TestNoValueFromOutsideChangesTheStructureOfABodyURLOrHeader(t *testing.T) {
	sinks := slices.Sorted(maps.Keys(outsideSinks))
	for seed, source := range outsideSources {
		t.Run(source.name, func(t *testing.T) {
			artifacts := outsideAPI
			for i, route := range outsideRoutes {
				for k, sink := range sinks {
					artifacts += outsideFlow(fmt.Sprint(i, "-", k), source, route, outsideSinks[sink])
				}
			}
			bus := outsideBus{bustest.Start(t, artifacts), source, make(chan string, 1)}
			bus.Handle(bus.backend)
			r := rand.New(rand.NewPCG(uint64(seed), 1))
			for i, route := range outsideRoutes {
				for k, sink := range sinks {
					flow := fmt.Sprint(i, "-", k)
					want := bus.send(flow, "word")
					if want == "" || strings.HasPrefix(want, "broken") {
						t.Fatalf("%s into %s: a harmless word gives %q\n%s", route.name, sink, want, bus.Log())
					}
					for _, value := range hostileValues(r) {
						got := bus.send(flow, value)
						// A path is refused if it has a ".." segment, once its escapes are decoded.
						refused := got == "" && strings.Contains(value, "..")
						if got != want && !refused {
							t.Errorf("%q %s into %s:\n got %s\nwant %s", value, route.name, sink, got, want)
						}
					}
				}
			}
		})
	}
}

func TestAValueKeepsToItsSegmentInAURLThatWasStored(t *testing.T) {
	bus := bustest.Start(t, `<messageStore name="queue" class="durable"/>
		<sequence name="later"><header name="To" expression="$ctx:url"/><call/><drop/></sequence>`+
		bustest.Proxy(`<property name="url" expression="concat('$BACKEND/orders/', //id, '/lines')"/><store messageStore="queue"/>`))
	bus.Post(xmlType, `<id>7/cancel?</id>`)
	_ = bus.Inject("later", bus.Stored("queue")[0]) // a fault shows as nothing at the backend
	if got := bus.Received(); len(got) != 1 || got[0].URI != "/orders/7%2Fcancel%3F/lines" {
		t.Errorf("got %+v", got)
	}
}

func TestAPropertyRemembersWhatItIsThroughAStore(t *testing.T) {
	bus := bustest.Start(t, `<messageStore name="queue" class="durable"/>
		<sequence name="later">`+factory("json", `[$1,$2,$3]`, `expression="$ctx:object"`, `expression="$ctx:string"`, `expression="$ctx:nodes"`)+toSink+`<drop/></sequence>`+
		bustest.Proxy(`<property name="object" expression="json-eval($.o)"/><property name="string" expression="json-eval($.s)"/>
			<property name="nodes" expression="//o"/><store messageStore="queue"/>`))
	bus.Post(jsonType, `{"o":`+roleJSON+`,"s":`+roleString+`}`)
	_ = bus.Inject("later", bus.Stored("queue")[0]) // a fault shows as nothing at the backend
	want := `[` + roleJSON + `,` + roleString + `,{"o":` + roleJSON + `}]`
	if got := bus.Received(); len(got) != 1 || got[0].Body != want {
		t.Errorf("got %+v, want %s", got, want)
	}
}
