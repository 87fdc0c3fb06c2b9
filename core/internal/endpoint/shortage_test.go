package endpoint_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/sdk"
)

// shortOnce fails the first request to a path as esb does when it has no file left.
type shortOnce struct {
	http.RoundTripper
	path   string
	failed bool
}

func (s *shortOnce) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Path == s.path && !s.failed {
		s.failed = true
		return nil, fmt.Errorf("no file is left: %w", budget.ErrBusy)
	}
	return s.RoundTripper.RoundTrip(r)
}

func TestEsbsOwnShortageSuspendsNoEndpointAndIsNoReasonToFailOver(t *testing.T) {
	bus := bustest.Start(t, bustest.Proxy(`<send><endpoint><failover>
		<endpoint><address uri="$BACKEND/primary"/></endpoint>
		<endpoint><address uri="$BACKEND/spare"/></endpoint>
	</failover></endpoint></send>`))
	bus.Env.Transport = &shortOnce{RoundTripper: bus.Env.Transport, path: "/primary"}
	first := bus.Post("text/plain", "1")
	second := bus.Post("text/plain", "2")
	received := bus.Received()
	if first.Status != 503 || second.Status != 200 || len(received) != 1 || received[0].URI != "/primary" {
		t.Errorf("statuses %d and %d; the backend got %+v", first.Status, second.Status, received)
	}
}

// Without an effect, the message would be sent to the first member again and again at no cost.
func TestAShortageAfterAFailOverSaysThatABackendWasReached(t *testing.T) {
	bus := bustest.Start(t, `<sequence name="in"><call blocking="true"><endpoint><failover>
		<endpoint><address uri="$BACKEND/primary"/></endpoint>
		<endpoint><address uri="$BACKEND/spare"/></endpoint>
	</failover></endpoint></call></sequence>`)
	bus.Reply(http.StatusServiceUnavailable, "text/plain", "away")
	bus.Env.Transport = &shortOnce{RoundTripper: bus.Env.Transport, path: "/spare"}
	f := bus.Inject("in", &sdk.Record{ID: "1", Method: http.MethodPost, Body: []byte("order")}).Failure
	if f == nil || f.Shortage == nil || !f.Shortage.HadEffect {
		t.Errorf("got %+v", f)
	}
}
