package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/esb/esb/test/internal/harness"
)

const (
	failedStore = `<messageStore name="failed" class="badger"/>`
	toFailed    = "message.processor.failMessagesStore=failed"
)

// postKeyed posts bodies such as "a1", each with its first letter in the header Key.
func (b *bus) postKeyed(bodies ...string) {
	b.t.Helper()
	for _, body := range bodies {
		b.request(http.StatusAccepted, http.MethodPost, ordersPath, body, "Key", body[:1])
	}
}

func TestARejectedMessageIsParkedAtOnce(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, statuses(400, 503, 200))
	b := startBus(t, badgerStore, failedStore, intake, store("replies", "badger"),
		`<sequence name="reply"><store messageStore="replies"/></sequence>`,
		forwarder(shop, toFailed, "fail.status.codes=400, 422", "message.processor.reply.sequence=reply"))
	b.post("A", "B")
	b.awaitDepth("orders", 0)
	shop.awaitBodies("A", "B", "B")
	if f := b.awaitStored("failed", "A")[0].Failure; f == nil || f.Attempts != 1 || f.Status != 400 {
		t.Errorf("parked with %+v", f)
	}
	b.awaitDepth("replies", 1)
	b.awaitState("deliver", "active")
}

func TestAMessageThatASequenceIsRefusedIsParkedAtOnce(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, statuses(422, 503, 200))
	b := startBus(t, badgerStore, failedStore, intake,
		`<sequence name="onward"><call><endpoint><address uri="http://`+shop.Addr+`"/></endpoint></call></sequence>`,
		processor("deliver", "sampling", "orders", "sequence=onward", "interval=0", "retry.schedule=20ms", toFailed, "fail.status.codes=422"))
	b.post("A", "B")
	b.awaitDepth("orders", 0)
	shop.awaitBodies("A", "B", "B")
	if f := b.awaitStored("failed", "A")[0].Failure; f == nil || f.Attempts != 1 || f.Status != 422 {
		t.Errorf("parked with %+v", f)
	}
}

func TestARejectedMessageWaitsForAFullFailStoreAndIsNotSentAgain(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, statuses(400))
	b := startBus(t, badgerStore, store("failed", "badger", "max.messages=1"), intake, forwarder(shop, toFailed, unlimited, "fail.status.codes=400"))
	b.post("A", "B")
	b.awaitLog("action=move")
	b.ask("store", "purge", "failed", "--yes")
	b.awaitDepth("orders", 0)
	b.awaitStored("failed", "B")
	shop.awaitBodies("A", "B")
}

func TestRetriesBackOffAndObeyRetryAfter(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, func(w http.ResponseWriter, r harness.Request) {
		w.Header().Set("Retry-After", "3600")
		statuses(429, 500, 500, 200)(w, r)
	})
	b := startBus(t, badgerStore, intake, forwarder(shop, "retry.backoff.multiplier=5", "retry.backoff.max=1s"))
	b.post("A")
	got := shop.awaitBodies("A", "A", "A", "A")
	for i, least := range []time.Duration{time.Second, 80 * time.Millisecond, 400 * time.Millisecond} {
		if wait := got[i+1].At.Sub(got[i].At); wait < least {
			t.Errorf("retry %d came after %v, want at least %v", i+1, wait, least)
		}
	}
}

func TestRepeatsAreDeliveredOnceEvenAfterAKill(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, nil)
	b := startBus(t, store("orders", "badger", "idempotency.key=$trp:Key"), intake, forwarder(shop))
	var callers sync.WaitGroup
	for range 50 {
		callers.Go(func() {
			if r, err := b.try(http.MethodPost, "http://"+b.HTTP+ordersPath, "a1", "Key", "a"); err != nil || r.status != http.StatusAccepted {
				t.Errorf("got %d %q, %v", r.status, r.body, err)
			}
		})
	}
	callers.Wait()
	b.awaitDepth("orders", 0)
	b.kill()
	b.start()
	b.postKeyed("a2", "b1")
	b.post("no key", "no key")
	b.awaitDepth("orders", 0)
	shop.awaitBodies("a1", "b1", "no key", "no key")
}

func TestAReplayIsNoRepeat(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, statuses(400, 200))
	b := startBus(t, store("orders", "badger", "idempotency.key=$trp:Key"), failedStore, intake, forwarder(shop, toFailed, "fail.status.codes=400"))
	b.postKeyed("a1")
	b.awaitStored("failed", "a1")
	b.ask("store", "replay", "failed")
	shop.awaitBodies("a1", "a1")
}

