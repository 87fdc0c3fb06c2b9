package e2e

import "slices"

// notInCorpus have samples of our own. No file of the corpus has them, but for class, where each names a Java class.
var notInCorpus = []string{"class", "endpoint default", "propertyGroup", "throwError"}

func quoteRequest(symbols ...string) (xml string) {
	for _, symbol := range symbols {
		xml += "<m:request><m:symbol>" + symbol + "</m:symbol></m:request>"
	}
	return "<m:getQuote>" + xml + "</m:getQuote>"
}

func askFor(symbols ...string) string { return envelope(quoteRequest(symbols...)) }

// asked is the outline of a request for a symbol, and quoted the reply that holds those quotes.
func asked(symbol string) string { return "getQuote(request(symbol(" + symbol + ")))" }

func quoted(quotes ...string) []string {
	text := "200 "
	for _, quote := range quotes {
		text += "getQuoteResponse(return(name(" + quote + ")))"
	}
	return []string{text}
}

// gets is what a backend gets for each symbol.
func gets(where string, symbols ...string) (all []string) {
	for _, symbol := range symbols {
		all = append(all, where+" "+asked(symbol))
	}
	return all
}

func texts(all ...string) []string { return all }

const (
	quoteAsk    = "9000 POST " + quoteService + " urn:ask"
	quoteAction = "9000 POST " + quoteService + " urn:getQuote"
	balanced    = " POST /services/LBService1 urn:ask"
	noServer    = "500 Fault(faultcode(soapenv:Server)faultstring(COULDN'T SEND THE MESSAGE TO THE SERVER.))"
)

