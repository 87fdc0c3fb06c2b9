package message_test

import (
	"net/http"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
)

func send(attributes, options string) string {
	return `<send><endpoint><address uri="$BACKEND/to" ` + attributes + `>` + options + `</address></endpoint></send>`
}

func axis2(name, value string) string {
	return `<property name="` + name + `" value="` + value + `" scope="axis2"/>`
}

func TestAMultipartBodyLeavesWithItsOwnTypeOrIsAFault(t *testing.T) {
	const (
		mtom   = `multipart/related; boundary=b; type="application/xop+xml"; start-info="text/xml"`
		mtom12 = `Multipart/Related; boundary=b; type="application/xop+xml"; start-info="application/soap+xml; action=\"urn:a\""`
		swa    = `multipart/related; boundary=b; type=text/xml`
		form   = `multipart/form-data; boundary=b`
		body   = "--b\r\n\r\n<e/>\r\n--b\r\n\r\n\x00\xff\r\n--b--"
		wsdl   = `<send><endpoint><wsdl service="s" port="p"><w:definitions xmlns:w="http://schemas.xmlsoap.org/wsdl/" xmlns:soap="http://schemas.xmlsoap.org/wsdl/soap/">
			<w:service name="s"><w:port name="p"><soap:address location="$BACKEND/to"/></w:port></w:service></w:definitions></wsdl></endpoint></send>`
	)
	plain := send("", "")
	for _, c := range []struct {
		contentType, mediators string
		leaves                 bool
	}{
		{mtom, plain, true},
		{mtom, wsdl, true},
		{mtom, send(`format="soap11"`, ""), true},
		{swa, send(`format="soap11"`, ""), true},
		{mtom12, send(`format="soap12"`, ""), true},
		{mtom, axis2("messageType", "text/xml") + plain, true},
		{mtom, axis2("ContentType", "text/xml") + plain, true},
		{mtom12, axis2("messageType", "multipart/related") + plain, true},
		{mtom, send(`format="soap12"`, ""), false},
		{mtom12, wsdl, false},
		{mtom, send(`format="pox"`, ""), false},
		{mtom, send("", "<enableAddressing/>"), false},
		{mtom, `<header xmlns:x="urn:x" name="x:Tenant" value="1"/>` + plain, false},
		{form, send(`format="get"`, ""), false},
		{form, send(`format="soap11"`, ""), false},
		{form, axis2("messageType", "application/json") + plain, false},
		{"application/pdf", send(`format="soap11"`, ""), false},
	} {
		bus := bustest.Start(t, bustest.Proxy(c.mediators))
		status := bus.Do(http.MethodPost, "/services/P/operation", body, "Content-Type", c.contentType, "SOAPAction", `"urn:a"`).Status
		got := bus.Received()
		switch {
		case !c.leaves:
			if len(got) != 0 || status != http.StatusInternalServerError {
				t.Errorf("%s, %s: status %d after %+v; want a fault", c.contentType, c.mediators, status, got)
			}
		case len(got) != 1:
			t.Errorf("%s, %s: not sent\n%s", c.contentType, c.mediators, bus.Log())
		case got[0].Body != body || got[0].URI != "/to" || got[0].Header.Get("Content-Type") != c.contentType || got[0].Header.Get("SOAPAction") != `"urn:a"`:
			t.Errorf("%s, %s: the backend got %+v", c.contentType, c.mediators, got[0])
		}
	}
}
