package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/esb/esb/internal/adminapi"
)

const orders = `<definitions>
  <messageStore name="orders" class="badger"/>
  <messageStore name="parked/é" class="badger"/>
  <endpoint name="shop"><address uri="%s"/></endpoint>
  <proxy name="Orders"><target><inSequence>
    <property name="count" value="7" type="INTEGER"/>
    <property name="db.password" value="hunter2"/>
    <store messageStore="orders"/>
  </inSequence></target></proxy>
  <messageProcessor name="deliver" class="forwarding" messageStore="orders" targetEndpoint="shop">
    <parameter name="is.active">false</parameter>
    <parameter name="interval">0</parameter>
    <parameter name="client.retry.interval">1</parameter>
    <parameter name="max.delivery.attempts">2</parameter>
    <parameter name="message.processor.failMessagesStore">parked/é</parameter>
  </messageProcessor>
</definitions>`

func TestBadUsageExitsWith2AndANextStep(t *testing.T) {
	s := newSession(t, map[string]string{"esb.toml": "max-bdy = 1"})
	s.run(
		"esb strat", "esb frobnicate", "esb store", "esb store brows orders", "esb help stor", "esb --json",
		"esb start --confg a.xml", "esb start --watch", "esb start --config", "esb validate --config --json", "esb start --http=",
		"esb validate a.xml", "esb store ls orders", "esb store show orders", "esb store show orders id --json --body", "esb version --json=perhaps",
		"esb start --max-body 0", "ESB_LOG_LEVEL=loud esb start", "esb store ls --admin 9191",
		"esb store move orders", "esb store move --to parked", "esb store move orders --to parked --all id", "esb store replay orders --all=false",
		"esb store replay orders --body esb.toml", "esb store replay orders id --body missing.xml", "esb store replay orders id --body -",
		"esb store rm orders --yes", "esb store rm orders id", "esb store purge orders", "esb store purge orders id --yes",
		"esb deploy missing.xml", "esb undeploy orders", "esb start --log-format xml",
		"esb store ls --admin ftp://127.0.0.1:0", "esb store ls --admin-tls-cert esb.toml",
		"esb start --settings esb.toml", "esb start --settings missing.toml",
	)
	s.compare("usage")
}

func TestHelp(t *testing.T) {
	s := newSession(t, nil)
	s.run("esb", "esb start -h", "esb store --help", "esb help store show")
	s.compare("help")
}

func TestValidateReportsFindingsAndOpensNothing(t *testing.T) {
	s := newSession(t, map[string]string{
		"esb.xml":   fmt.Sprintf(orders, "http://shop.invalid"),
		"a,b.xml":   `<messageStore name="fast" class="memory"/>`,
		"wrong.xml": `<messageStore name="orders" class="bager"/>`,
	})
	s.run("esb validate", "esb validate --json", "esb validate --config esb.xml --config a,b.xml",
		"esb validate --config wrong.xml", "esb validate --config wrong.xml --json", "esb start --config wrong.xml")
	s.compare("validate")
	if _, err := os.Stat(filepath.Join(s.dir, ".esb")); err == nil {
		t.Error("a directory was made")
	}
}

