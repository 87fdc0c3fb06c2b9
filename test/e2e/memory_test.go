package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/esb/esb/test/internal/harness"
	"github.com/esb/esb/test/need"
)

// These tests run one after another, since each may take most of a gigabyte.

const mib = 1 << 20

var peakResident = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// newCappedBus is newBus without the race detector, which multiplies memory.
func newCappedBus(t *testing.T, artifacts ...string) *bus {
	t.Helper()
	needLinux(t)
	need.Slow(t, "fills the server's memory")
	return newWasmBus(t, artifacts...)
}

// startCapped starts esb, and kills it and fails the test if it is ever resident beyond a cap. An
// rlimit would count the address space that Go only reserves, and a cgroup needs privileges.
func (b *bus) startCapped(mebibytes int, args ...string) {
	t := b.t
	t.Helper()
	b.start(args...)
	process := b.ESB
	ending := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		peak := 0
		for last := false; !last && peak <= mebibytes; {
			select {
			case <-ending:
				last = true
			case <-time.After(10 * time.Millisecond):
			}
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.PID())) // the test may have ended it
			if found := peakResident.FindSubmatch(status); found != nil {
				kibibytes, _ := strconv.Atoi(string(found[1]))
				peak = max(peak, kibibytes>>10)
			}
		}
		t.Logf("esb peaked at %d MiB", peak)
		if peak > mebibytes || peak == 0 {
			t.Errorf("the cap is %d MiB", mebibytes)
			process.Kill()
		}
	})
	t.Cleanup(func() {
		close(ending)
		watcher.Wait()
	})
}

func (b *bus) memoryInUse() int {
	b.t.Helper()
	_, rest, _ := strings.Cut(b.metrics(), "\nesb_memory_in_use_bytes ")
	value, _, _ := strings.Cut(rest, "\n")
	inUse, err := strconv.ParseFloat(value, 64)
	check(b.t, err)
	return int(inUse)
}

func (b *bus) awaitMemoryGivenBack() {
	b.t.Helper()
	await(b.t, "all memory to be given back", func() bool { return b.memoryInUse() == 0 })
}

