package core_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

func TestQueuedMessagesGetARotatedSecretAndAReloadKeepsTheToken(t *testing.T) {
	r := newRig(t)
	var refused, issued, delivered atomic.Int64
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if _, secret, _ := request.BasicAuth(); secret != "the-new-secret" {
			refused.Add(1)
			http.Error(w, `{"error": "invalid_client"}`, http.StatusUnauthorized)
			return
		}
		fmt.Fprintf(w, `{"access_token": "issued-token-%d"}`, issued.Add(1))
	}))
	t.Cleanup(issuer.Close)
	erp := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Authorization") == "Bearer issued-token-1" {
			delivered.Add(1)
		}
	}))
	t.Cleanup(erp.Close)
	config := func(path string) []string {
		return []string{volatile, intake, `<endpoint name="erp"><address uri="` + erp.URL + path + `"><authentication><oauth><clientCredentials>
			<clientId>esb</clientId><clientSecret>$FILE:erp</clientSecret><tokenUrl>` + issuer.URL + `</tokenUrl>
			</clientCredentials></oauth></authentication></address></endpoint>`,
			`<messageProcessor name="p" class="forwarding" messageStore="orders" targetEndpoint="erp">
			<parameter name="interval">0</parameter><parameter name="member.count">16</parameter><parameter name="client.retry.interval">20</parameter>
			<parameter name="max.delivery.attempts">-1</parameter><parameter name="non.retry.status.codes">400,401</parameter></messageProcessor>`}
	}
	r.writeFile("conf/file.properties", "erp=the-old-secret")
	r.start(config("/a")...)
	for n := range 32 {
		r.wantAnswer("Orders", fmt.Sprint(n), "202")
	}
	eventually(t, "the old secret to be refused", func() bool { return refused.Load() > 0 })

	r.writeFile("conf/file.properties", "erp=the-new-secret")
	check(t, r.reload(config("/a")...))
	r.await("GET /api/v1/stores/orders", `"depth":0`)
	check(t, r.reload(config("/b")...))
	r.wantAnswer("Orders", "last", "202")
	r.await("GET /api/v1/processors/p", `"delivered":33`)
	if delivered.Load() != 33 || issued.Load() != 1 {
		t.Errorf("%d messages came with the first of %d tokens", delivered.Load(), issued.Load())
	}
}