func TestAStoreThatCannotKeepRepeatsOutRefusesTheParameter(t *testing.T) {
	t.Parallel()
	r := newBus(t, store("orders", "memory", "idempotency.key=$trp:Key"), intake).run(2, "validate")
	contains(t, r.Stdout+r.Stderr, "idempotency.key", "[unsupported]")
}

// keyedShop refuses the bodies that start with one of its stuck letters, until it is mended.
type keyedShop struct {
	*backend
	mended atomic.Bool
	mu     sync.Mutex
	taken  []string
}

func newKeyedShop(t *testing.T, stuck string) *keyedShop {
	s := &keyedShop{}
	s.backend = upBackend(t, func(w http.ResponseWriter, r harness.Request) {
		if !s.mended.Load() && strings.Contains(stuck, r.Body[:1]) {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.taken = append(s.taken, r.Body)
	})
	return s
}

func (s *keyedShop) delivered() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.taken)
}

// awaitInKeyOrder waits until just these bodies are delivered, those of each key in this order.
func (s *keyedShop) awaitInKeyOrder(want ...string) {
	s.t.Helper()
	harness.Until(func() bool { return len(s.delivered()) >= len(want) })
	byKey := func(bodies []string) []string {
		return slices.SortedStableFunc(slices.Values(bodies), func(a, b string) int { return int(a[0]) - int(b[0]) })
	}
	same(s.t, "the backend", byKey(s.delivered()), byKey(want))
}

// inTurn returns so many bodies for each key, with the keys taking turns.
func inTurn(keys string, each int) (bodies []string) {
	for n := range each {
		for _, key := range keys {
			bodies = append(bodies, fmt.Sprintf("%c%d", key, n))
		}
	}
	return bodies
}

func TestAStuckKeyHoldsUpOnlyItself(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ stuck, members string }{
		"one key":                {"x", "4"},
		"one worker":             {"x", "1"},
		"more keys than workers": {"vwxyz", "2"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			shop := newKeyedShop(t, c.stuck)
			b := startBus(t, badgerStore, intake, forwarder(shop.backend, unlimited, "ordering.key=$trp:Key", "member.count="+c.members))
			all := inTurn(c.stuck+"abc", 15)
			b.postKeyed(all...)
			shop.awaitInKeyOrder(inTurn("abc", 15)...)
			b.awaitDepth("orders", 15*len(c.stuck))
			for _, body := range shop.Bodies() {
				if strings.Contains(c.stuck, body[:1]) && body[1:] != "0" {
					t.Fatalf("%s was tried before the first of its key was delivered", body)
				}
			}

			b.kill()
			b.start()
			shop.mended.Store(true)
			shop.awaitInKeyOrder(all...)
			b.awaitDepth("orders", 0)
		})
	}
}

func TestAStuckKeyHoldsUpOthersOnceLookAheadIsUsedUp(t *testing.T) {
	t.Parallel()
	shop := newKeyedShop(t, "x")
	b := startBus(t, badgerStore, intake, forwarder(shop.backend, unlimited, "ordering.key=$trp:Key", "member.count=2", "look.ahead=10"))
	all := append(inTurn("x", 9), "a0", "a1", "x9", "a2")
	b.postKeyed(all...)
	shop.awaitInKeyOrder("a0", "a1")
	shop.await(len(shop.Requests()) + 15)
	same(t, "the backend", shop.delivered(), []string{"a0", "a1"})
	shop.mended.Store(true)
	shop.awaitInKeyOrder(all...)
}

func TestKeysGoInParallelUpToMemberCount(t *testing.T) {
	t.Parallel()
	gate := newGate(t)
	shop := upBackend(t, func(http.ResponseWriter, harness.Request) { gate.wait() })
	b := startBus(t, badgerStore, intake, forwarder(shop, "ordering.key=$trp:Key", "member.count=3"))
	b.postKeyed("a0", "a1", "b0", "b1", "c0", "d0")
	shop.await(3)
	shop.staysAt(3)
	same(t, "the backend", slices.Sorted(slices.Values(shop.Bodies())), []string{"a0", "b0", "c0"})
	gate.open()
	b.awaitDepth("orders", 0)
}