// together runs so many clients at once, and fails the test with their errors.
func together(t *testing.T, clients int, client func() error) {
	t.Helper()
	var all sync.WaitGroup
	for range clients {
		all.Go(func() {
			if err := client(); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
}

// writeInStep writes a body in pieces, and waits half way for the others of its group, so that all
// are in progress at once. It does not wait for long, since esb may read only some at a time.
func writeInStep(w io.Writer, size int, halfWay *sync.WaitGroup) {
	piece := make([]byte, 64<<10)
	write := func() {
		for range size / 2 / len(piece) {
			_, _ = w.Write(piece) // its reader reports a failure
		}
	}
	write()
	halfWay.Done()
	all := make(chan struct{})
	go func() {
		halfWay.Wait()
		close(all)
	}()
	select {
	case <-all:
	case <-time.After(500 * time.Millisecond):
	}
	write()
}

// wantLength posts to a proxy, which must answer with a status and so many bytes.
func (b *bus) wantLength(name string, body io.Reader, status, length int) error {
	resp, err := b.client.Post("http://"+b.HTTP+"/services/"+name, "application/octet-stream", body)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	n, err := io.Copy(io.Discard, resp.Body)
	if err != nil || resp.StatusCode != status || n != int64(length) {
		return fmt.Errorf("%s answered %d with %d bytes, and %w", name, resp.StatusCode, n, err)
	}
	return nil
}

func TestChunkedBodiesThatComeAtOnceAllGetThrough(t *testing.T) {
	shop := downBackend(t)
	b := newCappedBus(t, proxy("Sink", `<drop/>`), proxy("Fetch", `<call>`+`<endpoint><address uri="`+shop.URL()+`"/></endpoint></call><respond/>`))
	b.startCapped(900)
	for _, c := range []struct{ clients, size int }{{32, 5 * mib}, {8, 17 * mib}} {
		var halfWay sync.WaitGroup
		halfWay.Add(c.clients)
		shop.up(func(w http.ResponseWriter, _ harness.Request) { writeInStep(w, c.size, &halfWay) })
		together(t, c.clients, func() error { return b.wantLength("Fetch", nil, http.StatusOK, c.size) })

		var uploadsHalfWay sync.WaitGroup
		uploadsHalfWay.Add(c.clients)
		together(t, c.clients, func() error {
			r, w := io.Pipe()
			go func() {
				writeInStep(w, c.size, &uploadsHalfWay)
				_ = w.Close()
			}()
			return b.wantLength("Sink", r, http.StatusAccepted, 0)
		})
	}
	b.awaitMemoryGivenBack()
}

func TestMoreRepliesThanFitAtOnceAreNotRefused(t *testing.T) {
	const clients, size = 60, 4 * mib
	body := make([]byte, size)
	shop := upBackend(t, func(w http.ResponseWriter, _ harness.Request) { _, _ = w.Write(body) })
	b := newCappedBus(t, proxy("Fetch", `<call><endpoint><address uri="`+shop.URL()+`"/></endpoint></call><respond/>`))
	b.startCapped(200, "--max-memory", "64MiB", "--max-body", "4MiB")
	together(t, clients, func() error { return b.wantLength("Fetch", nil, http.StatusOK, size) })
	if n := len(shop.Requests()); n != clients {
		t.Errorf("the backend got %d requests", n)
	}
}

func TestUploadsThatAreOnlyAnnouncedTakeNoRoom(t *testing.T) {
	b := newCappedBus(t, badgerStore, intake)
	b.startCapped(300)
	for range 40 {
		conn := b.dial(b.HTTP, fmt.Sprintf("%sContent-Length: %d\r\nExpect: 100-continue\r\n\r\n", postOrders, 32*mib))
		// esb answers this when it starts to read the body.
		goOn := make([]byte, len("HTTP/1.1 100"))
		_, err := io.ReadFull(conn, goOn)
		check(t, err)
		contains(t, string(goOn), "100")
		_, err = io.WriteString(conn, "slowly")
		check(t, err)
	}
	b.post(strings.Repeat("x", 100_000), strings.Repeat("x", 32*mib))
}

func TestUploadsThatFillTheirShareLeaveRoomForSmallMessages(t *testing.T) {
	const clients, size = 24, 16 * mib
	b := newCappedBus(t, badgerStore, intake)
	b.startCapped(900)
	body := make([]byte, size)
	var conns []net.Conn
	// Each client holds back its last byte.
	for range clients {
		conn := b.dial(b.HTTP, fmt.Sprintf("%sContent-Length: %d\r\n\r\n", postOrders, size))
		conns = append(conns, conn)
		_, _ = conn.Write(body[1:]) // one that is refused may be cut off
	}
	refused := b.request(http.StatusServiceUnavailable, http.MethodPost, ordersPath, string(body))
	contains(t, refused.body+refused.header.Get("Retry-After"), "--max-memory", "\n1")
	b.post("small messages still get in")
	for _, conn := range conns {
		check(t, conn.Close())
	}
	b.awaitMemoryGivenBack()
	b.post(string(body))
	b.awaitDepth("orders", 2)
}

func TestAKeyThatWouldBeGigabytesIsNoKey(t *testing.T) {
	shop := downBackend(t)
	b := newCappedBus(t, store("orders", "badger", "idempotency.key=//customer"), intake, forwarder(shop, unlimited, "ordering.key=//customer"))
	b.startCapped(300)
	nested := strings.Repeat("<customer>", 500) + strings.Repeat("x", 4_000_000) + strings.Repeat("</customer>", 500)
	const ordinary = "<customer>Ada</customer>"
	for _, body := range []string{nested, ordinary} {
		b.request(http.StatusAccepted, http.MethodPost, ordersPath, body, "Content-Type", "application/xml")
	}
	b.awaitLog("ordering.key cannot be evaluated")
	contains(t, b.Log(), "--max-memory")

	b.kill()
	shop.up(nil)
	b.startCapped(300)
	b.awaitDepth("orders", 0)
	if got := shop.Bodies(); len(got) != 2 || got[0] != nested && got[1] != nested {
		t.Errorf("the backend got %.40q", got)
	}
	b.awaitMemoryGivenBack()
}

func emptyElements(n int) string { return "<r>" + strings.Repeat("<a/>", n) + "</r>" }

const countElements = `<property name="n" expression="count(//a)"/>`

func TestSmallRequestsThatUnpackToLargeTreesAreCounted(t *testing.T) {
	b := newCappedBus(t, proxy("Count", countElements+`<drop/>`))
	b.startCapped(950)
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := io.WriteString(w, emptyElements(990_000))
	check(t, err)
	check(t, w.Close())
	post := func(body string, headers ...string) (reply, error) {
		return b.try(http.MethodPost, "http://"+b.HTTP+"/services/Count", body, append(headers, "Content-Type", "application/xml")...)
	}
	together(t, 12, func() error {
		r, err := post(packed.String(), "Content-Encoding", "gzip")
		if err != nil {
			return err
		}
		busy := r.status == http.StatusServiceUnavailable && strings.Contains(r.body, "--max-memory") && r.header.Get("Retry-After") != ""
		if !busy && r.status != http.StatusAccepted {
			return fmt.Errorf("a large tree got %d %q", r.status, r.body)
		}
		r, err = post(emptyElements(100))
		if err == nil && r.status != http.StatusAccepted {
			err = fmt.Errorf("a small tree beside them got %d %q", r.status, r.body)
		}
		return err
	})
	b.awaitMemoryGivenBack()
	b.request(http.StatusAccepted, http.MethodPost, "/services/Count", packed.String(), "Content-Type", "application/xml", "Content-Encoding", "gzip")
}

func TestTheLargestBodyCanBeParsedChangedAndStored(t *testing.T) {
	b := newCappedBus(t, badgerStore,
		proxy("XML", `<enrich><source type="inline"><seen xmlns=""/></source><target action="child" xpath="$body/*"/></enrich><store messageStore="orders"/>`),
		proxy("JSON", `<enrich><source type="inline">true</source><target action="child" xpath="json-eval($)"/></enrich><store messageStore="orders"/>`))
	b.startCapped(950)
	fill := func(start, item, end string) string {
		body := start + strings.Repeat(item, (32*mib-len(start+end))/len(item))
		return body + strings.Repeat(" ", 32*mib-len(body+end)) + end
	}
	b.request(http.StatusAccepted, http.MethodPost, "/services/XML",
		fill("<customers>", "\n    <customer>Ada Lovelace, London</customer>", "</customers>"), "Content-Type", "application/xml")
	b.request(http.StatusAccepted, http.MethodPost, "/services/JSON",
		fill("[", `{"customer": "Ada Lovelace", "address": "12 St James Square, Westminster, London, SW1Y 4JH, United Kingdom"}, `, "0]"), "Content-Type", "application/json")
	b.awaitDepth("orders", 2)
}

// Only one order at a time has room for its tree and the copy that is changed.
func TestWorkersThatAreShortOfMemoryDeliverAllAndParkOnlyWhatCanNeverFit(t *testing.T) {
	shop := upBackend(t, nil)
	b := newCappedBus(t, badgerStore, failedStore, intake, endpoint("shop", shop.URL()),
		`<sequence name="mark">`+countElements+`<enrich><source type="inline"><seen xmlns=""/></source><target action="child" xpath="$body/*"/></enrich>`+
			`<property name="OUT_ONLY" value="true"/><send><endpoint key="shop"/></send></sequence>`,
		processor("deliver", "sampling", "orders", "sequence=mark", "interval=0", "concurrency=8", "max.delivery.attempts=1", toFailed, inactive))
	b.startCapped(250, "--max-memory", "64MiB", "--max-body", "4MiB")
	const orders = 16
	for _, n := range append([]int{400_000}, slices.Repeat([]int{90_000}, orders)...) {
		b.request(http.StatusAccepted, http.MethodPost, ordersPath, emptyElements(n), "Content-Type", "application/xml")
	}
	b.control("deliver", "activate")
	b.awaitDepth("orders", 0)
	parked, err := b.Messages("failed")
	check(t, err)
	if delivered := len(shop.Requests()); delivered != orders || len(parked) != 1 {
		t.Fatalf("%d were delivered, and %d parked", delivered, len(parked))
	}
	contains(t, b.ask("store", "browse", "failed", "--json"), "--max-memory")
	contains(t, b.Log(), "message waits for esb's own resources")
	contains(t, b.metrics(), `esb_processor_retried_total{processor="deliver"} 0`)
	b.awaitMemoryGivenBack()
}
