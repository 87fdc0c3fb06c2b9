package query

import (
	"strings"
	"testing"

	"github.com/esb/esb/internal/payload"
)

// BenchmarkRouteXML is what routing adds to a request: parsing an order of 1 KiB and reading one field.
func BenchmarkRouteXML(b *testing.B) {
	order := []byte(`<order xmlns="urn:shop"><n>000000000001</n>` +
		strings.Repeat(`<item><sku>TEA-1042</sku><quantity>2</quantity><price>18.50</price></item>`, 12) + `<kind>retail</kind></order>`)
	namespaces := map[string]string{"s": "urn:shop"}
	b.ReportAllocs()
	for b.Loop() {
		if got, err := XPath(new(payload.New(order, "application/xml", "", 1<<20)), "//s:kind", namespaces); got != "retail" {
			b.Fatal(got, err)
		}
	}
}
