package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/test/broker/brokertest"
)

func (b *bus) progress(args ...string) adminapi.Progress {
	b.t.Helper()
	var p adminapi.Progress
	check(b.t, json.Unmarshal([]byte(b.ask(append(args, "--json")...)), &p))
	return p
}

// previews returns the start of each body in a store, in the store's order.
func (b *bus) previews(store string) []string {
	b.t.Helper()
	var all []string
	for after := ""; ; {
		var page adminapi.Page
		r := b.api(http.MethodGet, fmt.Sprintf("/stores/%s/messages?limit=%d&after=%s", store, adminapi.MaxLimit, url.QueryEscape(after)), "")
		check(b.t, json.Unmarshal([]byte(r.body), &page))
		for _, m := range page.Messages {
			all = append(all, m.Preview)
		}
		after = page.Next
		if after == "" {
			return all
		}
	}
}

func TestThePrintedCommandOfADryRunTakesJustWhatItCounted(t *testing.T) {
	t.Parallel()
	b := startBus(t, store("orders", "memory"), intake)
	b.post("red 1", "blue 1", "red 2")
	printed := b.ask("store", "move", "orders", "--to", "orders.failed", "--text", "red", "--dry-run")
	contains(t, printed, "2 messages would be moved from orders to orders.failed")
	first := b.awaitStored("orders", "red 1", "blue 1", "red 2")[0].ID
	contains(t, printed, first)
	b.post("red 3")
	b.ask("store", "rm", "orders", first, "--yes")

	_, command, _ := strings.Cut(printed, "  esb ")
	words := strings.Fields(command)
	contains(t, b.run(0, words...).Stdout, "moved 1 message from orders to orders.failed", "1 message had left the store already")
	b.awaitStored("orders", "blue 1", "red 3")
	b.awaitStored("orders.failed", "red 2")

	set := words[len(words)-1]
	contains(t, b.api(http.MethodGet, "/stores/orders/sets/"+set, "").body, `"done":1`, `"gone":1`, `"finished":true`)
	contains(t, b.run(1, words...).Stderr, "has been used, and took 1 of 2 messages")
	if r := b.api(http.MethodPost, "/stores/orders.failed/remove", `{"set":"`+set+`"}`); r.status != http.StatusNotFound {
		t.Errorf("another store's set gave %v", r)
	}
}

// replayOneOfThree parks messages of three kinds in the store "parked", and replays one kind.
// ESB_TEST_PARKED sets how many, for a measurement with -v.
func replayOneOfThree(t *testing.T, plugin, parked string, inOrder bool) {
	n, err := strconv.Atoi(cmp.Or(os.Getenv("ESB_TEST_PARKED"), "600"))
	check(t, err)
	b := newBus(t, store("orders", "memory", "max.messages=0", "max.bytes=0"), parked, intake)
	if plugin != "" {
		b.installStore(plugin)
	}
	b.start()
	var posting sync.WaitGroup
	const callers = 8
	for caller := range callers {
		posting.Go(func() {
			for i := caller; i < n; i += callers {
				r, err := b.try(http.MethodPost, "http://"+b.HTTP+ordersPath, fmt.Sprint([]string{"blue ", "red ", "green "}[i%3], i))
				if err != nil || r.status != http.StatusAccepted {
					t.Errorf("got %v, %v", r, err)
					return
				}
			}
		})
	}
	posting.Wait()
	all := b.previews("orders")
	isRed := func(body string) bool { return strings.HasPrefix(body, "red") }
	others := slices.DeleteFunc(slices.Clone(all), isRed)
	red := slices.DeleteFunc(all, func(body string) bool { return !isRed(body) })
	wantInOrders := func(want []string) {
		t.Helper()
		got := b.previews("orders")
		if !inOrder {
			slices.Sort(got)
			slices.Sort(want)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("orders holds %d messages, want %d:\n%.300s\n%.300s", len(got), len(want), fmt.Sprint(got), fmt.Sprint(want))
		}
	}
	timed := func(args ...string) adminapi.Progress {
		t.Helper()
		began := time.Now()
		p := b.progress(append([]string{"store"}, args...)...)
		t.Logf("%v: %v, %d of %d %s", args, time.Since(began).Round(time.Millisecond), p.Done, p.Total, p.Partial)
		return p
	}
	timed("move", "orders", "--to", "parked")

	counted := timed("replay", "parked", "--text", "red", "--dry-run")
	if counted.Total > int64(len(red)) || counted.Total < int64(len(red)) && counted.Partial == "" {
		t.Fatalf("%d match, and the dry run gave %+v", len(red), counted)
	}
	timed("replay", "parked", "--set", counted.Set)
	if counted.Partial != "" {
		wantInOrders(red[:counted.Total])
		timed("replay", "parked", "--text", "red")
	}
	wantInOrders(red)

	// The replayed ones are parked again behind the others, after those were counted.
	counted = timed("replay", "parked", "--dry-run")
	timed("move", "orders", "--to", "parked")
	timed("replay", "parked", "--set", counted.Set)
	if counted.Partial != "" {
		others = others[:counted.Total]
	}
	wantInOrders(others)
}

func TestAFilterReplaysOneKindInOrderAndTheOthersKeepTheirs(t *testing.T) {
	t.Parallel()
	replayOneOfThree(t, "", store("parked", "badger"), true)
}

func TestAFilterReplaysOneKindFromABroker(t *testing.T) {
	onEachBroker(t, false, func(t *testing.T, q queue) { replayOneOfThree(t, q.plugin, q.store("parked"), true) })
}

func TestAFilterReplaysOneKindFromKafka(t *testing.T) {
	t.Parallel()
	for _, partitions := range []int{1, 3} {
		t.Run(fmt.Sprint(partitions, " partitions"), func(t *testing.T) {
			t.Parallel()
			parked := newTopic(t, brokertest.SharedKafka(t)).store("parked", fmt.Sprint("partitions=", partitions))
			replayOneOfThree(t, "kafka", parked, partitions == 1)
		})
	}
}
