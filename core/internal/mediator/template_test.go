package mediator_test

import (
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
)

func tell(expression string) string {
	return `<payloadFactory media-type="json"><format>["$1"]</format><args><arg expression="` + expression + `"/></args></payloadFactory>`
}

func TestATemplateGetsItsOwnArguments(t *testing.T) {
	call := func(name, value string) string {
		return `<call-template target="` + name + `"><with-param name="p" value="` + value + `"/></call-template>`
	}
	template := func(name, parameter, mediators string) string {
		return `<template name="` + name + `"><parameter name="p" ` + parameter + `/><sequence>` + mediators + `</sequence></template>`
	}
	const in = `<a>1</a>`
	run(t, template("tell", `defaultValue="usual"`, tell(`$func:p`))+
		template("needs", `isMandatory="true"`, ``)+
		template("late", ``, `<property name="x" value="later"/>`+tell(`get-property('func', 'p')`))+
		template("outer", ``, call("needs", "inner")+tell(`$func:p`))+
		template("ping", ``, call("pong", "x"))+template("pong", ``, call("ping", "x")),
		map[string]change{
			"text":               {call("tell", "plain"), xmlType, in, jsonType, `["plain"]`},
			"an expression":      {call("tell", "{//a}"), xmlType, in, jsonType, `["1"]`},
			"a default":          {`<call-template target="tell"/>`, xmlType, in, jsonType, `["usual"]`},
			"evaluated at use":   {call("late", "{{$ctx:x}}"), xmlType, in, jsonType, `["later"]`},
			"evaluated at call":  {call("late", "{$ctx:x}"), xmlType, in, jsonType, `[""]`},
			"after a call":       {call("outer", "mine"), xmlType, in, jsonType, `["mine"]`},
			"gone after its end": {call("needs", "x") + tell(`$func:p`), xmlType, in, jsonType, `[""]`},
			"one is missing":     {`<call-template target="needs"/>`, xmlType, in, "fault", "needs the parameter"},
			"calls without end":  {call("ping", "x"), xmlType, in, "fault", "deep"},
		})
}

func TestThrowErrorReachesTheHandlerWithItsCode(t *testing.T) {
	bus := bustest.Start(t, `<sequence name="fault">`+tell(`concat($ctx:ERROR_CODE, ' ', $ctx:ERROR_MESSAGE)`)+`<respond/></sequence>`+
		bustest.Proxy(`<propertyGroup><property name="a" value="no"/><property name="b" expression="concat($ctx:a, ' stock')"/></propertyGroup>
			<throwError type="SOLD_OUT" errorMessage="{$ctx:b}"/>`))
	if got := bus.Post(xmlType, `<a/>`); got.Body != `["SOLD_OUT no stock"]` {
		t.Errorf("got %+v", got)
	}
}

func TestLoopbackGoesToTheOutSequence(t *testing.T) {
	bus := bustest.Start(t, `<proxy name="P"><target><inSequence><loopback/>`+tell(`'in'`)+`<respond/></inSequence><outSequence>`+tell(`'out'`)+`<send/></outSequence></target></proxy>`)
	if got := bus.Post(xmlType, `<a/>`); got.Body != `["out"]` {
		t.Errorf("got %+v", got)
	}
}

func TestRewriteChangesPartsOfAURL(t *testing.T) {
	rewrite := func(rules string) string {
		return `<property name="u" value="http://a.test:80/soap/x?k=1"/><rewrite inProperty="u" outProperty="u"><rewriterule>` + rules + `</rewriterule></rewrite>` + tell(`$ctx:u`)
	}
	cases := map[string]change{}
	for rules, want := range map[string]string{
		`<action fragment="protocol" value="https"/><action fragment="port" type="remove"/>`:                         "https://a.test/soap/x?k=1",
		`<action fragment="path" type="replace" regex="/soap/(.)" value="/services/$1$1"/>`:                          "http://a.test:80/services/xx?k=1",
		`<action fragment="path" type="append" xpath="//a"/>`:                                                        "http://a.test:80/soap/x%3Fk=2%23?k=1",
		`<condition><equal type="url" source="host" value="a.test"/></condition><action fragment="host" value="b"/>`: "http://b:80/soap/x?k=1",
		`<condition><equal type="url" source="host" value="c.test"/></condition><action fragment="host" value="b"/>`: "http://a.test:80/soap/x?k=1",
	} {
		cases[rules] = change{rewrite(rules), xmlType, `<a>?k=2#</a>`, jsonType, `["` + want + `"]`}
	}
	run(t, "", cases)
}

func TestCalloutSendsAPartAndPutsTheReplyInAPlace(t *testing.T) {
	for places, want := range map[string][2]string{
		``: {`<o><q>1</q><r/></o>`, `<price>5</price>`},
		`<source xpath="//q"/><target xpath="//r"/>`: {`<q>1</q>`, `<o><q>1</q><price>5</price></o>`},
		`<source xpath="//q"/><target key="p"/>`:     {`<q>1</q>`, `<o><q>1</q><r/></o>`},
	} {
		bus := bustest.Start(t, bustest.Proxy(`<callout serviceURL="$BACKEND">`+places+`</callout><respond/>`))
		bus.Reply(200, xmlType, `<price>5</price>`)
		if got := bus.Post(xmlType, `<o><q>1</q><r/></o>`); len(bus.Received()) != 1 || bus.Received()[0].Body != want[0] || got.Body != want[1] {
			t.Errorf("%s: sent %v and answered %s", places, bus.Received(), got.Body)
		}
		if bus.Reply(500, xmlType, `<no/>`); bus.Post(xmlType, `<o><q>1</q><r/></o>`).Status != 500 || !strings.Contains(bus.Log(), "500") {
			t.Errorf("%s: a failure is no fault", places)
		}
	}
}
