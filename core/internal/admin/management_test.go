package admin

import (
	"context"
	"encoding/base64"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/sdk"
)

func send(h http.Handler, token, request, body string, headers ...string) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(request, " ")
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	r.Header.Set("Authorization", "Bearer "+token)
	if headers != nil {
		r.Header.Set(headers[0], headers[1])
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func basic(login string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(login)) }

func TestWSO2sScriptsKeepWorking(t *testing.T) {
	orders := browsable("orders", shelf{records: []*sdk.Record{{ID: "a"}}})
	orders.Description.Name, orders.Params = "jms", sdk.Params{"store.jms.password": "hunter2"}
	active := func() *lever { return &lever{status: delivery.Status{State: delivery.Active}} }
	p, in := Processor{Name: "p", Class: "forwarding", Store: "orders", Loop: active()}, Processor{Name: "in", Inbound: true, Description: orders.Description, Loop: active()}
	h := handler(Options{
		Token: testToken, Stores: func() []Store { return []Store{orders} }, Processors: func() []Processor { return []Processor{p, in} },
		Artifacts: func() []adminapi.Artifact { return nil }, Logger: slog.New(slog.DiscardHandler),
	})
	for _, wrong := range []string{"", basic("admin:admin"), basic("other:" + testToken)} {
		if w := askAs(h, wrong, "GET /management/login"); w.Code != http.StatusUnauthorized {
			t.Errorf("logging in with %q gave %d", wrong, w.Code)
		}
	}
	token := decode[struct{ AccessToken string }](t, askAs(h, basic("admin:"+testToken), "GET /management/login")).AccessToken
	for _, c := range []struct {
		request, body string
		status        int
		want          string
	}{
		{"GET /message-stores", "", 200, `{"count":1,"list":[{"name":"orders","size":1,"type":"jms-message-store"}]}`},
		{"GET /message-stores?searchKey=zzz", "", 200, `{"count":0,"list":[]}`},
		{"GET /message-stores?name=orders", "", 200, `"properties":{"store.jms.password":"********"}`},
		{"GET /message-stores?name=order", "", 404, `{"Error":"no message store \"order\"; did you mean`},
		{"POST /message-processors", `{"name":"p","status":"inactive"}`, 200, `{"Message":"p : is deactivated"}`},
		{"GET /message-processors", "", 200, `{"count":1,"list":[{"name":"p","status":"inactive","type":"Scheduled-message-forwarding-processor"}]}`},
		{"POST /message-processors", `{"name":"p","status":"on"}`, 400, `"Error"`},
		{"POST /message-processors", `{"name":"in","status":"inactive"}`, 404, `"Error"`},
		{"GET /inbound-endpoints?inboundEndpointName=in", "", 200, `"protocol":"jms","status":"active"`},
		{"GET /logout", "", 200, "Message"},
		{"GET /message-stores", "", 401, ""},
	} {
		w := send(h, token, strings.Replace(c.request, " ", " /management", 1), c.body)
		if w.Code != c.status || !strings.Contains(w.Body.String(), c.want) || strings.Contains(w.Body.String(), "hunter2") {
			t.Errorf("%s %s: %d %s", c.request, c.body, w.Code, w.Body)
		}
	}
}

func TestEveryRouteNeedsTheTokenAndASessionExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, a := serve(nil), newAPI(Options{})
		session := decode[adminapi.Session](t, ask(h, "POST /sessions")).Token
		if w, again := send(h, session, "GET /api/v1/stores", ""), send(h, session, "POST /api/v1/sessions", ""); w.Code != 200 || again.Code != 403 {
			t.Errorf("a session got %d for a list and %d for another session", w.Code, again.Code)
		}
		time.Sleep(consoleSession)
		for prefix, routes := range map[string]map[string]methods{adminapi.Prefix: a.routes(), "/management": a.managementRoutes()} {
			for route, methods := range routes {
				for method := range methods {
					request := method + " " + prefix + regexp.MustCompile(`{\w+}`).ReplaceAllString(route, "x")
					if w := send(h, session, request, ""); w.Code != http.StatusUnauthorized {
						t.Errorf("%s: %d", request, w.Code)
					}
				}
			}
		}
	})
}

func TestABadOrderReachesNoStore(t *testing.T) {
	h := handler(Options{
		Token: testToken, Stores: func() []Store { return []Store{browsable("s", shelf{})} },
		Operate: func(_ context.Context, o Order, _ func(adminapi.Progress)) (adminapi.Progress, error) {
			t.Errorf("%+v was carried out", o)
			return adminapi.Progress{}, nil
		},
	})
	for verb, bodies := range map[string][]string{
		"remove": {"", "{}", `{"ids":[]}`, `{"all":false}`, `{"all":true,"ids":["a"]}`, `{"al":true}`, `{"all":true}{}`, `{"all":true,"to":"t"}`, `{"all":"true"}`},
		"move":   {`{"all":true}`, `{"all":true,"to":"s"}`, `{"ids":["a"],"to":"t","body":"b"}`},
		"replay": {`{"all":true,"body":""}`, `{"ids":["a","b"],"body":"b"}`},
	} {
		for _, body := range bodies {
			if w := send(h, testToken, "POST /api/v1/stores/s/"+verb, body); w.Code != http.StatusBadRequest {
				t.Errorf("%s %s: %d %s", verb, body, w.Code, w.Body)
			}
		}
	}
	if w := send(h, testToken, "POST /api/v1/stores/s/remove", `{"all":true}`, "Origin", "http://elsewhere.example"); w.Code != http.StatusForbidden {
		t.Errorf("another origin got %d", w.Code)
	}
}

func TestTheHistoryHasAnHourOfRates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		h := Watch(ctx, Options{Token: testToken, Processors: func() []Processor { return nil }, Stores: func() []Store {
			s := browsable("orders", shelf{records: []*sdk.Record{{}, {}}})
			s.Accepted = 3 * int64(time.Since(began).Seconds())
			return []Store{s}
		}})
		time.Sleep(2*time.Hour + time.Second)
		got := decode[adminapi.History](t, ask(h, "GET /history"))
		if series := got.Stores["orders"]; len(got.Times) != maxSamples || series.Depth[0] != 2 || series.Accepted[maxSamples-1] != 3 {
			t.Errorf("got %d samples: %.200v", len(got.Times), series)
		}
	})
}
