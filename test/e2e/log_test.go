package e2e

import (
	"bufio"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/esb/esb/test/internal/harness"
)

// startOnPipe runs esb with a pipe as its standard error, which is read up to the line "ready" and no further.
func (b *bus) startOnPipe() (log *os.File, stop func()) {
	t := b.t
	log, stderr, err := os.Pipe()
	check(t, err)
	t.Cleanup(func() { log.Close() })
	cmd := exec.Command(b.Program, "start", "--config", "esb.xml", "--http", "127.0.0.1:0", "--admin", "127.0.0.1:0")
	cmd.Dir = b.Dir
	cmd.Stderr = stderr
	cmd.Env = []string{"GORACE=atexit_sleep_ms=0"}
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	stderr.Close()
	for lines := bufio.NewScanner(log); b.ESB == nil; {
		if !lines.Scan() {
			t.Fatal("esb ended before it was ready")
		}
		if line := lines.Text(); strings.Contains(line, "msg=ready") {
			b.ESB = &harness.ESB{HTTP: harness.Field(line, "http"), Admin: harness.Field(line, "admin")}
		}
	}
	return log, func() {
		check(t, cmd.Process.Signal(syscall.SIGTERM))
		check(t, cmd.Wait())
	}
}

func TestMessagesGoOnWhenTheLogsReaderStallsOrGoesAway(t *testing.T) {
	t.Parallel()
	for _, reader := range []string{"stalls", "goes away"} {
		t.Run(reader, func(t *testing.T) {
			t.Parallel()
			shop := upBackend(t, nil)
			b := newBus(t, proxy("Orders", `<log level="custom"><property name="note" value="`+strings.Repeat("x", 1<<20)+`"/></log><store messageStore="orders"/>`),
				`<messageStore name="orders"/>`, forwarder(shop))
			log, stop := b.startOnPipe()
			if reader == "goes away" {
				log.Close()
			}
			b.post(numbered(12)...)
			shop.awaitBodies(numbered(12)...)
			await(t, "lost lines to be counted", func() bool {
				metrics, err := b.try(http.MethodGet, "http://"+b.Admin+"/metrics", "")
				return err == nil && regexp.MustCompile(`\nesb_log_lines_lost_total [1-9]`).MatchString(metrics.body)
			})
			stop()
		})
	}
}

func TestAFullStoresRefusalsMakeAFewLines(t *testing.T) {
	t.Parallel()
	b := startBus(t, intake, `<messageStore name="orders" class="memory"><parameter name="max.messages">1</parameter></messageStore>`)
	b.post("kept")
	for range 200 {
		b.request(http.StatusServiceUnavailable, http.MethodPost, ordersPath, "refused")
	}
	b.stop()
	if lines := strings.Count(b.Log(), "request failed"); lines != 11 {
		t.Errorf("200 refusals made %d lines, want ten and the one that counts the rest", lines)
	}
	contains(t, b.Log(), "unlogged=190")
}

func TestTheReloadCommandPrintsTheFindingsAndExits2IfRefused(t *testing.T) {
	t.Parallel()
	b := startBus(t, intake, `<messageStore name="orders" class="memory"/>`)
	b.post("kept")
	reload := func(exit int, artifacts ...string) string {
		b.configure(artifacts...)
		result := b.run(exit, "reload", "--admin", b.Admin)
		return result.Stdout + result.Stderr
	}
	contains(t, reload(2, `<sequence name="s"><lgo/></sequence>`), "esb.xml:2:20: error: <lgo> is no mediator", "nothing was changed")
	contains(t, reload(2, intake, `<messageStore name="orders"/>`), "nothing was changed", "would be lost")
	contains(t, reload(0, `<messageStore name="orders" class="memory"/>`), "warning: the store", "reloaded: 1 message store")
}
