package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/test/internal/harness"
)

const byOrder = "track.key=json-eval($.order)"

// postOrder returns the ID that the caller is given.
func (b *bus) postOrder(proxy, body string, headers ...string) string {
	b.t.Helper()
	headers = append(headers, "Content-Type", "application/json")
	return b.request(http.StatusAccepted, http.MethodPost, "/services/"+proxy, body, headers...).header.Get("ESB-Message-Id")
}

// storyOf writes a message as its state and its events, such as "waiting: stored orders".
func storyOf(m adminapi.Tracked) string {
	var events []string
	for _, e := range m.Events {
		event := e.Kind + " " + e.Store
		if e.Status != 0 {
			event += fmt.Sprint(" ", e.Status)
		}
		events = append(events, event)
	}
	return m.State + ": " + strings.Join(events, ", ")
}

// awaitStories waits until the messages that a text finds have these stories, in any order.
func (b *bus) awaitStories(text string, want ...string) (found adminapi.Tracking) {
	b.t.Helper()
	slices.Sort(want)
	var got []string
	harness.Until(func() bool {
		answer, err := b.API(http.MethodGet, "/track?q="+url.QueryEscape(text))
		check(b.t, err)
		found = adminapi.Tracking{}
		check(b.t, json.Unmarshal(answer, &found))
		got = nil
		for _, m := range found.Messages {
			got = append(got, storyOf(m))
		}
		slices.Sort(got)
		return slices.Equal(got, want)
	})
	same(b.t, "tracking of "+text, got, want)
	return found
}

func TestTrackTellsOfAnOrderThatWasRefusedParkedCorrectedAndDelivered(t *testing.T) {
	t.Parallel()
	const refused = `{"order": 4711, "qty": -1}`
	shop := upBackend(t, refusing(refused))
	b := startBus(t, store("orders", "badger", byOrder), store("failed", "badger"), intake,
		forwarder(shop, "max.delivery.attempts=2", "message.processor.failMessagesStore=failed"))
	id := b.postOrder("Orders", refused)
	const parked = "stored orders, failed orders 500, failed orders 500, parked failed 500"
	b.awaitStories("4711", "parked: "+parked)
	contains(t, b.ask("track", "4711"), id, "parked in failed", "answered 500")

	b.write("corrected.json", `{"order": 4711, "qty": 1}`, 0o600)
	b.ask("store", "replay", "failed", id, "--body", "corrected.json")
	const whole = "delivered: " + parked + ", corrected failed, replayed orders, delivered orders 200"
	b.awaitStories(id, whole)
	told := b.ask("track", "4711")
	if sent := fmt.Sprint(shop.Requests()[0].Header); strings.Contains(told, "not this one") || strings.Contains(strings.ToLower(sent), "track") {
		t.Errorf("tracking has the reply, or the backend has the key:\n%s%s", told, sent)
	}

	b.stop()
	if report := b.run(0, "data", "check").String(); strings.Contains(report, "tracking") {
		t.Errorf("a check takes tracking's folder for a stranger: %s", report)
	}
	b.start()
	same(t, "the story after a restart", []string{b.ask("track", "4711")}, []string{told})
	var found adminapi.Tracking
	check(t, json.Unmarshal([]byte(b.ask("track", id, "--json")), &found))
	if len(found.Messages) != 1 || storyOf(found.Messages[0]) != whole || found.Messages[0].Key != "4711" || found.Partial != "" {
		t.Errorf("got %+v", found)
	}
	contains(t, b.refuses(1, "track", "4712"), `no message with the ID or key "4712"; its events go back to 2`)

	b.stop()
	contains(t, b.run(2, "start", "--track-for", "7").Stderr, "such as 7d")
	contains(t, b.run(2, "start", "--track-size", "0").Stderr, "at least 1 MiB")
	b.start("--track-for", "0")
	contains(t, b.refuses(1, "track", "4711"), "tracking is off")
	if left, _ := filepath.Glob(b.path(".esb/data/tracking/*")); len(left) > 0 {
		t.Errorf("with tracking off, %v are left", left)
	}
}

