package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/sdk"
)

const testToken = "right-token"

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

// shelf is a store that can only be read.
type shelf struct {
	records []*sdk.Record
	err     error
	hangs   bool
}

func (s shelf) away(ctx context.Context) error {
	if s.hangs {
		<-ctx.Done()
		return ctx.Err()
	}
	return s.err
}

func (s shelf) Count(ctx context.Context) (sdk.Depth, error) {
	return sdk.Depth{Messages: int64(len(s.records))}, s.away(ctx)
}

func (s shelf) Browse(ctx context.Context, after string, limit int) (sdk.Page, error) {
	start, err := strconv.Atoi(cmp.Or(after, "0"))
	if err != nil {
		return sdk.Page{}, sdk.ErrNotFound
	}
	end := min(start+limit, len(s.records))
	page := sdk.Page{Records: s.records[start:end]}
	if end < len(s.records) {
		page.Next = strconv.Itoa(end)
	}
	return page, s.away(ctx)
}

func (s shelf) Find(ctx context.Context, id string) (*sdk.Record, error) {
	if i := slices.IndexFunc(s.records, func(r *sdk.Record) bool { return r.ID == id }); i >= 0 {
		return s.records[i], nil
	}
	return nil, cmp.Or(s.away(ctx), sdk.ErrNotFound)
}

func browsable(name string, s shelf) Store {
	return Store{Name: name, Capabilities: store.Capabilities{Counter: s, Browser: s}, Description: sdk.Description{Name: "shelf", Capabilities: []sdk.Capability{sdk.CanCount, sdk.CanBrowse}}}
}

type lever struct {
	Loop
	status delivery.Status
	err    error
}

func (l *lever) set(state delivery.State, reason string) error {
	if l.err == nil {
		l.status.State, l.status.Reason = state, reason
	}
	return l.err
}

func (l *lever) Activate() error                { return l.set(delivery.Active, "") }
func (l *lever) Pause(reason string) error      { return l.set(delivery.Paused, reason) }
func (l *lever) Deactivate(reason string) error { return l.set(delivery.Deactivated, reason) }
func (l *lever) Status() delivery.Status        { return l.status }

func serve(stores []Store, processors ...Processor) http.Handler {
	return handler(Options{
		Token:      testToken,
		Ready:      func() bool { return true },
		Stores:     func() []Store { return stores },
		Processors: func() []Processor { return processors },
		Logger:     slog.New(slog.DiscardHandler),
	})
}

// askAs sends a request such as "GET /healthz".
func askAs(h http.Handler, authorization, request string) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(request, " ")
	r := httptest.NewRequest(method, target, nil)
	r.Header.Set("Authorization", authorization)
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func ask(h http.Handler, request string) *httptest.ResponseRecorder {
	return askAs(h, "Bearer "+testToken, strings.Replace(request, " ", " /api/v1", 1))
}

func decode[T any](t *testing.T, w *httptest.ResponseRecorder) (out T) {
	t.Helper()
	if err := json.Unmarshal(w.Body.Bytes(), &out); err != nil {
		t.Fatalf("%d %s: %v", w.Code, w.Body, err)
	}
	return out
}

func TestOnlyHealthIsServedWithoutTheToken(t *testing.T) {
	loop := &lever{status: delivery.Status{State: delivery.Active}}
	h := serve([]Store{browsable("orders", shelf{records: []*sdk.Record{{ID: "a"}}})}, Processor{Name: "p", Loop: loop})
	for _, authorization := range []string{"", "Bearer", "Bearer wrong", "Bearer " + testToken + "x", "Bearer right", "Basic " + testToken, testToken} {
		for _, request := range []string{
			"GET /", "GET /api/v1/nothing", "GET /api/v1/stores", "GET /api/v1/stores/orders", "GET /api/v1/stores/orders/messages",
			"GET /api/v1/stores/orders/messages/a", "GET /api/v1/stores/orders/messages/a/body", "GET /api/v1/processors",
			"GET /api/v1/processors/p", "POST /api/v1/processors/p/pause", "POST /api/v1/processors/p/deactivate",
		} {
			if w := askAs(h, authorization, request); w.Code != http.StatusUnauthorized || w.Header().Get("WWW-Authenticate") == "" {
				t.Errorf("%s with %q: %d", request, authorization, w.Code)
			}
		}
	}
	if loop.status.State != delivery.Active {
		t.Errorf("a refused request left the processor %s", loop.status.State)
	}
	if w := askAs(h, "bearer  "+testToken, "GET /api/v1/stores"); w.Code != http.StatusOK {
		t.Errorf("the scheme in lower case: %d", w.Code)
	}
}

