package endpoint_test

import (
	"net/http"
	"strings"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/delivery"
)

const (
	signingSecret = "whsec_YSBzZWNyZXQgZm9yIHRoZSB0ZXN0cyBvZiBzaWdu"
	signed        = `<sign secret="` + signingSecret + `"/>`
)

// verified returns the webhook-id of each request that the backend got, and checks its signature.
func verified(t *testing.T, bus *bustest.Bus, secret string) []string {
	t.Helper()
	webhook, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		t.Fatal(err)
	}
	var ids []string
	for _, r := range bus.Received() {
		err = webhook.Verify([]byte(r.Body), r.Header)
		if err != nil || r.Header.Get("Webhook-Other") != "" {
			t.Errorf("%+v: %v", r, err)
		}
		ids = append(ids, r.Header.Get("Webhook-Id"))
	}
	return ids
}

func TestASignatureCoversTheBytesThatLeaveUnderTheMessagesID(t *testing.T) {
	for _, endpoint := range []string{
		address(signed), address(signed + basic), address(`<sign secret="{$trp:X-Word}"/>`),
		`<address uri="$BACKEND" format="soap12">` + signed + `</address>`,
		`<http method="get" uri-template="$BACKEND">` + signed + `</http>`,
	} {
		bus := startWith(t, endpoint)
		bus.Handle(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Webhook-Signature", r.Header.Get("Webhook-Signature"))
		})
		answer := bus.Post("application/xml", "<a> é </a>", "X-Word", signingSecret,
			"Webhook-Id", "old", "Webhook-Timestamp", "1", "Webhook-Signature", "v1,old", "Webhook-Other", "old")
		ids := verified(t, bus, signingSecret)
		if len(ids) != 1 || ids[0] != bus.Received()[0].Header.Get("ESB-Message-Id") || answer.Header.Get("Webhook-Signature") != "" {
			t.Errorf("%s: the backend got %+v, and the caller %+v\n%s", endpoint, bus.Received(), answer, bus.Log())
		}
	}
}

func TestARepeatAfterA401IsSignedUnderTheSameID(t *testing.T) {
	bus := startWith(t, address(signed+newIssuer(t).client("id", "s")))
	bus.Reply(http.StatusUnauthorized, "text/plain", "no")
	attempt := store(bus, "1")
	actions(bus).Perform(t.Context(), attempt)
	if got := strings.Join(verified(t, bus, signingSecret), " "); got != attempt.Record.ID+" "+attempt.Record.ID {
		t.Errorf("the IDs are %s", got)
	}
}

func TestABatchGoesWholeAndSignedOnceMoreAfterA401(t *testing.T) {
	bus := startWith(t, address(signed+newIssuer(t).client("id", "s")))
	bus.Handle(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer id-token-1" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	sent, result := actions(bus).SendBatch(t.Context(), []delivery.Attempt{store(bus, "1"), store(bus, "2")})
	ids := verified(t, bus, signingSecret)
	if sent != 2 || result.Failure != nil || len(ids) != 2 || ids[0] != ids[1] || bus.Received()[1].Body != "[1,2]" {
		t.Errorf("%d were sent, with %+v; the backend got %+v", sent, result.Failure, bus.Received())
	}
}

func TestABatchHasTheSameWebhookIDOnlyForTheSameMessages(t *testing.T) {
	bus := startWith(t, address(signed))
	a := store(bus, "1", "Webhook-Signature", "v1,a")
	b := store(bus, "2", "Webhook-Signature", "v1,b")
	c := store(bus, "3")
	for _, batch := range [][]delivery.Attempt{{a, b}, {a, b}, {a, b, c}, {a, c}, {a}} {
		if sent, result := actions(bus).SendBatch(t.Context(), batch); sent != len(batch) || result.Failure != nil {
			t.Fatalf("%d of %d were sent: %+v", sent, len(batch), result.Failure)
		}
	}
	ids := verified(t, bus, signingSecret)
	distinct := map[string]bool{}
	for _, id := range ids {
		distinct[id] = true
	}
	if ids[0] != ids[1] || len(distinct) != 4 || ids[4] != a.Record.ID {
		t.Errorf("the IDs are %v", ids)
	}
}
