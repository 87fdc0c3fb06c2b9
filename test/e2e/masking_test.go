package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/esb/esb/test/internal/harness"
)

func TestNoLogCommandOrRouteShowsACredential(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, func(w http.ResponseWriter, r harness.Request) {
		http.Error(w, "no key "+r.Header.Get("X-API-Key"), http.StatusBadRequest)
	})
	b := startBus(t, badgerStore, store("failed", "badger"), forwarder(shop, "max.delivery.attempts=1", "message.processor.failMessagesStore=failed"), proxy("Orders", `<log/>
		<property name="copy" expression="$trp:X-API-Key"/>
		<property name="forLater" value="Bearer hunter2"/>
		<property name="login" value='{"access_token":"hunter3"}'/>
		<store messageStore="orders"/>`),
		proxy("Broken", `<throwError type="E" errorMessage="no answer from http://ann:hunter4@shop/"/>`))
	b.request(http.StatusAccepted, http.MethodPost, ordersPath+"?sig=hunter5", "order", "X-API-Key", "hunter1-hunter1")
	b.request(http.StatusInternalServerError, http.MethodPost, "/services/Broken", "order")
	parked := b.awaitStored("failed", "order")[0]
	b.awaitLog("http://ann:********@shop/")

	listed, err := b.API(http.MethodGet, "/stores/failed/messages")
	check(t, err)
	shown := b.ask("store", "show", "failed", parked.ID)
	contains(t, shown, "Bearer ********", "no key ********")
	for what, text := range map[string]string{"the log": b.Log(), "the API": string(listed), "store show": shown} {
		if strings.Contains(text, "hunter") {
			t.Errorf("%s shows a credential:\n%s", what, text)
		}
	}
	sent := shop.await(1)[0]
	same(t, "the delivery", []string{sent.URI, sent.Header.Get("X-API-Key")}, []string{"/shop?sig=hunter5", "hunter1-hunter1"})
}