func TestAnEmptyTokenLetsNobodyIn(t *testing.T) {
	if w := askAs(handler(Options{}), "Bearer ", "GET /api/v1/stores"); w.Code != http.StatusUnauthorized {
		t.Errorf("got %d", w.Code)
	}
}

func TestHealthyComesBeforeReady(t *testing.T) {
	ready := false
	h := handler(Options{Token: testToken, Ready: func() bool { return ready }})
	got := []int{askAs(h, "", "GET /healthz").Code, askAs(h, "", "GET /readyz").Code}
	ready = true
	if got = append(got, askAs(h, "", "GET /readyz").Code); !slices.Equal(got, []int{200, 503, 200}) {
		t.Errorf("got %v", got)
	}
}

func TestAnswersKeepTheirShape(t *testing.T) {
	parked := &sdk.Record{
		ID: "a/1", StoredAt: noon, Method: "POST", To: "/orders?x=1", Body: []byte("hello"),
		Headers:    []sdk.Header{{Name: "Via", Value: "one"}, {Name: "Via", Value: "two"}},
		Properties: []sdk.Property{{Name: "p", Value: "v"}, {Scope: "axis2", Name: "n", Type: "INTEGER", Value: "7"}},
		Failure:    &sdk.Failure{Store: "orders", Processor: "p", At: noon, Attempts: 4, Status: 500, Error: "refused", Reply: []byte("no")},
	}
	loop := &lever{status: delivery.Status{State: delivery.Active, Since: noon, InFlight: 1, Delivered: 2, Retried: 3, Parked: 4, Dropped: 5, LastError: "slow"}}
	h := serve([]Store{
		{Name: "plain", Description: sdk.Description{Name: "queue"}, Params: sdk.Params{"topic": "t"}},
		browsable("a b/c", shelf{records: []*sdk.Record{parked, {ID: "b"}}}),
		browsable("..", shelf{}),
	}, Processor{Name: "p", Class: "forwarding", Store: "orders", Loop: loop})

	const processor = `{"name":"p","class":"forwarding","store":"orders","state":"active","reason":"","since":"2026-01-02T12:00:00Z",` +
		`"inFlight":1,"delivered":2,"retried":3,"parked":4,"dropped":5,"lastError":"slow","inbound":false,"failStore":"","retrying":0,"deferred":0,` +
		`"onFailure":"The plugin forwarding decides for each message, and does not say how.","health":{"level":"ok","condition":"active","label":"Active"}}`
	for request, want := range map[string]string{
		"GET /stores/plain": `{"name":"plain","class":"queue","depth":null,"accepted":0,"stored":0,"parking":false,"capabilities":[],"parameters":{"topic":"t"},` +
			`"health":{"level":"idle","condition":"uncounted","label":"Open","detail":"Its class cannot count, so esb knows only that no write is failing."}}`,
		"GET /stores/a%20b%2Fc": `{"name":"a b/c","class":"shelf","depth":2,"accepted":0,"stored":0,"parking":false,"capabilities":["count","browse"],"parameters":{},` +
			`"health":{"level":"warn","condition":"unread","label":"No processor","detail":"It holds 2 messages, and no processor reads it.",` +
			`"advice":"Configure a processor for it, or move its messages to a store that has one."}}`,
		"GET /stores/%2E%2E/messages": `{"messages":[],"next":"","scanned":0}`,
		"GET /stores/a%20b%2Fc/messages?after=1": `{"messages":[{"id":"b","method":"","to":"","headers":[],"properties":[],` +
			`"bodySize":0,"attempts":[],"failure":null}],"next":"","scanned":1}`,
		"GET /stores/a%20b%2Fc/messages/a%2F1": `{"id":"a/1","storedAt":"2026-01-02T12:00:00Z","method":"POST","to":"/orders?x=1",` +
			`"headers":[{"name":"Via","value":"one"},{"name":"Via","value":"two"}],` +
			`"properties":[{"scope":"default","name":"p","type":"STRING","value":"v"},{"scope":"axis2","name":"n","type":"INTEGER","value":"7"}],` +
			`"bodySize":5,"preview":"hello","attempts":[],"failure":{"code":"failed","store":"orders","processor":"p","at":"2026-01-02T12:00:00Z","attempts":4,"status":500,"error":"refused","reply":"no"}}`,
		"GET /processors/p": processor,
		"GET /processors":   "[" + processor + "]",
	} {
		if w := ask(h, request); w.Code != http.StatusOK || w.Body.String() != want+"\n" {
			t.Errorf("%s: %d\n got %swant %s", request, w.Code, w.Body, want)
		}
	}
	for _, request := range []string{"GET /stores", "GET /processors"} {
		if got := ask(serve(nil), request).Body.String(); got != "[]\n" {
			t.Errorf("%s with none: %s", request, got)
		}
	}
}

