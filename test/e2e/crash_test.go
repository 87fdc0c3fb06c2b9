package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/esb/esb/test/internal/harness"
)

// load is clients that each post numbered messages, one after another, until it is stopped.
type load struct {
	t       *testing.T
	count   atomic.Int64
	stopped atomic.Bool
	clients sync.WaitGroup
	// accepted holds, for each client, the numbers that got 202.
	accepted [8][]int
}

// maxWaiting keeps the backlog small enough to drain quickly on a slow machine.
const maxWaiting = 500

func loadBody(client, n int) string {
	return fmt.Sprintf("%d %d %s", client, n, strings.Repeat(string(rune('a'+n%26)), n*131%2000))
}

// startLoad tolerates broken connections only if the host is to be killed.
func startLoad(b *bus, to *backend, hostDies bool) *load {
	l := &load{t: b.t}
	url := "http://" + b.HTTP + ordersPath
	for client := range l.accepted {
		l.clients.Go(func() {
			for n := 0; !l.stopped.Load(); n++ {
				// Until backs off, so a host that is away is not asked in a tight loop.
				harness.Until(func() bool {
					if l.stopped.Load() || int(l.count.Load()) > len(to.Requests())+maxWaiting {
						return l.stopped.Load()
					}
					r, err := b.try(http.MethodPost, url, loadBody(client, n))
					if err == nil {
						err = r.acceptsOrDefers()
					} else if hostDies {
						err = nil
					}
					if err != nil {
						l.t.Error(err)
						l.stopped.Store(true)
					}
					if r.status != http.StatusAccepted {
						// It may have been stored all the same, so its number is not used again.
						n++
						return false
					}
					l.accepted[client] = append(l.accepted[client], n)
					l.count.Add(1)
					return true
				})
			}
		})
	}
	b.t.Cleanup(l.stop)
	return l
}

func (l *load) stop() {
	l.stopped.Store(true)
	l.clients.Wait()
}

// flows waits until more messages have been both accepted and delivered.
func (l *load) flows(to *backend) {
	l.t.Helper()
	const more = 100
	accepted, delivered := l.count.Load(), len(to.Requests())
	await(l.t, "messages to flow", func() bool {
		return l.stopped.Load() || l.count.Load() >= accepted+more && len(to.Requests()) >= delivered+more
	})
}

// audit checks that every accepted message arrived unchanged, that each client's first arrived in
// order, and that a repeat kept its ID. It returns the number of repeats.
func (l *load) audit(b *bus, to *backend) (repeats int) {
	t := l.t
	t.Helper()
	l.stop()
	b.awaitDepth("orders", 0)
	b.awaitState("deliver", "active")
	ids, place := map[string]string{}, map[string]int{}
	for _, r := range to.Requests() {
		var client, n int
		if _, err := fmt.Sscan(r.Body, &client, &n); err != nil || r.Body != loadBody(client, n) {
			t.Fatalf("a message arrived changed: %.80q", r.Body)
		}
		id := r.Header.Get("ESB-Message-Id")
		if first, seen := ids[r.Body]; !seen {
			ids[r.Body], place[r.Body] = id, r.N
		} else if repeats++; id != first {
			t.Errorf("message %d of client %d came with the IDs %q and %q", n, client, first, id)
		}
	}
	for client, numbers := range l.accepted {
		last := 0
		for _, n := range numbers {
			at, arrived := place[loadBody(client, n)]
			if !arrived {
				t.Fatalf("message %d of client %d got 202 and was lost", n, client)
			}
			if at < last {
				t.Fatalf("message %d of client %d overtook an earlier one", n, client)
			}
			last = at
		}
	}
	t.Logf("%d accepted, %d repeats", l.count.Load(), repeats)
	return repeats
}

const kills = 3

func TestKilledHostLosesNothingAndRepeatsWithinTheWindow(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		param  string
		window int
	}{"default window": {unlimited, 64}, "window 4": {"ack.window=4", 4}, "no window": {"ack.window=0", 0}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			shop := upBackend(t, nil)
			b := newBus(t, badgerStore, intake, forwarder(shop, unlimited, c.param))
			// The clients go on posting while the host is dead, so its port must not pass to another test.
			addr := reservePort(t)
			b.start("--http", addr)
			l := startLoad(b, shop, true)
			for range kills {
				l.flows(shop)
				b.kill()
				b.start("--http", addr)
			}
			l.flows(shop)
			if repeats, limit := l.audit(b, shop), kills*(c.window+1); repeats > limit {
				t.Errorf("%d kills repeated %d messages, want at most %d", kills, repeats, limit)
			}
		})
	}
}

