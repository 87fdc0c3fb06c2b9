package core_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/esb/esb/core"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/plugins/host"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/test/need"
)

// pickyBackend reports each request as "TYPE|DIGEST|BODY", and refuses those that have no "good" in them.
func pickyBackend(t *testing.T) *backend {
	b := &backend{arrived: make(chan string, 100)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		b.arrived <- fmt.Sprintf("%s|%s|%s", r.Header.Get("Content-Type"), r.Header.Get("Content-MD5"), body)
		if !strings.Contains(string(body), "good") {
			http.Error(w, "no such customer", http.StatusInternalServerError)
		}
	}))
	t.Cleanup(server.Close)
	b.url = server.URL
	return b
}

// forwarderWith takes parameters as "NAME=VALUE".
func forwarderWith(to *backend, parameters ...string) string {
	var elements string
	for _, p := range parameters {
		name, value, _ := strings.Cut(p, "=")
		elements += `<parameter name="` + name + `">` + value + `</parameter>`
	}
	return strings.Replace(forwarder(to), "</messageProcessor>", elements+"</messageProcessor>", 1)
}

// send posts an order with headers, given as names and values in turn, and returns its ID.
func (r *rig) send(body string, headers ...string) string {
	r.t.Helper()
	request, err := http.NewRequest(http.MethodPost, fmt.Sprintf("http://%s/services/Orders", r.address.Load()), strings.NewReader(body))
	check(r.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	answer, err := client.Do(request)
	check(r.t, err)
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusAccepted {
		r.t.Fatalf("the order got %s", answer.Status)
	}
	return answer.Header.Get("ESB-Message-Id")
}

// wantAll fails unless an answer has all the texts in it, and returns it.
func (r *rig) wantAll(answer string, texts ...string) string {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(answer, text) {
			r.t.Fatalf("no %s in %s", text, answer)
		}
	}
	return answer
}

// order posts a selection to a route such as "orders/replay".
func (r *rig) order(route string, s adminapi.Selection) string {
	body, _ := json.Marshal(s)
	return r.ask("POST /api/v1/stores/"+route, string(body))
}

func (r *rig) correct(store, id string, c adminapi.Correction) string {
	return r.order(store+"/replay", adminapi.Selection{IDs: []string{id}, Correction: c})
}

func (r *rig) originals() []string {
	files, _ := filepath.Glob(filepath.Join(r.settings.Data, "originals", "*"))
	return files
}

func TestTheFirstOriginalIsKeptUntilTheCorrectedBytesAreDelivered(t *testing.T) {
	r := newRig(t)
	shop := pickyBackend(t)
	config := []string{intake, durable, `<messageStore name="parked" class="badger"/><messageStore name="aside" class="badger"/>`,
		forwarderWith(shop, "max.delivery.attempts=1", "message.processor.failMessagesStore=parked")}
	r.start(config...)
	const latin1 = "text/xml; charset=ISO-8859-1"
	id := r.send("<a>first</a>", "Content-Type", latin1, "Content-MD5", "old", "Authorization", "Bearer hush")
	shop.gets(t, latin1+"|old|<a>first</a>")
	parked := "GET /api/v1/stores/parked/messages/" + id
	r.await(parked, `"status":500`)
	r.wantAll(r.ask(parked+"/original", ""), "404 ", "has not been corrected")

	broken := adminapi.Selection{IDs: []string{id}, DryRun: true, Correction: adminapi.Correction{Body: new("<a>")}}
	r.wantAll(r.order("parked/replay", broken), "422 ", "not XML")
	r.wantAll(r.correct("parked", id, broken.Correction), "422 ", "not XML")
	for _, body := range []string{"<a>second</a>", "<a>third</a>"} {
		r.wantAll(r.correct("parked", id, adminapi.Correction{Body: &body}), `"done":1`)
		shop.gets(t, latin1+"||"+body)
		r.await(parked+"/body", body)
	}
	r.wantAll(r.order("parked/move", adminapi.Selection{IDs: []string{id}, To: "aside"}), `"done":1`)

	r.stop()
	plugins := host.Scan(r.settings.Plugins)
	defer plugins.Close()
	archive := filepath.Join(r.dir, "backup")
	_, err := core.DataJob{Dir: r.settings.Data, Plugins: plugins}.Backup(t.Context(), archive)
	check(t, err)
	r.settings.Data += ".restored"
	_, err = core.DataJob{Dir: r.settings.Data, Plugins: plugins}.Restore(t.Context(), archive)
	check(t, err)
	r.start(config...)

	aside := "GET /api/v1/stores/aside/messages/" + id
	r.wantAll(r.ask(aside, ""), `"correctedAt"`)
	r.wantAll(r.ask(aside+"/original", ""), `"value":"old"`, `"value":"********"`, "no such customer")
	r.wantAll(r.ask(aside+"/original/body", ""), "200 <a>first</a>")
	file, err := os.ReadFile(r.originals()[0])
	check(t, err)
	if strings.Contains(string(file), "hush") {
		t.Errorf("the original's file holds a credential: %s", file)
	}

	const good = "<a>good \xe9\r\n\n\r</a>"
	r.wantAll(r.correct("aside", id, adminapi.Correction{BodyBase64: []byte(good)}), `"done":1`)
	shop.gets(t, latin1+"||"+good)
	eventually(t, "the original to go", func() bool { return len(r.originals()) == 0 })
}

