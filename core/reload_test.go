package core_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/esb/esb/core"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/memory"
)

// slowPlugin is a store that opens, and then takes writes, only while no file that its parameters name exists.
func slowPlugin() sdk.Plugin {
	p := memory.Plugin()
	p.Name = "slow"
	p.Classes = nil
	p.Capabilities = []sdk.Capability{sdk.CanCount, sdk.CanBrowse, sdk.AcksAnyOrder}
	p.Params = append(p.Params, sdk.Param{Name: "hold.open"}, sdk.Param{Name: "hold.writes"})
	open := p.OpenStore
	p.OpenStore = func(ctx context.Context, c sdk.StoreConfig) (sdk.Store, error) {
		if err := awaitRemoval(ctx, c.Params["hold.open"]); err != nil {
			return nil, err
		}
		store, err := open(ctx, c)
		if err != nil {
			return nil, err
		}
		return slowStore{store.(browsableStore), c.Params["hold.writes"]}, nil
	}
	return p
}

type browsableStore interface {
	sdk.Store
	sdk.Counter
	sdk.Browser
}

type slowStore struct {
	browsableStore
	hold string
}

func (s slowStore) Append(ctx context.Context, records []*sdk.Record) []error {
	_ = awaitRemoval(ctx, s.hold)
	return s.browsableStore.Append(ctx, records)
}

// awaitRemoval writes to the file, so that a test knows of the wait.
func awaitRemoval(ctx context.Context, path string) error {
	for ctx.Err() == nil {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return nil
		}
		_, _ = file.WriteString("waiting")
		file.Close()
		time.Sleep(5 * time.Millisecond)
	}
	return ctx.Err()
}

func (r *rig) awaitWaiting(hold string) {
	r.t.Helper()
	eventually(r.t, "the store to wait", func() bool {
		text, _ := os.ReadFile(hold)
		return len(text) > 0
	})
}

func slow(name, parameter, file string) string {
	return fmt.Sprintf(`<messageStore name=%q class="slow"><parameter name=%q>%s</parameter></messageStore>`, name, parameter, file)
}

func limited(messages int) string {
	return fmt.Sprintf(`<messageStore name="orders" class="badger"><parameter name="max.messages">%d</parameter></messageStore>`, messages)
}

func TestASlowStartSaysThatItIsNotReady(t *testing.T) {
	r := newRig(t)
	port := takenPortToFree(t)
	r.settings.Admin = port
	r.admin.Store(port)
	hold := r.writeFile("hold", "")
	r.write(slow("orders", "hold.open", hold))
	started := make(chan error)
	go func() {
		var err error
		r.runner, err = core.Start(t.Context(), r.settings)
		started <- err
	}()
	r.awaitWaiting(hold)
	for request, want := range map[string]string{"GET /readyz": "503", "GET /healthz": "200", "GET /api/v1/stores": "503"} {
		if got := r.ask(request, ""); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", request, got, want)
		}
	}
	check(t, os.Remove(hold))
	check(t, receive(t, "the start", started))
	r.await("GET /readyz", "200")
}

func takenPortToFree(t *testing.T) string {
	server := httptest.NewServer(nil)
	defer server.Close()
	return server.Listener.Addr().String()
}

func TestAReloadThatHangsIsNotReadyAndAStopEndsIt(t *testing.T) {
	r := newRig(t)
	r.start(slow("orders", "hold.open", ""), intake)
	hold := r.writeFile("hold", "")
	r.write(slow("orders", "hold.open", hold), intake)
	runner := r.runner
	reloaded := make(chan error)
	go func() {
		_, err := runner.Reload()
		reloaded <- err
	}()
	r.await("GET /readyz", "503")
	r.stop()
	if err := receive(t, "the reload's end", reloaded); !errors.Is(err, context.Canceled) {
		t.Errorf("the reload ended with %v", err)
	}
}

