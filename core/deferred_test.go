package core_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func TestWhatIsDeferredFromABrokerIsParkedAsItsOwnAndOutlastsTheMode(t *testing.T) {
	r := newRig(t)
	var mended atomic.Bool
	shop := &backend{arrived: make(chan string, 100)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		if string(body) != "good" && !mended.Load() {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		shop.arrived <- string(body)
	}))
	defer server.Close()
	config := func(mode, attempts string) []string {
		return []string{intake, `<messageStore name="orders" class="broker"/><messageStore name="parked" class="badger"/>`,
			`<endpoint name="shop"><address uri="` + server.URL + `"/></endpoint>`,
			`<messageProcessor name="p" class="forwarding" messageStore="orders" targetEndpoint="shop">
				<parameter name="interval">0</parameter><parameter name="client.retry.interval">20</parameter>
				<parameter name="retry.mode">` + mode + `</parameter><parameter name="max.delivery.attempts">` + attempts + `</parameter>
				<parameter name="message.processor.failMessagesStore">parked</parameter></messageProcessor>`}
	}
	r.start(config("deferred", "3")...)
	r.wantAnswer("Orders", "bad", "202")
	r.await("GET /api/v1/stores/parked/messages", `"attempts":3`)
	if got := r.ask("GET /api/v1/stores/parked/messages", ""); !strings.Contains(got, `"store":"orders"`) {
		t.Fatalf("the parked messages are %s", got)
	}
	r.await("GET /api/v1/stores/orders.deferred", `"depth":0`)

	check(t, r.reload(config("deferred", "-1")...))
	if got := r.ask("POST /api/v1/stores/parked/replay", `{"all": true}`); !strings.Contains(got, `"done":1`) {
		t.Fatalf("the replay answered %s", got)
	}
	r.wantAnswer("Orders", "good", "202")
	shop.gets(t, "good")
	r.await("GET /api/v1/processors/p", `"deferred":1`)
	r.await("GET /api/v1/stores/orders", `"depth":0`)

	r.stop()
	mended.Store(true)
	r.start(config("in-order", "-1")...)
	shop.gets(t, "bad")
	r.await("GET /api/v1/stores/orders.deferred", `"depth":0`)
}