func TestRefusalsSayWhy(t *testing.T) {
	h := serve([]Store{
		browsable("orders", shelf{}),
		browsable("away", shelf{err: fmt.Errorf("broker: %w", sdk.ErrUnavailable)}),
		browsable("broken", shelf{err: errors.New("bad disk")}),
		{Name: "plain", Description: sdk.Description{Name: "queue"}},
	}, Processor{Name: "deliver", Loop: &lever{err: errors.New("disk full")}})
	for _, c := range []struct {
		request string
		status  int
		says    string
	}{
		{"GET /stores/Order", 404, `no message store "Order"; did you mean "orders"?`},
		{"GET /stores/Order/messages", 404, `did you mean "orders"?`},
		{"POST /processors/delivr/pause", 404, `no message processor "delivr"; did you mean "deliver"?`},
		{"GET /stores/orders/messages/x/body", 404, `holds no message "x"`},
		{"GET /store", 404, "no route"},
		{"GET /processors/deliver/pause", 405, "takes POST"},
		{"GET /stores/orders/messages?limit=0", 400, "from 1 to 1000"},
		{"GET /stores/orders/messages?limit=1001", 400, "from 1 to 1000"},
		{"GET /stores/orders/messages?limit=ten", 400, "from 1 to 1000"},
		{"GET /stores/orders/messages?limit=1&limit=2", 400, "more than once"},
		{"GET /stores/orders/messages?limt=1", 400, `did you mean "limit"?`},
		{"GET /stores/orders/messages?after=%zz", 400, "bad query"},
		{"GET /stores/orders/messages?after=elsewhere", 400, "an earlier page"},
		{"GET /stores/plain/messages", 501, "cannot be browsed"},
		{"GET /stores/away/messages", 503, "broker: unavailable"},
		{"GET /stores/away/messages/x", 503, "broker: unavailable"},
		{"GET /stores/broken/messages", 500, "bad disk"},
		{"POST /processors/deliver/pause", 500, `pause message processor "deliver": disk full`},
	} {
		w := ask(h, c.request)
		if w.Code != c.status || !strings.Contains(decode[adminapi.Error](t, w).Message, c.says) {
			t.Errorf("%s: got %d %swant %d %s", c.request, w.Code, w.Body, c.status, c.says)
		}
	}
}

func TestStoresThatAreAwayStillList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := serve([]Store{
			browsable("d", shelf{hangs: true}),
			browsable("c", shelf{hangs: true}),
			browsable("b", shelf{err: sdk.ErrUnavailable}),
			browsable("a", shelf{}),
		})
		start := time.Now()
		var got []string
		for _, s := range decode[[]adminapi.Store](t, ask(h, "GET /stores")) {
			got = append(got, fmt.Sprintf("%s %t %s", s.Name, s.Depth != nil, s.Error))
		}
		want := []string{"a true ", "b false unavailable", "c false the store did not answer in time", "d false the store did not answer in time"}
		if !slices.Equal(got, want) || time.Since(start) != countTimeout {
			t.Errorf("after %v: %q", time.Since(start), got)
		}
		if w := ask(h, "GET /stores/c/messages"); w.Code != http.StatusServiceUnavailable || w.Header().Get("Retry-After") == "" {
			t.Errorf("browsing a store that hangs: %d %v", w.Code, w.Header())
		}
	})
}