func TestTrackFollowsAMessageDownEachWay(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, func(w http.ResponseWriter, r harness.Request) {
		if strings.Contains(r.Body, "bad") {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
		if strings.Contains(r.Body, "faulty") {
			w.Header().Set("Content-Type", "text/xml")
			fmt.Fprint(w, `<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body><s:Fault>
				<faultcode>s:Client</faultcode><faultstring>private</faultstring></s:Fault></s:Body></s:Envelope>`)
		}
	})
	proxyTo := func(name string) string {
		return fmt.Sprintf(`<proxy name=%q><target><inSequence><store messageStore=%[1]q/></inSequence></target></proxy>`, name)
	}
	// Each way has a proxy and a store of its name.
	way := func(name string, params ...string) string {
		return store(name, "memory", append([]string{byOrder}, params...)...) + proxyTo(name)
	}
	forward := func(name string, params ...string) string {
		params = append([]string{"target.endpoint=shop", "interval=0", "client.retry.interval=1", "max.delivery.attempts=2"}, params...)
		return processor(name, "forwarding", name, params...)
	}
	sample := func(name, mediators string) string {
		return way(name) + processor(name, "sampling", name, "interval=0", "sequence="+name) + fmt.Sprintf(`<sequence name=%q>%s</sequence>`, name, mediators)
	}
	const split = `<iterate expression="json-eval($.items)"><target><sequence><store messageStore="parts"/></sequence></target></iterate>`
	b := startBus(t, endpoint("shop", shop.URL()), store("next", "memory", "track.key='evaluated again'"),
		way("batched"), forward("batched", inactive, "batch.size=3", "max.delivery.drop=true"),
		way("deferred"), forward("deferred", "retry.mode=deferred", "message.processor.failMessagesStore=next"),
		way("expiring", "message.ttl=1"), forward("expiring", inactive),
		way("standby"), processor("standby", "failover", "standby", "interval=0", "message.target.store.name=next"),
		way("full", "max.messages=1", "store.producer.guaranteed.delivery.enable=true", "store.failover.message.store.name=next"),
		store("once", "badger", byOrder, "idempotency.key=$trp:Idempotency-Key"), proxyTo("once"),
		way("secret", "track.key=$trp:X-Customer"),
		sample("sampled", `<store messageStore="next"/>`),
		sample("filtered", `<drop/>`),
		sample("divided", split),
		sample("faulty", `<property name="FORCE_ERROR_ON_SOAP_FAULT" value="true"/><call><endpoint key="shop"/></call>`),
		store("parts", "memory", byOrder), `<proxy name="split"><target><inSequence>`+split+`</inSequence></target></proxy>`)
	post := func(way, order string, headers ...string) string {
		return b.postOrder(way, fmt.Sprintf(`{"order": %q, "items": [{"n": 1}, {"n": 2}]}`, order), headers...)
	}
	for _, name := range []string{"expiring", "standby", "sampled", "filtered", "divided", "faulty", "full"} {
		post(name, name)
	}
	for _, order := range []string{"b1", "b2", "b3", "b4", "b5-bad"} {
		post("batched", order)
	}
	post("deferred", "d-bad")
	post("full", "spilled")
	b.control("batched", "activate")
	b.control("expiring", "activate")

	for _, order := range []string{"b1", "b3", "b4"} {
		b.awaitStories(order, "delivered: stored batched, delivered batched 200")
	}
	b.awaitStories("b5-bad", "dropped: stored batched, failed batched 422, failed batched 422, dropped batched")
	b.awaitStories("d-bad", "parked: stored deferred, failed deferred 422, failed deferred 422, parked next 422")
	b.awaitStories("expiring", "parked: stored expiring, parked expiring.failed")
	b.awaitStories("standby", "waiting: stored standby, moved next")
	b.awaitStories("spilled", "waiting: stored next")
	b.awaitStories("sampled", "waiting: stored sampled, moved next")
	b.awaitStories("filtered", "dropped: stored filtered, dropped filtered")
	const part = "waiting: stored parts"
	b.awaitStories("divided", "delivered: stored divided, delivered divided", part, part)
	b.awaitStories("evaluated again")
	var told string
	await(t, "the SOAP fault", func() bool {
		told = b.ask("track", "faulty")
		return strings.Contains(told, "failed")
	})
	if !strings.Contains(told, "answered with a SOAP fault") || strings.Contains(told, "private") {
		t.Errorf("a backend's fault is told as\n%s", told)
	}

	b.awaitStories(post("split", "whole"), part, part)
	b.awaitStories("whole", part, part)

	first := post("once", "o1", "Idempotency-Key", "k")
	post("once", "o1", "Idempotency-Key", "k")
	b.awaitStories("o1", "waiting: stored once, repeat once")
	post("once", "o2", "Idempotency-Key", "k")
	b.awaitStories(first, "waiting: stored once, repeat once", "parked: parked once.failed")

	id := post("secret", "", "X-Customer", "c-12345678", "Authorization", "Bearer c-12345678")
	if key := b.awaitStories(id, "waiting: stored secret").Messages[0].Key; key != "" {
		t.Errorf("a credential is shown as the key %q", key)
	}
	// A body that the expression cannot read is stored all the same.
	b.awaitStories(b.postOrder("once", `{"order": `), "waiting: stored once")

	b.stop()
	b.start()
	contains(t, b.awaitStories("standby", "waiting: stored standby, moved next").Partial, `"next" keeps messages in memory`)
}

func TestTrackFindsAMessageByAKeyThatALaterStoreGaveIt(t *testing.T) {
	t.Parallel()
	const refused = `{"order": "refused"}`
	b := startBus(t, store("orders", "memory"), store("failed", "memory", byOrder), intake,
		forwarder(upBackend(t, refusing(refused)), "max.delivery.attempts=1", "message.processor.failMessagesStore=failed"))
	b.postOrder("Orders", refused)
	b.awaitStories("refused", "parked: stored orders, failed orders 500, parked failed 500")
	b.control("deliver", "deactivate")
	b.ask("store", "move", "orders", b.postOrder("Orders", `{"order": "moved"}`), "--to", "failed")
	b.awaitStories("moved", "parked: stored orders, parked failed")
}

func TestTrackingGivesUpItsFilesBeforeAMessageIsRefused(t *testing.T) {
	t.Parallel()
	b := newBus(t, badgerStore, intake)
	disk := b.onSmallDisk(256)
	b.awaitStories(b.postOrder("Orders", `{}`), "waiting: stored orders")
	// Badger keeps 48 MiB of this disk free.
	filler := filepath.Join(disk, "filler")
	check(t, os.WriteFile(filler, make([]byte, freeBytes(t, disk)-80<<20), 0o600))
	await(t, "tracking to delete its files", func() bool {
		files, err := os.ReadDir(filepath.Join(disk, "tracking"))
		return err == nil && len(files) == 0
	})
	contains(t, b.refuses(1, "track", b.postOrder("Orders", `{}`)), "the disk is nearly full")

	check(t, os.Remove(filler))
	await(t, "tracking to go on", func() bool { return !strings.Contains(b.awaitStories("none").Partial, "Nothing is being tracked") })
	b.awaitStories(b.postOrder("Orders", `{}`), "waiting: stored orders")
}
