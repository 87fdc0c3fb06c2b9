package admin

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/sdk"
)

// touchy is a store for which a look is a delivery.
type touchy struct {
	shelf
	t *testing.T
}

func (touchy) Count(context.Context) (sdk.Depth, error) {
	return sdk.Depth{Messages: 1, Warning: "hunter2 may not see the limit", BrowsingDisturbs: true, OldestStoredAt: time.Now().Add(-time.Hour)}, nil
}

func (s touchy) Browse(context.Context, string, int) (sdk.Page, error) {
	s.t.Error("the store was browsed")
	return sdk.Page{}, nil
}

func touchyStore(t *testing.T) Store {
	s := browsable("orders", shelf{})
	s.Counter, s.Browser = touchy{t: t}, touchy{t: t}
	s.Description.Params = []sdk.Param{{Name: "password", Secret: true}}
	s.Params = sdk.Params{"password": "hunter2"}
	return s
}

func TestAWarningAndARefusalAreListedWithoutSecrets(t *testing.T) {
	s := touchyStore(t)
	s.Refusal = errors.New("hunter2 may not write")
	got := decode[[]adminapi.Store](t, ask(serve([]Store{s}), "GET /stores"))[0]
	if got.Warning != "******** may not see the limit" || got.Refusal != "******** may not write" {
		t.Errorf("got %+v", got)
	}
}

func TestAScrapeTakesTheOldestAgeFromAStoreThatBrowsingDisturbs(t *testing.T) {
	metrics := askAs(serve([]Store{touchyStore(t)}), "Bearer "+testToken, "GET /metrics").Body.String()
	if !strings.Contains(metrics, `esb_store_oldest_age_seconds{store="orders"} 36`) {
		t.Errorf("got:\n%s", metrics)
	}
}