// post returns the status, or 0 if there was no answer.
func post(e *server, service, body string) int {
	request, _ := http.NewRequest(http.MethodPost, "http://"+e.http+"/services/"+service+"?token=hunter2", strings.NewReader(body))
	request.Header = http.Header{"Authorization": {"Bearer hunter2"}, "User-Agent": nil}
	response, err := (&http.Transport{DisableKeepAlives: true, DisableCompression: true}).RoundTrip(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestAnOperatorSeesMessagesAndSwitchesProcessors(t *testing.T) {
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "\x1b[2Jout of stock", http.StatusInternalServerError)
	}))
	t.Cleanup(shop.Close)
	s := newSession(t, map[string]string{"esb.xml": fmt.Sprintf(orders, shop.URL)})
	e := s.start("esb start")
	bodies := []string{"first\r\n\t\x1b[31mred\u009b", "\x00\xff\x1b"}
	for _, body := range bodies {
		if status := post(e, "Orders", body); status != http.StatusAccepted {
			t.Fatalf("got %d", status)
		}
	}

	var ids []string
	for line := "esb store browse orders --json --limit 1"; len(ids) < len(bodies); {
		var page adminapi.Page
		stdout, _, _ := s.try(line)
		s.must(json.Unmarshal([]byte(stdout), &page))
		id := page.Messages[0].ID
		if got, _, _ := s.try("esb store show orders " + id + " --body"); got != bodies[len(ids)] {
			t.Errorf("--body printed %q, want %q", got, bodies[len(ids)])
		}
		ids, line = append(ids, id), line+" --after "+page.Next
	}

	s.run("esb store ls", "esb store browse orders --limit 1",
		"esb store show orders "+ids[0], "esb store show orders "+ids[0]+" --json",
		"esb store show orders "+ids[1], "esb store show orders "+ids[1]+" --json",
		"esb processor ls", "esb processor activate deliver")
	s.await("esb store ls", "orders    badger  0")
	s.run("esb processor pause deliver", "esb processor deactivate deliver", "esb processor ls",
		"esb store browse orders", "esb store browse parked/é", "esb store show parked/é "+ids[0],
		"esb store browse order", "esb store show orders nothing", "esb store browse orders --limit 0", "esb processor pause delivr",
		"ESB_ADMIN_TOKEN=wrong esb store ls", "esb store ls --data elsewhere", "esb store ls --admin "+shop.URL)
	if exit := e.end(syscall.SIGTERM); exit != 0 {
		t.Errorf("the server exited with %d", exit)
	}
	s.run("esb store ls --admin 127.0.0.1:0")
	s.compare("operator")
}

// busy starts a server and a request that stays in progress until release is closed.
func busy(t *testing.T) (e *server, release chan struct{}, status chan int) {
	arrived, release, status := make(chan struct{}), make(chan struct{}), make(chan int, 1)
	backend := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		close(arrived)
		select {
		case <-release:
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(backend.Close)
	e = newSession(t, map[string]string{"esb.xml": `<proxy name="Slow"><target><inSequence>
		<call><endpoint><address uri="` + backend.URL + `"/></endpoint></call><respond/>
	</inSequence></target></proxy>`}).start("esb start")
	go func() { status <- post(e, "Slow", "") }()
	select {
	case <-arrived:
	case got := <-status:
		t.Fatalf("got %d before the backend was called", got)
	}
	return e, release, status
}

func TestTheFirstSignalLetsARequestFinish(t *testing.T) {
	e, release, status := busy(t)
	e.must(e.cmd.Process.Signal(os.Interrupt))
	e.logged("draining")
	close(release)
	if got, exit := <-status, e.end(); got != http.StatusOK || exit != 0 {
		t.Errorf("status %d, exit %d", got, exit)
	}
}

func TestTheSecondSignalStopsAtOnce(t *testing.T) {
	e, _, _ := busy(t)
	e.must(e.cmd.Process.Signal(syscall.SIGTERM))
	e.logged("draining")
	e.must(e.cmd.Process.Signal(syscall.SIGTERM))
	e.logged("stopped at once")
	if exit := e.end(); exit != 1 {
		t.Errorf("exit %d", exit)
	}
}

func TestStartTellsBadSettingsFromFailures(t *testing.T) {
	s := newSession(t, map[string]string{"esb.xml": `<sequence name="main"><drop/></sequence>`})
	e := s.start("ESB_ADMIN_TOKEN=a-token-of-my-own-choice esb start")
	for line, want := range map[string]int{
		"ESB_ADMIN_TOKEN=a-token-of-my-own-choice esb store ls":      0,
		"esb start --data b --admin 127.0.0.1:0 --http " + e.http:    1,
		"esb start --data c --admin 127.0.0.1:0 --https 127.0.0.1:0": 2,
	} {
		if _, stderr, exit := s.try(line); exit != want {
			t.Errorf("%s: exit %d, want %d\n%s", line, exit, want, stderr)
		}
	}
}

func TestAPluginIsInstalledShownAndRemoved(t *testing.T) {
	s := newSession(t, nil)
	s.must(os.Symlink(filepath.Join(programs, "discard"), filepath.Join(s.dir, "discard")))
	s.run("esb plugin install ./discard", "esb plugin show discard", "esb plugin show org.example.Discard --json", "esb plugin show discrd")

	stdout, _, _ := s.try("esb plugin ls")
	for _, name := range []string{"discard", "badger", "memory", "forwarding", "sampling", "failover"} {
		if !strings.Contains(stdout, "\n"+name+" ") {
			t.Errorf("%s is not in\n%s", name, stdout)
		}
	}
	s.run("esb plugin rm discard", "esb plugin show discard", "esb plugin rm badger")
	s.compare("plugin")
}