func TestPagesHoldEveryMessageOnceInOrder(t *testing.T) {
	var s shelf
	var want, got []string
	for i := range 2*adminapi.DefaultLimit + 1 {
		want = append(want, strconv.Itoa(i))
		s.records = append(s.records, &sdk.Record{ID: want[i]})
	}
	h := serve([]Store{browsable("s", s)})
	pages := 0
	for after := ""; pages == 0 || after != ""; pages++ {
		page := decode[adminapi.Page](t, ask(h, "GET /stores/s/messages?limit=&after="+after))
		for _, m := range page.Messages {
			got = append(got, m.ID)
		}
		after = page.Next
	}
	if pages != 3 || !slices.Equal(got, want) {
		t.Errorf("%d pages of %v", pages, got)
	}
}

func TestABodyIsServedUnchangedAndInert(t *testing.T) {
	body := "<script>alert(1)</script>\xff\x00"
	record := &sdk.Record{ID: "a", Headers: []sdk.Header{{Name: "Content-Type", Value: "text/html"}}, Body: []byte(body)}
	w := ask(serve([]Store{browsable("s", shelf{records: []*sdk.Record{record}})}), "GET /stores/s/messages/a/body")
	if w.Body.String() != body || w.Header().Get("Content-Type") != "application/octet-stream" || w.Header().Get("X-Content-Type-Options") != "nosniff" {
		t.Errorf("%q with %v", w.Body, w.Header())
	}
}

func TestAChangeAnswersWithTheNewState(t *testing.T) {
	h := serve(nil, Processor{Name: "p", Loop: &lever{}})
	for _, c := range [][3]string{
		{"pause", "paused", "paused by an operator"},
		{"deactivate", "deactivated", "deactivated by an operator"},
		{"activate", "active", ""},
	} {
		if p := decode[adminapi.Processor](t, ask(h, "POST /processors/p/"+c[0])); p.State != c[1] || p.Reason != c[2] {
			t.Errorf("%s: %+v", c[0], p)
		}
	}
}

func TestNoAnswerHoldsACredential(t *testing.T) {
	const address = "https://ann:hunter2@shop.test/a?api_key=hunter2"
	record := &sdk.Record{
		ID: "a", To: address, Failure: &sdk.Failure{Error: `Post "` + address + `": EOF`},
		Headers:    []sdk.Header{{Name: "authorization", Value: "Basic hunter2"}, {Name: "Referer", Value: address}},
		Properties: []sdk.Property{{Name: "db.password", Value: "hunter2"}},
	}
	away := browsable("away", shelf{err: errors.New("login with pin-hunter2 failed")})
	away.Description.Params = []sdk.Param{{Name: "pin", Secret: true}, {Name: "short", Secret: true}}
	away.Params = sdk.Params{"pin": "pin-hunter2", "short": "pin-", "url": address}
	h := serve([]Store{away, browsable("s", shelf{records: []*sdk.Record{record}})},
		Processor{Name: "p", Loop: &lever{status: delivery.Status{Reason: address, LastError: address}}})
	for _, path := range []string{"/stores", "/stores/away", "/stores/away/messages", "/stores/s/messages", "/stores/s/messages/a", "/processors"} {
		if got := ask(h, "GET "+path).Body.String(); strings.Contains(got, "hunter2") || !strings.Contains(got, credential.Masked) {
			t.Errorf("%s: %s", path, got)
		}
	}
	if record.Headers[0].Value != "Basic hunter2" || away.Params["pin"] != "pin-hunter2" {
		t.Error("masking changed what is stored")
	}
}

func handler(o Options) http.Handler { return newAPI(o).handler() }
