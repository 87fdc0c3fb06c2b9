package e2e

import (
	"fmt"
	"net"
	"net/http"
	"testing"

	"github.com/esb/esb/test/need"
)

func TestAWasmMediatorIsAHandlerOnEveryRoute(t *testing.T) {
	need.Slow(t, "builds a module")
	t.Parallel()
	cert := certificate(t)
	inbound := reservePort(t)
	_, port, err := net.SplitHostPort(inbound)
	check(t, err)
	b := newWasmBus(t, `<proxy name="Orders"><handlers><handler class="com.example.Guest"/></handlers>
		<target><inSequence><header name="X-Seen" scope="transport" expression="concat($ctx:ESB_CALLER, $trp:X-Word)"/><respond/></inSequence></target>
		<publishWSDL><definitions xmlns="http://schemas.xmlsoap.org/wsdl/"/></publishWSDL></proxy>`,
		`<inboundEndpoint name="in" protocol="http">`+parameters("inbound.http.port="+port, "dispatch.filter.pattern=.*")+`</inboundEndpoint>`)
	b.run(0, "plugin", "install", guest(t, "mediator", "1"))
	b.start("--https", "127.0.0.1:0", "--tls-cert", cert.CertFile, "--tls-key", cert.KeyFile)
	b.client.Transport.(*http.Transport).TLSClientConfig = cert.TLS

	const body = `{"from": "ali"}`
	for _, base := range []string{"http://" + b.HTTP, "https://" + b.HTTPS, "http://" + inbound} {
		for _, c := range []struct{ method, query, do, word, want string }{
			{"POST", "", "check", "open-sesame", "200 ali"},
			{"OPTIONS", "", "check", "open-sesame", "200 ali"},
			{"GET", "?wsdl", "check", "open-sesame", "200 "},
			{"POST", "", "check", "barley", "401 "},
			{"OPTIONS", "", "check", "barley", "401 "},
			{"GET", "?wsdl", "check", "barley", "401 "},
			{"POST", "", "panic", "open-sesame", "500 "},
		} {
			got, err := b.try(c.method, base+ordersPath+c.query, body, "X-Do", c.do, "X-Word", c.word, "Content-Type", "application/json")
			check(t, err)
			if fmt.Sprint(got.status, " ", got.header.Get("X-Seen")) != c.want || c.want == "200 ali" && got.body != body {
				t.Errorf("%s %+v: got %+v", base, c, got)
			}
		}
	}
}