func TestAReloadLeavesAMoveAloneAndIsWatchedForAfterwards(t *testing.T) {
	r := newRig(t)
	r.settings.Watch = true
	hold := r.writeFile("hold", "")
	target := slow("aside", "hold.writes", hold)
	r.start(limited(10), target, intake)
	r.wantAnswer("Orders", "A", "202")
	r.wantAnswer("Orders", "B", "202")
	moved := make(chan string)
	go func() { moved <- r.ask("POST /api/v1/stores/orders/move", `{"all": true, "to": "aside"}`) }()
	r.awaitWaiting(hold)

	check(t, r.reload(limited(10), target, intake, versioned("P", "1", "")))
	wantError(t, r.reload(limited(20), target, intake, versioned("P", "2", "")), `"orders", whose messages are being moved`)
	r.wantAnswer("P", "", "200 1")

	check(t, os.Remove(hold))
	if got := receive(t, "the move's end", moved); !strings.Contains(got, `"done":2`) {
		t.Errorf("the move answered %s", got)
	}
	eventually(t, "the refused change", func() bool { return r.post("P", "") == "200 2" })
	r.await("GET /api/v1/stores/orders", `"depth":0`)
	r.await("GET /api/v1/stores/aside", `"depth":2`)
}

func TestWatchingTriesAgainAfterAMoveFromAStoreThatIsNoLongerConfigured(t *testing.T) {
	r := newRig(t)
	r.settings.Watch = true
	hold := r.writeFile("hold", "")
	target := slow("aside", "hold.writes", hold)
	r.start(durable, target, intake)
	r.wantAnswer("Orders", "A", "202")
	check(t, r.reload(target))
	r.await("GET /api/v1/stores/orders", `"unconfigured":true`)
	moved := make(chan string)
	go func() { moved <- r.ask("POST /api/v1/stores/orders/move", `{"all": true, "to": "aside"}`) }()
	r.awaitWaiting(hold)

	wantError(t, r.reload(durable, target, versioned("P", "1", "")), "being moved")
	check(t, os.Remove(hold))
	receive(t, "the move's end", moved)
	eventually(t, "the refused change", func() bool { return r.post("P", "") == "200 1" })
}

func TestWatchingLoadsARefusedConfigurationAgainOnlyWhenWhatItLacksAppears(t *testing.T) {
	r := newRig(t)
	r.settings.Watch = true
	r.start(versioned("P", "1", ""))
	r.write(versioned("P", "2", ""), `<endpoint name="e"><address uri="$FILE:shop"/></endpoint>`)
	r.await("GET /metrics", "esb_config_last_reload_successful 0")
	loads := r.loads.Load()
	time.Sleep(2500 * time.Millisecond)
	if again := r.loads.Load() - loads; again != 0 {
		t.Errorf("it was loaded %d more times with no change", again)
	}
	r.writeFile("conf/file.properties", "shop=http://127.0.0.1:1")
	r.await("GET /metrics", "esb_config_last_reload_successful 1")
	r.wantAnswer("P", "", "200 2")
}

func TestTheAPIReloadsOrSaysWhyNot(t *testing.T) {
	r := newRig(t)
	r.start(volatile, intake)
	r.wantAnswer("Orders", "A", "202")
	for _, c := range [][3]string{
		{volatile + `<sequence name="s"><lgo/></sequence>`, "400", `"line":2`},
		{durable, "409", "would be lost"},
		{volatile, "200", `"summary":"1 message store","findings":[{`},
	} {
		r.write(c[0])
		if got := r.ask("POST /api/v1/reload", ""); !strings.HasPrefix(got, c[1]) || !strings.Contains(got, c[2]) {
			t.Errorf("got %s, want %s with %s", got, c[1], c[2])
		}
	}
}

func TestAProcessorStartsAgainWhenWhatItsParametersStandForChanges(t *testing.T) {
	r := newRig(t)
	shop := openBackend(t)
	rules := r.writeFile("rules.txt", "one")
	config := func(namespace, comment string) []string {
		return []string{volatile, intake, `<endpoint name="shop"><address uri="` + shop.url + `"/></endpoint>`, comment,
			`<messageProcessor name="p" class="custom" messageStore="orders" targetEndpoint="shop" xmlns:o="` + namespace + `">
				<parameter name="interval">0</parameter><parameter name="rules">` + rules + `</parameter>
				<parameter name="ordering.key">//o:id</parameter></messageProcessor>`}
	}
	r.start(config("urn:a", "")...)
	// A processor's counts begin again when it does.
	restarts := func(namespace, comment string) bool {
		r.wantAnswer("Orders", "A", "202")
		shop.gets(t, "A")
		r.await("GET /api/v1/stores/orders", `"depth":0`)
		check(t, r.reload(config(namespace, comment)...))
		return strings.Contains(r.ask("GET /api/v1/processors/p", ""), `"delivered":0`)
	}
	if restarts("urn:a", "\n<!-- on another line -->") {
		t.Error("it started again for a comment")
	}
	if !restarts("urn:b", "") {
		t.Error("it went on with the old namespace")
	}
	r.writeFile("rules.txt", "two")
	if !restarts("urn:b", "") {
		t.Error("it went on with the old file")
	}
}