var corpusSamples = []sample{
	// Routing and changing.
	{file: "general/DropMediatorTestProxy.f1f425", request: "/services/DropMediatorTestProxy", body: askFor("MSFT"), replies: texts("202")},
	{file: "general/DropMediatorTestProxy.f1f425", request: "/services/DropMediatorTestProxy", body: askFor("IBM"), replies: quoted("IBM@9000"), sent: gets(quoteAsk, "IBM")},
	{file: "general/respondMediatorTestProxy.4a0a4f", request: "/services/respondMediatorTestProxy", body: askFor("IBM"), replies: texts("200 " + asked("IBM"))},
	{file: "general/action_header_set_synapse.6e7bbd", request: "/services/HeaderProxy", body: askFor("A"), replies: quoted("A@9000"), sent: gets(quoteAction, "A")},
	{file: "general/ServiceChainingConfig.313649", request: "/services/ServiceChainingProxy", body: askFor("A"), replies: quoted("A@9000"), sent: append(gets(quoteAsk, "A"), gets("9000 POST "+quoteService, "A")...), logged: "SECOND RECEIVE SEQUENCE"},
	{file: "general/LiteralArgumentAPI.0d8cbe", request: "/literal/true", body: `{"extract":"say \"hi\""}`, replies: texts(`200 { "payload": "say \"hi\"" }`)},
	{file: "general/replaceJSONPayload.4f03a2", request: "/services/replaceJSONPayload", body: `{}`, replies: texts(`200 "SUCCESS"`)},
	{
		file: "general/TransformPayloadWhenArgsValueAndExpressionProxy.00c1f3", request: "/services/TransformPayloadWhenArgsValueAndExpressionProxy",
		body: envelope("<m:placeOrder><m:order><x:symbol>A&amp;B</x:symbol></m:order></m:placeOrder>"), replies: texts("200 placeOrder(order(price(100.00)quantity(2000)symbol(A&B)))"),
	},
	{
		file: "general/enrichInlinePropertyAndAddtoJson.77a141", request: "/testenrich14", body: `{"email":"","doctor":0,"phone":0}`,
		replies: texts(`200 {"email":"alice@integrator.net","doctor":{"name":"adam eve","doctorid":"934T-76A"},"phone":[32535235,35353897,null]}`),
	},
	{file: "general/order_check.9c9a3e", request: "/services/EnrichOrderTest", body: envelope("<orders><order><a>1</a><b>2</b></order></orders>"), replies: texts("200 orders(a(1)b(2))")},
	{file: "general/foreach_property_mediator.d1a4b6", request: "/any", body: askFor("A", "B"), replies: texts("202"), logged: "in_3_verify_fe_2 = property in second foreach"},
	{file: "general/uri-template-synapse.b03f25", request: "GET /stockquote/view/A", replies: quoted("A@9000"), sent: gets("9000 POST "+quoteService+" getQuote", "A")},
	{file: "general/PreserveContentTypeHeaderTest.d17bba", request: "/services/PreserveContentTypeHeaderTest", body: `{"a":1}`, replies: texts(`200 {"got":{"a":1}}`), sent: texts(`6770 POST /services {"a":1}`)},
	{file: "general/urlRewriteSetUrlTestProxy.7efd05", request: "/services/urlRewriteSetUrlTestProxy", body: askFor("A"), replies: quoted("A@9000"), sent: gets(quoteAsk, "A")},
	{file: "general/CalloutMediatorSoapHeaderTest.8384a6", request: "/services/TestCallout", body: askFor("A"), replies: quoted("A@9000"), sent: gets(quoteAction, "A")},
	{file: "general/ValidPath_Axis2Repo.dfc851", request: "/any", body: askFor("A"), replies: quoted("A@9000"), sent: gets(quoteAction, "A")},

	// Splits and joins.
	{file: "general/SplitAggregateProxy.639cb3", request: "/services/SplitAggregateProxy", body: askFor("A", "B", "C"), replies: quoted("A@9000", "B@9000", "C@9000"), sent: gets(quoteAsk, "A", "B", "C")},
	{file: "general/iterator_attach_path.844574", request: "/any", body: askFor("A", "B"), replies: quoted("A@9000", "B@9000"), sent: gets(quoteAsk, "A", "B")},
	{file: "general/iterate_SOAP_Action.9d582f", request: "/any", body: askFor("A", "B"), replies: quoted("A@9000", "B@9000"), sent: gets("9000 POST "+quoteService+" m0:getQuote", "A", "B")},
	{
		file: "general/aggregateMediatorWithoutTimeoutTestProxy.e6c031", request: "/services/aggregateMediatorWithoutTimeoutTestProxy",
		body:    envelope("<m:getQuotes>" + quoteRequest("A", "B") + quoteRequest("C") + "</m:getQuotes>"),
		replies: quoted("A@9000", "B@9000", "C@9000"), sent: gets(quoteAsk, "A", "B", "C"),
	},
	{
		file: "general/TestIterateMediatorJsonwithCallMediator.9066bb", request: "/iteratesample7/iteratejson7", body: `{"students":{"studentlist":[{"Name":"A"}]}}`,
		replies: texts(`200 [{"name":"A","status":"accepted"}]`),
	},
	{file: "general/synapse_expressions.360a20", request: "/services/SplitAggregateProxy123", body: askFor("A", "B"), replies: quoted("WSO2@9000", "WSO2@9000"), sent: gets(quoteAsk, "WSO2", "WSO2")},
	{
		file: "general/template_wire_tap.ed8a96", own: proxy("Tap", `<property name="OUT_ONLY" value="true"/><call-template target="wire_tap">
			<with-param name="wiretap_uri" value="http://localhost:9001/tap"/><with-param name="destination_uri" value="http://localhost:9002/to"/></call-template>`),
		request: "/services/Tap", body: `{"a":1}`, replies: texts("202"), sent: texts(`9001 POST /tap {"a":1}`, `9002 POST /to {"a":1}`),
	},

	// Endpoints.
	{file: "general/failoverEndPoint2.8bf99e", request: "/services/failoverEndPoint2", body: askFor("A"), replies: slices.Repeat(quoted("A@9001"), 2), sent: gets("9001 POST "+quoteService+" urn:ask", "A", "A")},
	{file: "general/doubleFailoverEndPoint.a8e995", down: texts("9001", "9002", "9003"), request: "/services/doubleFailoverEndPoint", body: askFor("A"), replies: quoted("A@9000"), sent: gets(quoteAsk, "A")},
	{file: "general/synapse_sample_53.5f80c0", down: texts("9001", "9002", "9003"), request: "/any", body: askFor("A"), replies: texts(noServer, noServer)},
	{
		file: "general/loadbalancingEndPoint.4b1fef", request: "/services/loadbalancingEndPoint", body: askFor("A"),
		replies: slices.Concat(quoted("A@9001"), quoted("A@9002"), quoted("A@9003"), quoted("A@9001")),
		sent:    slices.Concat(gets("9001"+balanced, "A", "A"), gets("9002"+balanced, "A"), gets("9003"+balanced, "A")),
	},
	{
		file: "general/LoadBalanceFailOverSynapseProxy.7b0b17", down: texts("9001", "9003"), request: "/services/LoadBalanceFailOverSynapseProxy", body: askFor("A"),
		replies: slices.Repeat(quoted("A@9002"), 3), sent: gets("9002"+balanced, "A", "A", "A"),
	},
	{
		file: "general/synapse_sample_59.12f8fc", request: "/any", body: askFor("A"),
		replies: slices.Concat(quoted("A@9001"), slices.Repeat(quoted("A@9002"), 2), slices.Repeat(quoted("A@9003"), 3)),
		sent:    slices.Concat(gets("9001"+balanced, "A"), gets("9002"+balanced, "A", "A"), gets("9003"+balanced, "A", "A", "A")),
	},
	{
		file: "general/wsdlEndPointBM.4e5a30", request: "/services/wsdlEndPointBM", body: askFor("A"), replies: slices.Repeat(quoted("A@9000"), 2),
		sent: append(gets("9000 POST /from-wsdl urn:ask", "A", "A"), "9000 GET "+quoteService+"?wsdl"),
	},
	{
		file: "general/Test_Endpoint_html.0bbb34", host: "en.wikipedia.org",
		own:     `<template name="MainTemplate"><endpoint><address uri="$uri/$name"/></endpoint></template>` + proxy("Page", `<send><endpoint key="Test_Endpoint_html"/></send>`),
		request: "/services/Page", body: askFor("A"), replies: quoted("A@80"), sent: gets("80 POST /wiki/Wso2/Test_Endpoint_html urn:ask", "A"),
	},

	// Stores and tasks.
	{file: "store-forward/synapse_sample_702.bdfcce", request: "/any", body: askFor("A"), replies: texts("202"), sent: gets(quoteAsk, "A")},
	{file: "store-forward/InMemoryStoreSynapse1.3b9ce1", request: "/any", body: askFor("A"), replies: texts("202"), sent: gets("9500 POST / urn:ask", "A")},
	{file: "general/synapse_sample_300.6a3978", request: "/unused", sent: gets(quoteAction, "IBM"), logged: "For_the_organization = IBM@9000"},

	// What the corpus lacks.
	{
		own: proxy("Joined", `<iterate id="i" expression="json-eval($.items)"><target><sequence><call>`+endpoint("e", "http://localhost:9000/each")+`</call></sequence></target></iterate>
			<aggregate id="i"><onComplete expression="json-eval($.got)"><respond/></onComplete></aggregate>`),
		request: "/services/Joined", body: `{"items":[1,2]}`, replies: texts("200 [1,2]"), sent: texts("9000 POST /each 1", "9000 POST /each 2"),
	},
	{own: proxy("Class", `<class name="header"/><respond/>`), module: "test/bench/header", request: "/services/Class", body: `{}`, replies: texts("200 {} yes")},
	{
		own:     proxy("Default", `<header name="To" value="http://localhost:9000/to"/><send><endpoint><default/></endpoint></send>`),
		request: "/services/Default", body: askFor("A"), replies: quoted("A@9000"), sent: gets("9000 POST /to urn:ask", "A"),
	},
	{
		own: `<proxy name="Throw"><target>
			<inSequence><propertyGroup><property name="a" value="no"/><property name="b" expression="concat($ctx:a, ' stock')"/></propertyGroup>
				<throwError type="SOLD_OUT" errorMessage="{$ctx:b}"/><respond/></inSequence>
			<faultSequence><payloadFactory media-type="text"><format>$1: $2</format><args><arg expression="$ctx:ERROR_CODE"/><arg expression="$ctx:ERROR_MESSAGE"/></args></payloadFactory>
				<property name="HTTP_SC" scope="axis2" value="409"/><respond/></faultSequence></target></proxy>`,
		request: "/services/Throw", body: `{}`, replies: texts("409 SOLD_OUT: no stock"),
	},
}
