package admin

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	coremessage "github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/sdk"
)

// failedOrders has n orders, of which every third was refused and the others timed out.
func failedOrders(n int) shelf {
	var s shelf
	for i := range n {
		failure := &sdk.Failure{At: noon, Error: fmt.Sprintf("no reply to /orders/%d in %dms", i, i+1)}
		if i%3 == 0 {
			failure = &sdk.Failure{At: noon, Status: 422, Error: "the backend answered 422"}
		}
		s.records = append(s.records, &sdk.Record{
			ID: fmt.Sprint("m", i), StoredAt: noon.Add(time.Duration(i) * time.Second), Body: fmt.Appendf(nil, "Order %d.", i), Failure: failure,
		})
	}
	return s
}

func TestABadFilterIsRefusedOnBothRoutes(t *testing.T) {
	h := serve([]Store{browsable("s", failedOrders(1))})
	for query, want := range map[string]string{
		"text=": "text is empty", "status=&text=a": "status is empty", "key": "key is empty", "since=": "since is empty",
		"text=%20": "text is blank", "text=a&text=b": "more than once", "txt=a": `did you mean "text"?`,
		"status=5xx": "such as 503", "status=42": "from 100 to 999", "cause=slow": "groups of failures", "limit=0": "limit is",
		"since=today": "write a time", "until=0001-01-01T00:00:00Z": "write a time",
		"since=2026-01-02T00:00:00Z&until=2026-01-01T00:00:00Z": "before since",
	} {
		for _, route := range []string{"messages", "failures"} {
			w := ask(h, "GET /stores/s/"+route+"?"+query)
			if w.Code != http.StatusBadRequest || !strings.Contains(decode[adminapi.Error](t, w).Message, want) {
				t.Errorf("%s?%s: %d %s", route, query, w.Code, w.Body)
			}
		}
	}
}

func TestFailuresAreGroupedAndEachGroupCanBeListed(t *testing.T) {
	h := serve([]Store{browsable("s", failedOrders(30))})
	w := ask(h, "GET /stores/s/failures")
	groups := decode[[]adminapi.FailureGroup](t, w)
	if len(groups) != 2 || groups[0].Count != 20 || groups[0].Error != "no reply to /orders/… in …" || groups[1].Status != 422 {
		t.Fatalf("got %+v", groups)
	}
	if w.Header().Get(adminapi.ScannedHeader) != "30" || w.Header().Get(adminapi.PartialHeader) != "" {
		t.Errorf("got the headers %v", w.Header())
	}
	for query, want := range map[string]int{
		"cause=" + groups[0].Cause:                           20,
		"status=0&error=" + url.QueryEscape(groups[0].Error): 20,
		"text=order+17.":                                     1,
		"status=422&since=2026-01-02T13:00:27+01:00":         1,
	} {
		page := decode[adminapi.Page](t, ask(h, "GET /stores/s/messages?limit=&after=&"+query))
		if len(page.Messages) != want || page.Scanned != 30 || page.Next != "" {
			t.Errorf("%s: %d of %d", query, len(page.Messages), page.Scanned)
		}
	}
	if got := ask(h, "GET /stores/s/failures?text=nothing").Body.String(); got != "[]\n" {
		t.Errorf("with none: %s", got)
	}
}

// slowShelf takes twelve seconds over a page of one.
type slowShelf struct{ shelf }

func (s slowShelf) Browse(ctx context.Context, after string, _ int) (sdk.Page, error) {
	select {
	case <-time.After(12 * time.Second):
		return s.shelf.Browse(ctx, after, 1)
	case <-ctx.Done():
		return sdk.Page{}, ctx.Err()
	}
}

func TestAPartialLookSaysWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := browsable("slow", shelf{})
		slow.Browser = slowShelf{failedOrders(5)}
		h := serve([]Store{
			slow, browsable("s", failedOrders(5)), browsable("s.deferred", shelf{}),
			browsable("broker", failedOrders(5)), browsable("broker.deferred", failedOrders(1)),
			browsable("hiding", shelf{err: sdk.ErrHidden}), browsable("hung", shelf{hangs: true}),
		})
		for route, want := range map[string]string{
			"s/failures?limit=5": "5: ",
			"s/failures?limit=4": "4: the store holds more messages than the limit of 4",
			"slow/failures":      "1: the look ended after 20s, with more messages to go",
			"broker/failures":    `5: its deferred messages wait in message store "broker.deferred"; look there too`,
			"hiding/failures":    "0: " + sdk.ErrHidden.Error(),
		} {
			header := ask(h, "GET /stores/"+route).Header()
			if got := header.Get(adminapi.ScannedHeader) + ": " + header.Get(adminapi.PartialHeader); got != want {
				t.Errorf("%s: got %s, want %s", route, got, want)
			}
		}
		for _, name := range []string{"broker", "hiding"} {
			if page := decode[adminapi.Page](t, ask(h, "GET /stores/"+name+"/messages")); page.Partial == "" {
				t.Errorf("%s: got %+v", name, page)
			}
		}
		if w := ask(h, "GET /stores/hiding/messages/a"); w.Code != http.StatusNotFound || !strings.Contains(w.Body.String(), "may hold it") {
			t.Errorf("a message that may be hidden: %d %s", w.Code, w.Body)
		}
		if w := ask(h, "GET /stores/hung/failures"); w.Code != http.StatusServiceUnavailable {
			t.Errorf("a store that does not answer: %d %s", w.Code, w.Body)
		}
	})
}

func TestAMessageThatIsBeingRetriedShowsItsAttemptsAndLastReply(t *testing.T) {
	attempts := coremessage.Attempts{}.
		With(noon, sdk.Outcome{Action: sdk.ActionSend, Status: 500, Reply: []byte("first")}).
		With(noon, sdk.Outcome{Action: sdk.ActionSend, Status: 401, Reply: []byte("no key hunter1-hunter1")})
	r := &sdk.Record{
		Body:    []byte("order\n4711"),
		Headers: []sdk.Header{{Name: "X-API-Key", Value: "hunter1-hunter1"}},
		Properties: []sdk.Property{
			{Scope: coremessage.OwnScope, Name: "track.key", Value: "4711"},
			{Scope: coremessage.OwnScope, Name: "corrected", Value: noon.Format(time.RFC3339)},
		},
	}
	m := messageJSON(r.WithAttempts(attempts.Encode()))
	if len(m.Attempts) != 2 || m.LastReply != "no key ********" || m.Failure != nil {
		t.Errorf("got %+v", m)
	}
	if m.Key != "4711" || m.Preview != "order 4711" || !m.CorrectedAt.Equal(noon) || len(m.Properties) != 0 {
		t.Errorf("got %+v", m)
	}
}

// lostShelf loses its place after the first page, and starts at the head again.
type lostShelf struct{ shelf }

func (s lostShelf) Browse(ctx context.Context, after string, limit int) (sdk.Page, error) {
	if after == "" {
		limit = 2
	}
	return s.shelf.Browse(ctx, "", limit)
}

func TestAFailureThatABrokerShowsTwiceCountsOnce(t *testing.T) {
	broker := browsable("s", shelf{})
	broker.Browser = lostShelf{failedOrders(3)}
	broker.Description.Capabilities = []sdk.Capability{sdk.CanBrowse, sdk.Durable, sdk.AcksAnyOrder}
	w := ask(serve([]Store{broker}), "GET /stores/s/failures")
	groups := decode[[]adminapi.FailureGroup](t, w)
	if len(groups) != 2 || groups[0].Count != 2 || groups[1].Count != 1 {
		t.Errorf("got %+v", groups)
	}
	if w.Header().Get(adminapi.ScannedHeader) != "3" || !strings.Contains(w.Header().Get(adminapi.PartialHeader), "twice") {
		t.Errorf("got the headers %v", w.Header())
	}
}