func TestAChangedTaskWaitsForItsRunInProgress(t *testing.T) {
	r := newRig(t)
	shop := heldBackend(t)
	task := func(body string) []string {
		return []string{`<sequence name="s"><call blocking="true"><endpoint><address uri="` + shop.url + `"/></endpoint></call></sequence>`,
			`<task name="t"><trigger once="true"/><property name="injectTo" value="sequence"/><property name="sequenceName" value="s"/>
				<property name="message" value="` + body + `"/></task>`}
	}
	r.start(task("old")...)
	shop.gets(t, "old")
	check(t, r.reload())
	check(t, r.reload(task("new")...))
	select {
	case body := <-shop.arrived:
		t.Fatalf("%q came during the old run", body)
	case <-time.After(300 * time.Millisecond):
	}
	shop.release()
	shop.gets(t, "new")
}

func TestASuspensionOutlastsAReloadUnlessItsEndpointChanges(t *testing.T) {
	r := newRig(t)
	var requests atomic.Int64
	shop := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		requests.Add(1)
		panic(http.ErrAbortHandler)
	}))
	t.Cleanup(shop.Close)
	proxy := versioned("P", "1", `<call><endpoint><address uri="$FILE:shop"><markForSuspension><errorCodes>-1</errorCodes></markForSuspension>
		<suspendOnFailure><initialDuration>1h</initialDuration></suspendOnFailure></address></endpoint></call>`)
	wantRequests := func(want int64) {
		t.Helper()
		r.wantAnswer("P", "x", "500")
		if requests.Load() != want {
			t.Fatalf("the backend has had %d requests, want %d", requests.Load(), want)
		}
	}
	r.writeFile(filepath.Join("conf", "file.properties"), "shop="+shop.URL)
	r.start(proxy)
	wantRequests(1)
	check(t, r.reload(versioned("Other", "1", ""), proxy))
	wantRequests(1)
	r.writeFile(filepath.Join("conf", "file.properties"), "shop="+shop.URL+"/mended")
	check(t, r.reload(proxy))
	wantRequests(2)
}

func TestAFullStoreCountsItsRefusals(t *testing.T) {
	r := newRig(t)
	r.start(limited(1), intake)
	r.wantAnswer("Orders", "A", "202")
	r.wantAnswer("Orders", "B", "503")
	r.wantAnswer("Orders", "C", "503")
	r.await("GET /metrics", `esb_store_refused_total{reason="full",store="orders"} 2`)
	r.await("GET /metrics", `esb_store_refused_total{reason="away",store="orders"} 0`)
}

func TestAnyStoreThatIsParkedInSaysSo(t *testing.T) {
	r := newRig(t)
	config := []string{durable, intake, `<messageStore name="bad" class="badger"/><messageStore name="quarantine" class="badger"/>
		<endpoint name="down"><address uri="http://127.0.0.1:1"/></endpoint>
		<messageProcessor name="p" class="custom" messageStore="orders" targetEndpoint="down">
			<parameter name="interval">0</parameter><parameter name="rejected">bad</parameter></messageProcessor>`}
	r.start(config...)
	r.await("GET /metrics", `esb_store_parking{store="bad"} 1`)
	r.await("GET /metrics", `esb_store_parking{store="quarantine"} 0`)
	// No parameter names this one.
	r.wantAnswer("Orders", "A", "202")
	r.await("GET /api/v1/stores/quarantine", `"parking":true`)
	r.stop()
	r.start(config...)
	r.await("GET /metrics", `esb_store_parking{store="quarantine"} 1`)
	r.await("GET /metrics", `esb_store_parking{store="orders"} 0`)
}
