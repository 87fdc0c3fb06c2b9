package listener_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
)

func TestARequestForADescriptionIsNeverAMessage(t *testing.T) {
	const target = `<target><inSequence><store messageStore="s"/></inSequence></target>`
	bus := bustest.Start(t, `<messageStore name="s" class="durable"/>
		<localEntry key="types"><schema xmlns="urn:x" id="the-schema"/></localEntry>
		<localEntry key="service"><definitions xmlns="urn:x" name="the-wsdl"/></localEntry>
		<proxy name="Bare">`+target+`</proxy>
		<proxy name="P">`+target+`<publishWSDL key="service"><resource location="o.xsd" key="types"/></publishWSDL></proxy>`)
	get := func(uri, want string) {
		t.Helper()
		got := bus.Do(http.MethodGet, uri, "")
		if want == "" && got.Status != http.StatusNotFound || !strings.Contains(got.Body, want) {
			t.Errorf("%s: %d %s; want %q, or 404 for none", uri, got.Status, got.Body, want)
		}
	}
	for query, want := range map[string]string{
		"wsdl": "the-wsdl", "WSDL": "the-wsdl", "wsdl=": "the-wsdl", "v=1&wsdl": "the-wsdl", "wsdl&v=1": "the-wsdl", "%77sdl": "the-wsdl",
		"xsd=o.xsd": "the-schema", "XSD=o.xsd&v=1": "the-schema", "wsdl=o.xsd": "the-schema",
		"wsdl2": "", "singleWsdl": "", "wsdl=o.wsdl": "", "xsd": "", "xsd=": "", "xsd=%zz": "",
	} {
		get("/services/P?"+query, want)
		get("/services/Bare?"+query, "")
		bus.Do(http.MethodHead, "/services/P?"+query, "")
	}
	get("/services/P/o.xsd", "the-schema")
	get("/services/P/o.wsdl", "")
	if stored := bus.Stored("s"); len(stored) != 0 {
		t.Fatalf("%d requests were stored, the first for %s", len(stored), stored[0].To)
	}

	bus.Do(http.MethodPost, "/services/P?wsdl", "<order/>")
	bus.Do(http.MethodGet, "/services/P?format=wsdl", "")
	bus.Do(http.MethodGet, "/services/Bare/files/o.xsd", "")
	if got := len(bus.Stored("s")); got != 3 {
		t.Errorf("%d of 3 messages were stored", got)
	}
}
