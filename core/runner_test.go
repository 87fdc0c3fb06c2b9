package core_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/esb/esb/core"
)

const (
	durable  = `<messageStore name="orders" class="badger"/>`
	volatile = `<messageStore name="orders" class="memory"/>`
	intake   = `<proxy name="Orders"><target><inSequence><store messageStore="orders"/></inSequence></target></proxy>`
)

func forwarder(to *backend) string {
	return `<endpoint name="shop"><address uri="` + to.url + `"/></endpoint>` +
		`<messageProcessor name="deliver" class="forwarding" messageStore="orders" targetEndpoint="shop">` +
		`<parameter name="interval">0</parameter></messageProcessor>`
}

// versioned is a proxy that runs some mediators, and answers with its version.
func versioned(name, version, mediators string) string {
	return `<proxy name="` + name + `"><target><inSequence>` + mediators +
		`<header name="X-Version" scope="transport" value="` + version + `"/><respond/></inSequence></target></proxy>`
}

// takenPort returns a port on which the test listens.
func takenPort(t *testing.T) *net.TCPAddr {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { l.Close() })
	return l.Addr().(*net.TCPAddr)
}

func TestLoadingReportsAllErrorsAndTouchesNoData(t *testing.T) {
	r := newRig(t)
	r.write(`<messageStore name="spare" class="bodger"/>`, intake, `<sequence name="s"><lgo/></sequence>`)
	_, err := core.Start(t.Context(), r.settings)
	invalid, _ := errors.AsType[core.InvalidError](err)
	var lines []int
	for _, f := range invalid.Findings {
		if f.Severity == "error" {
			lines = append(lines, f.Line)
		}
	}
	if !slices.Equal(lines, []int{2, 3, 4}) {
		t.Errorf("want an error for each artifact: %v %v", err, invalid.Findings)
	}
	_, err = os.Stat(r.settings.Data)
	if !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("loading made the data directory: %v", err)
	}
}

func TestAcceptedMessagesAreDeliveredInOrderAfterARestart(t *testing.T) {
	r := newRig(t)
	r.start(durable, intake)
	r.wantAnswer("Orders", "A", "202")
	r.wantAnswer("Orders", "B", "202")
	r.stop()

	shop := openBackend(t)
	r.start(durable, intake, forwarder(shop))
	shop.gets(t, "A", "B")
}

func TestBadSettingsAreToldFromOtherFailures(t *testing.T) {
	r := newRig(t)
	for flag, spoil := range map[string]func(*core.Settings){
		"--max-body": func(s *core.Settings) { s.MaxBody = 0 },
		"--data":     func(s *core.Settings) { s.Data = "" },
		"--http":     func(s *core.Settings) { s.HTTP = "127.0.0.1" },
		"--tls-cert": func(s *core.Settings) { s.HTTPS = "127.0.0.1:0" },
	} {
		settings := r.settings
		spoil(&settings)
		r.write()
		_, err := core.Start(t.Context(), settings)
		if !errors.Is(err, core.ErrSettings) || !strings.Contains(err.Error(), flag) {
			t.Errorf("got %v, want a bad setting that names %s", err, flag)
		}
	}
}

func TestAFailedStartGivesTheDataDirectoryBack(t *testing.T) {
	r := newRig(t)
	settings := r.settings
	settings.HTTP = takenPort(t).String()
	r.write(durable, intake)
	_, err := core.Start(t.Context(), settings)
	if err == nil || errors.Is(err, core.ErrSettings) || !strings.Contains(err.Error(), settings.HTTP) {
		t.Fatalf("got %v, want a failure that names the address", err)
	}
	r.start(durable, intake)
	r.wantAnswer("Orders", "A", "202")
}

func TestAReloadChangesTheServicesAndKeepsAnUnchangedStore(t *testing.T) {
	r := newRig(t)
	r.start(volatile, intake, versioned("Kept", "old", ""), versioned("Gone", "old", ""))
	r.wantAnswer("Orders", "A", "202")

	shop := openBackend(t)
	err := r.reload(volatile, intake, versioned("Kept", "new", ""), forwarder(shop))
	check(t, err)
	r.wantAnswer("Kept", "", "200 new")
	r.wantAnswer("Gone", "", "404")
	r.wantAnswer("Orders", "B", "202")
	shop.gets(t, "A", "B")
}

func TestARequestInProgressHoldsTheOldConfiguration(t *testing.T) {
	r := newRig(t)
	shop := heldBackend(t)
	r.start(durable, versioned("P", "old", `<call><endpoint><address uri="`+shop.url+`"/></endpoint></call><store messageStore="orders"/>`))
	answer := make(chan string, 1)
	go func() { answer <- r.post("P", "slow") }()
	shop.gets(t, "slow")

	err := r.reload(versioned("P", "new", ""))
	check(t, err)
	r.wantAnswer("P", "quick", "200 new")

	shop.release()
	got := receive(t, "the answer", answer)
	if got != "200 old" {
		t.Errorf("the request in progress got %q", got)
	}
	// The old configuration's store took the message, and is given up once that has retired.
	r.await("GET /api/v1/stores/orders", `"unconfigured":true`)
	r.await("GET /api/v1/stores/orders", `"depth":1`)
}

func TestAReloadDoesNotDisturbAnAttemptOfAnUnchangedProcessor(t *testing.T) {
	r := newRig(t)
	shop := heldBackend(t)
	r.start(volatile, intake, forwarder(shop))
	r.wantAnswer("Orders", "A", "202")
	shop.gets(t, "A")

	err := r.reload(volatile, intake, forwarder(shop), versioned("P", "new", ""))
	check(t, err)
	r.wantAnswer("Orders", "B", "202")
	shop.release()
	// A processor that was restarted would send A again.
	shop.gets(t, "B")
}

func TestARefusedReloadChangesNothing(t *testing.T) {
	r := newRig(t)
	r.start(volatile, intake, versioned("P", "old", ""))
	r.wantAnswer("Orders", "A", "202")
	inbound := fmt.Sprintf(`<sequence name="s"><respond/></sequence><inboundEndpoint name="in" protocol="http" sequence="s">
		<parameters><parameter name="inbound.http.port">%d</parameter></parameters></inboundEndpoint>`, takenPort(t).Port)
	for name, change := range map[string]string{
		"a port that is taken":                    volatile + inbound,
		"another class for a store with messages": durable,
	} {
		err := r.reload(change, intake, versioned("P", "new", ""))
		if err == nil {
			t.Fatalf("%s: the reload was accepted", name)
		}
		r.wantAnswer("P", "", "200 old")
	}

	shop := openBackend(t)
	err := r.reload(volatile, intake, forwarder(shop))
	check(t, err)
	shop.gets(t, "A")
}

func TestAStoppedServerTakesNoReload(t *testing.T) {
	r := newRig(t)
	r.start(volatile, intake)
	runner := r.runner
	r.stop()
	_, err := runner.Reload()
	if err == nil {
		t.Error("the reload was accepted")
	}
}