func TestAnExpiredMessageIsParkedAndAReplayRestartsItsClock(t *testing.T) {
	t.Parallel()
	const ttl = 3 * time.Second
	for parking, param := range map[string]string{"failed": toFailed, "orders.failed": unlimited} {
		t.Run(parking, func(t *testing.T) {
			t.Parallel()
			shop := upBackend(t, nil)
			b := startBus(t, store("orders", "badger", "message.ttl="+ttl.String()), failedStore, intake, forwarder(shop, inactive, param))
			b.post("old")
			time.Sleep(ttl)
			b.control("deliver", "activate")
			b.post("fresh")
			shop.awaitBodies("fresh")
			if f := b.awaitStored(parking, "old")[0].Failure; f == nil || f.Store != "orders" || !strings.Contains(f.Error, "message.ttl") {
				t.Errorf("parked with %+v", f)
			}
			b.ask("store", "replay", parking)
			shop.awaitBodies("fresh", "old")
			b.awaitDepth(parking, 0)
		})
	}
}

func TestAMessageExpiresBetweenRetries(t *testing.T) {
	t.Parallel()
	b := startBus(t, store("orders", "memory", "message.ttl=2s"), intake, forwarder(upBackend(t, statuses(500)), unlimited))
	b.post("A")
	if f := b.awaitStored("orders.failed", "A")[0].Failure; f == nil || f.Attempts == 0 || f.Status != 500 {
		t.Errorf("parked with %+v", f)
	}
	b.awaitDepth("orders", 0)
}

func TestRateLimitCountsTheAttemptsOfAllWorkers(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, statuses(500, 500, 500, 500, 500, 200))
	b := startBus(t, badgerStore, intake, forwarder(shop, inactive, unlimited, "member.count=8", "rate.limit=12.5"))
	b.post(numbered(11)...)
	start := time.Now()
	b.control("deliver", "activate")
	// 15 gaps of 80 ms, each of which may make up for a timer's lateness.
	if took := shop.await(16)[15].At.Sub(start); took < 15*79*time.Millisecond {
		t.Errorf("16 attempts took %v", took)
	}
	b.awaitDepth("orders", 0)
}

func TestAProcessorThatGaveUpReactivates(t *testing.T) {
	t.Parallel()
	const after = 3 * time.Second
	begin := func(t *testing.T) (*bus, *backend) {
		t.Parallel()
		shop := upBackend(t, statuses(500, 200))
		b := startBus(t, badgerStore, intake, forwarder(shop, "max.delivery.attempts=1", "reactivate.after="+after.String()))
		b.post("A")
		b.awaitState("deliver", "deactivated")
		return b, shop
	}
	recovers := func(t *testing.T, b *bus, shop *backend) {
		if got := shop.awaitBodies("A", "A"); got[1].At.Sub(got[0].At) < after {
			t.Errorf("tried again after %v", got[1].At.Sub(got[0].At))
		}
		b.awaitState("deliver", "active")
	}
	t.Run("by itself", func(t *testing.T) {
		b, shop := begin(t)
		recovers(t, b, shop)
	})
	t.Run("after a restart", func(t *testing.T) {
		b, shop := begin(t)
		b.stop()
		b.start()
		recovers(t, b, shop)
	})
	t.Run("unless an operator deactivates it", func(t *testing.T) {
		b, shop := begin(t)
		b.control("deliver", "deactivate")
		time.Sleep(after)
		shop.staysAt(1)
		b.stop()
		b.start()
		shop.staysAt(1)
		b.awaitState("deliver", "deactivated")
	})
}

func TestARestoredBackUpHasTheMessagesStatesAndKeys(t *testing.T) {
	t.Parallel()
	needTool(t, "to make the back-up", "tar", "--version")
	shop := upBackend(t, nil)
	b := startBus(t, store("orders", "badger", "idempotency.key=$trp:Key"), intake, forwarder(shop))
	b.control("deliver", "pause")
	b.postKeyed("a1", "b1")
	b.stop()

	home, archive := filepath.Join(b.Dir, ".esb"), filepath.Join(t.TempDir(), "esb.tar.gz")
	check(t, exec.Command("tar", "-C", home, "--sparse", "-czf", archive, ".").Run())
	check(t, os.RemoveAll(home))
	check(t, os.Mkdir(home, 0o700))
	check(t, exec.Command("tar", "-C", home, "-xzf", archive).Run())

	b.start()
	b.awaitState("deliver", "paused")
	b.postKeyed("a2", "c1")
	b.control("deliver", "activate")
	shop.awaitBodies("a1", "b1", "c1")
}