// Under load the store keeps up, so the window is seldom used. Here it confirms nothing.
func TestCrashWithAFullWindowRepeatsNoMoreThanTheWindow(t *testing.T) {
	t.Parallel()
	needLinux(t)
	const window = 4
	gate := newGate(t)
	shop := upBackend(t, func(http.ResponseWriter, harness.Request) { gate.wait() })
	b := startBus(t, badgerStore, intake, forwarder(shop, inactive, fmt.Sprint("ack.window=", window)))
	messages := numbered(30)
	b.post(messages...)
	b.control("deliver", "activate")
	shop.await(1)
	check(t, b.FreezePlugin("badger"))
	gate.open()
	shop.await(window + 1)
	shop.staysAt(window + 1)

	b.kill()
	b.start()
	b.awaitDepth("orders", 0)
	shop.awaitBodies(slices.Concat(messages[:window+1], messages)...)
}

func TestKilledStorePluginComesBackAndLosesNothing(t *testing.T) {
	t.Parallel()
	needLinux(t)
	shop := upBackend(t, nil)
	b := startBus(t, badgerStore, intake, forwarder(shop, "ack.window=8"))
	l := startLoad(b, shop, false)
	for range kills {
		l.flows(shop)
		b.killPlugin("badger")
	}
	l.flows(shop)
	if repeats, limit := l.audit(b, shop), kills*(8+1); repeats > limit {
		t.Errorf("%d kills repeated %d messages, want at most %d", kills, repeats, limit)
	}
}

func TestKilledProcessorPluginComesBackAndLosesNothing(t *testing.T) {
	t.Parallel()
	needLinux(t)
	// The plugin is asked only after a failure, so the backend has to fail often.
	var failures atomic.Int64
	shop := upBackend(t, func(w http.ResponseWriter, r harness.Request) {
		if r.N%5 == 0 {
			failures.Add(1)
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	b := startBus(t, badgerStore, intake, forwarder(shop, "client.retry.interval=1"))
	l := startLoad(b, shop, false)
	for range kills {
		l.flows(shop)
		b.killPlugin("forwarding")
	}
	l.flows(shop)
	if repeats := l.audit(b, shop); repeats != int(failures.Load()) {
		t.Errorf("%d messages were repeated, want one for each of the %d failures", repeats, failures.Load())
	}
}

// killPlugin returns once the host has started the plugin again.
func (b *bus) killPlugin(name string) {
	b.t.Helper()
	check(b.t, b.KillPlugin(name))
	await(b.t, "plugin "+name+" to come back", func() bool { _, err := b.PluginPID(name); return err == nil })
}

func TestCleanStopUnderLoadRepeatsNothing(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, nil)
	b := newBus(t, badgerStore, intake, forwarder(shop))
	addr := reservePort(t)
	b.start("--http", addr)
	l := startLoad(b, shop, true)
	for range 2 {
		l.flows(shop)
		b.stop()
		b.start("--http", addr)
	}
	l.flows(shop)
	if repeats := l.audit(b, shop); repeats != 0 {
		t.Errorf("%d messages were repeated", repeats)
	}
}

func TestNoProcessOutlivesAKilledHost(t *testing.T) {
	t.Parallel()
	needLinux(t)
	b := startBus(t, badgerStore, store("spare", "memory"), store("samples", "memory"), intake, forwarder(downBackend(t)),
		`<sequence name="discard"><drop/></sequence>`,
		processor("sampler", "sampling", "samples", "sequence=discard"),
		processor("mover", "failover", "spare", "message.target.store.name=orders"))
	var pids []int
	for _, name := range []string{"badger", "memory", "forwarding", "sampling", "failover"} {
		pid, err := b.PluginPID(name)
		check(t, err)
		if pid == b.PID() || !harness.Alive(pid) {
			t.Fatalf("plugin %s has no process of its own", name)
		}
		pids = append(pids, pid)
	}
	b.Kill()
	for _, pid := range pids {
		await(t, fmt.Sprint("the end of process ", pid), func() bool { return !harness.Alive(pid) })
	}
}

func reservePort(t *testing.T) string {
	t.Helper()
	addr, release, err := harness.ReservePort()
	check(t, err)
	t.Cleanup(release)
	return addr
}
