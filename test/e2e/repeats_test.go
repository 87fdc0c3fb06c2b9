package e2e

import (
	"io"
	"net/http"
	"slices"
	"testing"

	"github.com/esb/esb/test/internal/harness"
)

const keyInHeader = "idempotency.key=$trp:Key"

// postJSON posts to "Orders" under an idempotency key, and returns the ID that the caller gets.
func (b *bus) postJSON(key, body string) string {
	b.t.Helper()
	r := b.request(http.StatusAccepted, http.MethodPost, ordersPath, body, "Key", key, "Content-Type", "application/json")
	return r.header.Get("ESB-Message-Id")
}

func (b *bus) metrics() string {
	b.t.Helper()
	r, err := b.try(http.MethodGet, "http://"+b.Admin+"/metrics", "")
	check(b.t, err)
	return r.body
}

func TestARepeatGetsTheFirstIDAfterAKillAndIsNotCountedAsAccepted(t *testing.T) {
	t.Parallel()
	b := startBus(t, store("orders", "badger", keyInHeader), intake)
	first := b.postJSON("k", `{"n":1}`)
	b.kill()
	b.start()
	second := b.postJSON("k", `{"n":1}`)
	stored := b.awaitStored("orders", `{"n":1}`)[0].ID
	same(t, "the callers' IDs", []string{first, second}, []string{stored, stored})
	contains(t, b.metrics(), `esb_store_repeats_total{store="orders"} 1`, `esb_store_accepted_total{store="orders"} 0`)
}

func TestEachItemOfARequestWithOneKeyIsStoredOnce(t *testing.T) {
	t.Parallel()
	b := startBus(t, store("orders", "badger", keyInHeader), `<proxy name="Orders"><target><inSequence>
		<iterate expression="json-eval($.items)" sequential="true"><target><sequence><store messageStore="orders"/></sequence></target></iterate>
	</inSequence></target></proxy>`)
	const batch = `{"items":[{"n":1},{"n":2},{"n":2},{"n":3},{"n":4}]}`
	first := b.postJSON("k", batch)
	second := b.postJSON("k", batch)
	b.awaitStored("orders", `{"n":1}`, `{"n":2}`, `{"n":2}`, `{"n":3}`, `{"n":4}`)
	same(t, "the repeat's ID", []string{second}, []string{first})
}

func TestAMessageThatAProcessorStoresAgainIsNoRepeat(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, statuses(503, 200))
	b := startBus(t, store("orders", "badger", keyInHeader), intake, endpoint("shop", shop.URL()),
		`<sequence name="again"><store messageStore="orders"/></sequence>`,
		`<sequence name="send" onError="again"><call blocking="true"><endpoint key="shop"/></call></sequence>`,
		processor("deliver", "sampling", "orders", "sequence=send", "interval=0"))
	b.postJSON("k", `{"n":1}`)
	shop.awaitBodies(`{"n":1}`, `{"n":1}`)
	contains(t, b.metrics(), `esb_store_repeats_total{store="orders"} 0`, `esb_store_accepted_total{store="orders"} 2`)
}

func TestMessagesWhoseKeyIsNullAreAllStored(t *testing.T) {
	t.Parallel()
	for _, key := range []string{"json-eval($.id)", "$ctx:id"} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			b := startBus(t, store("orders", "badger", "idempotency.key="+key), `<proxy name="Orders"><target><inSequence>
				<property name="id" expression="json-eval($.id)"/><store messageStore="orders"/>
			</inSequence></target></proxy>`)
			bodies := []string{`{"id":null,"n":1}`, `{"id":null,"n":2}`, `{"id":null,"n":2}`}
			for _, body := range bodies {
				b.postJSON("", body)
			}
			b.awaitStored("orders", bodies...)
		})
	}
}

func TestACorrectedOrderUnderItsOldKeyIsParkedAndCanBeReplayed(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, nil)
	b := startBus(t, store("orders", "badger", keyInHeader), intake, forwarder(shop))
	first := b.postJSON("k", `{"n":1}`)
	second := b.postJSON("k", `{"n":2}`)
	same(t, "the repeat's ID", []string{second}, []string{first})
	parked := b.awaitStored("orders.failed", `{"n":2}`)[0]
	b.awaitLog("a repeat with another body is parked")
	contains(t, b.ask("store", "show", "orders.failed", parked.ID), "Code:", "changed-repeat", first)
	contains(t, b.metrics(), `esb_store_parking{store="orders.failed"} 1`)

	b.ask("store", "replay", "orders.failed")
	ids := header(shop.awaitBodies(`{"n":1}`, `{"n":2}`), "ESB-Message-Id")
	if !slices.Equal(ids, []string{first, parked.ID}) || first == parked.ID {
		t.Errorf("the backend got the IDs %q; want %s, and then another", ids, first)
	}
}

func TestAReplyThatWasCutOffIsReplayedOnlyOnceCorrected(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, func(w http.ResponseWriter, _ harness.Request) {
		w.Header().Set("Content-Type", "text/plain")
		w.Header().Set("Content-Length", "1000")
		_, _ = io.WriteString(w, "half")
	})
	b := startBus(t, badgerStore, intake, store("answers", "badger"), store("aside", "badger"),
		`<sequence name="reply"><store messageStore="answers"/></sequence>`,
		forwarder(shop, "message.processor.reply.sequence=reply"))
	b.post("question")
	id := b.awaitStored("deliver.replies", "half")[0].ID
	b.ask("store", "move", "deliver.replies", "--to", "aside")
	refused := b.run(1, "store", "replay", "aside", "--admin", b.Admin)
	contains(t, refused.Stdout+refused.Stderr, "cut off", "corrected body")

	b.write("whole.txt", "half and half", 0o600)
	b.ask("store", "replay", "aside", id, "--body", "whole.txt")
	answer := b.awaitStored("answers", "half and half")[0]
	if answer.Failure != nil {
		t.Errorf("the corrected reply is still marked: %+v", answer)
	}
}

func TestAHandlersNoticeDoesNotMakeTheRetriedOrderVanish(t *testing.T) {
	t.Parallel()
	b := startBus(t, store("orders", "badger", keyInHeader), `<proxy name="Orders"><target>
		<inSequence>
			<filter source="$trp:Fail" regex="yes"><then><throwError type="BUSY" errorMessage="try again"/></then></filter>
			<store messageStore="orders"/>
		</inSequence>
		<faultSequence>
			<payloadFactory media-type="json"><format>{"notice":true}</format></payloadFactory>
			<store messageStore="orders"/>
			<property name="HTTP_SC" value="503" scope="axis2"/><respond/>
		</faultSequence>
	</target></proxy>`)
	b.request(http.StatusServiceUnavailable, http.MethodPost, ordersPath, `{"n":1}`, "Key", "k", "Content-Type", "application/json", "Fail", "yes")
	b.postJSON("k", `{"n":1}`)
	b.awaitStored("orders", `{"notice":true}`, `{"n":1}`)
}