func TestTheBlockerOfAFullStoreIsReplacedAndSentAsItsCorrectedType(t *testing.T) {
	r := newRig(t)
	shop := pickyBackend(t)
	r.start(strings.Replace(intake, "<store ", `<property name="messageType" value="application/xml" scope="axis2"/><store `, 1),
		`<messageStore name="orders" class="badger"><parameter name="max.messages">1</parameter>
			<parameter name="idempotency.key" expression="$trp:Idempotency-Key"/></messageStore>`,
		forwarderWith(shop, "max.delivery.attempts=1"))
	id := r.send("<a/>", "Content-Type", "application/xml")
	shop.gets(t, "application/xml||<a/>")
	r.await("GET /api/v1/processors/deliver", `"blockedBy":"`+id)
	r.wantAnswer("Orders", "<b/>", "503")

	fix := adminapi.Correction{Body: new(`{"a": "good"}`), Headers: map[string]string{"content-type": "application/json"}}
	r.wantAll(r.correct("orders", id, fix), `"done":1`)
	if processor := r.ask("GET /api/v1/processors/deliver", ""); strings.Contains(processor, id) {
		t.Errorf("the processor still names the message: %s", processor)
	}
	r.wantAnswer("Orders", "<b/>", "503")
	r.ask("POST /api/v1/processors/deliver/activate", "")
	shop.gets(t, `application/json||{"a": "good"}`)
}

func TestParkingAMessageThatIsBeingRetriedKeepsItsAttemptsAndLastReply(t *testing.T) {
	r := newRig(t)
	r.start(intake, volatile, forwarderWith(pickyBackend(t), "client.retry.interval=3600000"))
	id := r.send("bad")
	r.await("GET /api/v1/stores/orders/messages/"+id, `"status":500`)
	moved := r.wantAll(r.order("orders/move", adminapi.Selection{IDs: []string{id}, To: "orders.failed"}), `"done":1`)
	if strings.Contains(moved, "mayHaveArrived") {
		t.Errorf("the backend has refused it, and yet: %s", moved)
	}
	r.wantAll(r.ask("GET /api/v1/stores/orders.failed/messages/"+id, ""), `"attempts":1,"status":500`, `"reply":"no such customer`)
}

func TestAMessageWhoseAttemptTimedOutMayHaveArrived(t *testing.T) {
	r := newRig(t)
	impatient := `"><timeout><duration>50</duration></timeout></address>`
	r.start(intake, volatile, strings.Replace(forwarderWith(heldBackend(t), "client.retry.interval=3600000"), `"/>`, impatient, 1))
	id := r.send("A")
	r.await("GET /api/v1/stores/orders/messages/"+id, `"status":0`)
	named := `"mayHaveArrived":["` + id + `"]`
	r.wantAll(r.order("orders/move", adminapi.Selection{IDs: []string{id}, To: "orders.failed"}), named)
	r.wantAll(r.ask("GET /api/v1/stores/orders.failed/messages/"+id, ""), `"attempts":1,`, "it may have arrived")
	r.wantAll(r.order("orders.failed/remove", adminapi.Selection{IDs: []string{id}}), named)
}

func TestAnAnswerThatIsNotHTTPIsRememberedWhenTheHistoryHasDroppedIt(t *testing.T) {
	var attempts atomic.Int64
	garbler := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if attempts.Add(1) != 2 {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		if connection, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(connection, "thanks\r\n\r\n")
			_ = connection.Close()
		}
	}))
	defer garbler.Close()
	r := newRig(t)
	r.start(intake, volatile, `<messageStore name="parked" class="memory"/>`, forwarderWith(&backend{url: garbler.URL},
		"max.delivery.attempts=22", "client.retry.interval=1", "message.processor.failMessagesStore=parked"))
	id := r.send("A")
	r.await("GET /api/v1/stores/parked/messages/"+id, `"attempts":22`)
	r.wantAll(r.order("parked/remove", adminapi.Selection{IDs: []string{id}}), `"mayHaveArrived":["`+id+`"]`)
}

