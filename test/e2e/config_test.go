package e2e

import (
	"fmt"
	"slices"
	"strings"
)

// Most tests run a proxy "Orders" that writes to a store "orders", and a processor "deliver" that
// forwards to an endpoint "shop".
const (
	ordersPath  = "/services/Orders"
	badgerStore = `<messageStore name="orders" class="badger"/>`
	intake      = `<proxy name="Orders"><target><inSequence><store messageStore="orders"/></inSequence></target></proxy>`
	unlimited   = "max.delivery.attempts=-1"
	inactive    = "is.active=false"
)

// parameters writes name=value pairs as XML. Of two with one name, the later wins.
func parameters(pairs ...string) string {
	var xml string
	for _, pair := range slices.Backward(pairs) {
		name, value, _ := strings.Cut(pair, "=")
		if open := fmt.Sprintf("<parameter name=%q>", name); !strings.Contains(xml, open) {
			xml = open + value + "</parameter>" + xml
		}
	}
	return xml
}

func store(name, class string, params ...string) string {
	return fmt.Sprintf(`<messageStore name=%q class=%q>%s</messageStore>`, name, class, parameters(params...))
}

func processor(name, class, store string, params ...string) string {
	return fmt.Sprintf(`<messageProcessor name=%q class=%q messageStore=%q>%s</messageProcessor>`, name, class, store, parameters(params...))
}

func endpoint(name, url string) string {
	return fmt.Sprintf(`<endpoint name=%q><address uri=%q/></endpoint>`, name, url)
}

// forwarder is "shop" and "deliver", with short intervals.
func forwarder(to *backend, params ...string) string {
	params = append([]string{"target.endpoint=shop", "interval=0", "client.retry.interval=20"}, params...)
	return endpoint("shop", to.URL()+"/shop") + processor("deliver", "forwarding", "orders", params...)
}
