package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/esb/esb/test/internal/harness"
	"github.com/esb/esb/test/need"
)

func TestALargeMessageIsCorrectedOnEachStoreAndKeepsItsOriginal(t *testing.T) {
	need.Slow(t, "starts a server for each store")
	onEachStore(t, func(t *testing.T, _ string, start func(...string) *bus) {
		shop := upBackend(t, nil)
		b := start(intake, forwarder(shop, inactive))
		// The two bodies together are more than Kafka takes in one record.
		was, now := strings.Repeat("a", 600<<10), `"`+strings.Repeat("b", 600<<10)+`"`
		b.post(was)
		id := b.awaitStored("orders", was)[0].ID
		b.write("fixed.json", now, 0o600)
		relabel := []string{"store", "replay", "orders", id, "--header", "content-type=application/json", "--header", "X-Key=hush, hush"}

		contains(t, b.refuses(1, relabel...), "not JSON")
		b.refuses(1, "store", "show", "orders", id, "--original")
		if dry := b.ask(append(relabel, "--body", "fixed.json", "--dry-run")...); strings.Contains(dry, "--set") {
			t.Errorf("a set would replay the message without its correction: %s", dry)
		}
		b.ask(append(relabel, "--body", "fixed.json")...)
		b.awaitStored("orders", now)
		original, err := b.try(http.MethodGet, "http://"+b.Admin+"/api/v1/stores/orders/messages/"+id+"/original/body", "", "Authorization", "Bearer "+harness.Token)
		if err != nil || original.body != was {
			t.Errorf("the original is %d %.100q: %v", original.status, original.body, err)
		}

		if got := b.ask("store", "show", "orders", id, "--original", "--body"); got != was {
			t.Errorf("the command prints the original as %.100q", got)
		}
		if got := b.ask("store", "show", "orders", id, "--original"); !strings.Contains(got, was[:100]) || strings.Contains(got, "X-Key") {
			t.Errorf("the command shows the original as %.500q", got)
		}

		b.control("deliver", "activate")
		got := shop.awaitBodies(now)
		same(t, "the headers", append(header(got, "Content-Type"), header(got, "X-Key")...), []string{"application/json", "hush, hush"})
		if strings.Contains(b.Log(), "hush") {
			t.Error("the log has a corrected header's value")
		}
	})
}