func TestAMessageMayHaveArrivedAtAnEarlierMemberOfAFailover(t *testing.T) {
	r := newRig(t)
	closed := httptest.NewServer(nil)
	closed.Close()
	silent := heldBackend(t)
	group := `<failover><endpoint><address uri="` + silent.url + `"><timeout><duration>50</duration></timeout></address></endpoint>` +
		`<endpoint><address uri="` + closed.URL + `"/></endpoint></failover>`
	r.start(intake, volatile, strings.Replace(forwarderWith(silent, "client.retry.interval=3600000"), `<address uri="`+silent.url+`"/>`, group, 1))
	id := r.send("A")
	r.await("GET /api/v1/stores/orders/messages/"+id, "connection refused")
	r.wantAll(r.order("orders/remove", adminapi.Selection{IDs: []string{id}}), `"mayHaveArrived":["`+id+`"]`)
}

func TestAMessageWhoseAttemptWasCutOffMayHaveArrived(t *testing.T) {
	need.Slow(t, "waits for a deactivation to give up an attempt")
	r := newRig(t)
	shop := heldBackend(t)
	r.start(intake, volatile, forwarder(shop))
	id := r.send("A")
	shop.gets(t, "A")
	r.ask("POST /api/v1/processors/deliver/deactivate", "")
	r.wantAll(r.order("orders/move", adminapi.Selection{IDs: []string{id}, To: "orders.failed"}), `"mayHaveArrived":["`+id+`"]`)
	r.wantAll(r.ask("GET /api/v1/stores/orders.failed/messages/"+id, ""), `"attempts":1,`, "cut off before an answer; it may have arrived")
}

func TestARemovalThatWaitedForADeliverySaysThatItWasDelivered(t *testing.T) {
	r := newRig(t)
	shop := heldBackend(t)
	r.start(intake, volatile, forwarder(shop))
	id := r.send("A")
	shop.gets(t, "A")
	removed := make(chan string, 1)
	go func() { removed <- r.order("orders/remove", adminapi.Selection{IDs: []string{id}}) }()
	r.await("GET /api/v1/processors/deliver", "being moved, replayed, removed")
	shop.release()
	r.wantAll(receive(t, "the removal's answer", removed), "404 ", "was delivered by the attempt that was under way")
}

func TestAReplayThatMediatesIsTrackedToItsEnd(t *testing.T) {
	r := newRig(t)
	r.settings.TrackFor = time.Hour
	r.settings.TrackSize = 64 << 20
	shop := pickyBackend(t)
	r.writeFile("data/format", "1\n")
	r.writeFile("data/stores.json", `{"format": 1, "stores": [{"name": "in.failed", "class": "broker", "beside": "in (inbound)"}]}`)
	failure := &sdk.Failure{Store: "in (inbound)", Processor: "in", At: time.Now(), Error: "refused"}
	r.fillBroker("in.failed", &sdk.Record{ID: "a", StoredAt: time.Now(), Body: []byte("bad"), Failure: failure})
	r.start(`<inboundEndpoint name="in" protocol="broker" sequence="s"/>`,
		`<sequence name="s"><call blocking="true"><endpoint><address uri="`+shop.url+`"/></endpoint></call></sequence>`)

	r.wantAll(r.correct("in.failed", "a", adminapi.Correction{Body: new("worse")}), `"skipped":1`)
	r.wantAll(r.ask("GET /api/v1/stores/in.failed/messages/a/body", ""), "200 bad")
	r.await("GET /api/v1/track?q=a", `"state":"parked","store":"in.failed"`)
	r.wantAll(r.correct("in.failed", "a", adminapi.Correction{Body: new("good")}), `"done":1`)
	r.await("GET /api/v1/track?q=a", `"state":"delivered"`)

	var tracking adminapi.Tracking
	check(t, json.Unmarshal([]byte(strings.TrimPrefix(r.ask("GET /api/v1/track?q=a", ""), "200 ")), &tracking))
	var kinds []string
	for _, event := range tracking.Messages[0].Events {
		kinds = append(kinds, event.Kind)
	}
	if got := strings.Join(kinds, " "); got != "corrected replayed failed parked corrected replayed delivered" {
		t.Errorf("the events are %s", got)
	}
}

func TestJSONThatArrivedBrokenGetsItsBusinessKeyOnceItIsCorrected(t *testing.T) {
	r := newRig(t)
	r.start(intake, `<messageStore name="orders" class="memory"><parameter name="track.key" expression="json-eval($.order)"/></messageStore>`)
	id := r.send(`{"order": 4711`, "Content-Type", "application/json")
	r.wantAll(r.correct("orders", id, adminapi.Correction{Headers: map[string]string{"X-Tag": "1"}}), "422 ", "not JSON")
	r.wantAll(r.correct("orders", id, adminapi.Correction{Body: new(`{"order": 4711}`)}), `"done":1`)
	r.wantAll(r.ask("GET /api/v1/stores/orders/messages/"+id, ""), `"key":"4711"`)
}
