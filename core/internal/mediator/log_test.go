package mediator_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
)

func TestALogShowsNoCredential(t *testing.T) {
	const envelope = `<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Header><AuthToken>hunter1</AuthToken><Tenant>north</Tenant></s:Header>
		<s:Body><order><password>hunter2</password></order></s:Body></s:Envelope>`
	custom := func(attributes string) string { return `<log level="custom"><property ` + attributes + `/></log>` }
	for mediators, want := range map[string]string{
		`<log/>`:                 "To: /services/P?id=7&access_token=***, ",
		`<log level="full"/>`:    "<password>***</password>",
		`<log level="headers"/>`: "AuthToken : ***, Tenant : north",
		`<header name="To" value="http://ann:hunter3@shop/"/><log/>`:                                      "To: http://ann:***@shop/, ",
		`<property name="copy" expression="$trp:X-API-Key"/>` + custom(`name="a" expression="$ctx:copy"`): "a = ***",
		custom(`name="a" expression="$trp:Cookie"`):                                                       "a = ***",
		custom(`name="a" expression="get-property('transport', 'Cookie')"`):                               "a = ***",
		custom(`name="a" expression="//password/text()"`):                                                 "a = ***",
		custom(`name="a" expression="$url:access_token"`):                                                 "a = ***",
		custom(`name="a" expression="concat('Bearer ', 'hunter')"`):                                       "a = Bearer ***",
		custom(`name="password" value="hunter4"`):                                                         "password = ***",
		custom(`name="token" expression="get-property('unset')"`):                                         "token = null",
		custom(`name="a" expression="boolean($trp:Cookie)"`):                                              "a = true",
	} {
		bus := bustest.Start(t, bustest.Proxy(mediators+`<respond/>`))
		bus.Do(http.MethodPost, "/services/P?id=7&access_token=hunter5", envelope, "Content-Type", "text/xml", "X-API-Key", "hunter6-hunter6", "Cookie", "hunter7")
		got := strings.ReplaceAll(bus.Log(), "********", "***")
		if strings.Contains(got, "hunter") || !strings.Contains(got, want) {
			t.Errorf("%s logs %s; want %s", mediators, got, want)
		}
	}
}

func TestAFaultsTextShowsNoCredential(t *testing.T) {
	bus := bustest.Start(t, `<sequence name="fault"><makefault version="pox"><reason expression="get-property('ERROR_MESSAGE')"/></makefault><respond/></sequence>`+
		bustest.Proxy(`<property name="n" value="Bearer hunter2"/><property name="m" expression="$ctx:n" type="INTEGER"/>`))
	got := bus.Post("application/xml", "<a/>").Body
	if strings.Contains(got, "hunter") || !strings.Contains(got, "Bearer ********") {
		t.Errorf("the caller got %s", got)
	}
}

func TestALogShowsNoCopyOfACredentialThatAPropertyHolds(t *testing.T) {
	bus := bustest.Start(t, bustest.Proxy(`<property name="access_token" expression="json-eval($.v)"/><property name="copy" expression="$ctx:access_token"/>
		<log level="custom"><property name="a" expression="concat('using ', $ctx:access_token)"/><property name="b" expression="$ctx:copy"/></log><respond/>`))
	bus.Post("application/json", `{"v":"hunter1-hunter1"}`)
	if got := bus.Log(); !strings.Contains(got, "a = using ********, b = ********") {
		t.Errorf("the log is %s", got)
	}
}
