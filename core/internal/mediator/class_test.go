package mediator_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/sdk"
)

func TestAClassReadsAndChangesTheMessage(t *testing.T) {
	for name, c := range map[string]struct {
		mediate func(sdk.Message) error
		want    string
	}{
		"reads": {func(m sdk.Message) error {
			x, _ := m.XPath("$body/p:a", map[string]string{"p": "urn:a"})
			j, _ := m.JSONPath("$.a")
			text, err := m.Text()
			m.SetBody(fmt.Appendln(nil, m.Method(), m.To(), m.Property("p"), m.Axis2Property("HTTP_METHOD"), m.Header("content-type"), x, j, text), "text/plain")
			return err
		}, "200 text/plain POST /services/P v POST application/xml; charset=ISO-8859-1 é é <a xmlns='urn:a'>é</a>\n"},
		"keeps the type": {func(m sdk.Message) error { m.SetBody([]byte("<b>é</b>"), ""); return nil }, "200 application/xml; charset=UTF-8 <b>é</b>"},
		"converts":       {func(m sdk.Message) error { m.SetAxis2Property("messageType", jsonType); return nil }, `200 application/json {"a":"é"}`},
		"stops":          {func(m sdk.Message) error { m.Stop(); return nil }, "202  "},
		"responds":       {func(m sdk.Message) error { m.SetBody([]byte("no"), "text/plain"); m.Respond(403); return nil }, "403 text/plain no"},
		"a bad header":   {func(m sdk.Message) error { m.SetHeader("a b", "c"); return nil }, "500"},
		"a bad status":   {func(m sdk.Message) error { m.Respond(0); return nil }, "500"},
	} {
		bus := bustest.Start(t, bustest.Proxy(`<property name="p" value="v"/><class name="mine"/><respond/>`), sdk.Plugin{
			Description: sdk.Description{Name: "mine", Kind: sdk.KindMediator},
			NewMediator: func(sdk.Params) (sdk.Mediator, error) {
				return sdk.MediatorFunc(func(_ context.Context, m sdk.Message) error { return c.mediate(m) }), nil
			},
		})
		r := bus.Post(xmlType+"; charset=ISO-8859-1", "<a xmlns='urn:a'>\xe9</a>")
		if got := fmt.Sprint(r.Status, " ", r.Header.Get("Content-Type"), " ", r.Body); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
