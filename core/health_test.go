package core_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/esb/esb/internal/adminapi"
)

func TestAStoreIsFullWithNoWriteRefusedAndNotOnceItHasRoom(t *testing.T) {
	r := newRig(t)
	r.start(limited(1), intake)
	r.wantAnswer("Orders", "a", "202")
	r.await("GET /api/v1/stores/orders", `"condition":"full"`)
	check(t, r.reload(limited(2), intake))
	r.await("GET /api/v1/stores/orders", `"condition":"unread"`)
}

func TestAParkedMessageIsStoredOnceAndOnlyABundledProcessorSpeaksForItself(t *testing.T) {
	r := newRig(t)
	const processor = `<messageProcessor name=%q class=%q messageStore=%q targetEndpoint="refuses">
		<parameter name="max.delivery.attempts">1</parameter>
		<parameter name="message.processor.failMessagesStore">failed</parameter>
	</messageProcessor>`
	r.start(durable, intake,
		`<messageStore name="failed" class="badger"/>`, `<messageStore name="other" class="badger"/>`,
		fmt.Sprintf(`<endpoint name="refuses"><address uri=%q/></endpoint>`, refusingBackend(t)),
		fmt.Sprintf(processor, "ours", "forwarding", "orders"), fmt.Sprintf(processor, "theirs", "custom", "other"))
	r.wantAnswer("Orders", "a", "202")
	r.await("GET /api/v1/stores/failed", `"accepted":1,"stored":0`)
	r.await("GET /api/v1/stores/orders", `"accepted":1,"stored":1`)
	r.await("GET /api/v1/processors/ours", `"onFailure":"After 1 attempt, a message is parked in \"failed\"."`)
	// This one wraps forwarding, and parks elsewhere.
	r.await("GET /api/v1/processors/theirs", `"onFailure":"The plugin custom decides`)

	var plugins []adminapi.Plugin
	check(t, json.Unmarshal([]byte(strings.TrimPrefix(r.ask("GET /api/v1/plugins", ""), "200 ")), &plugins))
	calls := map[string]int64{}
	for _, p := range plugins {
		if p.Usage != nil {
			calls[p.Name] = p.Usage.Calls
		}
	}
	if got := fmt.Sprint(calls); got != "map[badger:2 custom:0 forwarding:1]" {
		t.Errorf("the calls are %s", got)
	}
	r.await("GET /metrics", `esb_plugin_calls_total{plugin="forwarding"} 1`)
}

func refusingBackend(t *testing.T) string {
	server := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(server.Close)
	return server.URL
}
