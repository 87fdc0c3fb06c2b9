package mediator_test

import (
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
)

func TestAFaultKeepsTheElementsWrittenInItsDetail(t *testing.T) {
	bus := bustest.Start(t, bustest.Proxy(`<makefault version="soap11"><reason value="bad"/><detail><k xmlns="urn:k">1</k></detail></makefault><respond/>`))
	got := bus.Post(xmlType, "<a/>").Body
	if !strings.Contains(got, `<detail><k xmlns="urn:k">1</k></detail>`) {
		t.Errorf("got %s", got)
	}
}
