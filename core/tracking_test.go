package core_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/core"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/sdk"
)

func TestAnInboundEndpointsMessagesAreTracked(t *testing.T) {
	r := newRig(t)
	r.settings.TrackFor = time.Hour
	r.settings.TrackSize = core.MinTrackSize
	r.writeFile("data/format", "1\n")
	r.writeFile("data/stores.json", `{"format": 1, "stores": []}`)
	for _, id := range []string{"stored", "refused", "dropped"} {
		r.fillBroker("in", &sdk.Record{ID: id, StoredAt: time.Now(), Headers: []sdk.Header{{Name: "Way", Value: id}}})
	}
	r.fillBroker("in", message.WithFailure(&sdk.Record{ID: "damaged"}, sdk.UnreadableRecord, &sdk.Failure{Error: "unreadable"}))
	r.start(`<inboundEndpoint name="in" protocol="broker" sequence="s"/>`, `<messageStore name="orders" class="memory"/>`,
		`<sequence name="s"><switch source="$trp:Way">
			<case regex="stored"><store messageStore="orders"/></case>
			<case regex="refused"><throwError type="NO" errorMessage="not this one"/></case>
			<default><drop/></default>
		</switch></sequence>`)
	r.await("GET /api/v1/track?q=damaged", `"state":"parked","store":"in.failed"`)

	for id, want := range map[string]string{
		"stored":  "waiting orders: stored",
		"refused": "parked in.failed: failed parked",
		"dropped": "dropped : dropped",
	} {
		var found adminapi.Tracking
		check(t, json.Unmarshal([]byte(strings.TrimPrefix(r.ask("GET /api/v1/track?q="+id, ""), "200 ")), &found))
		var got string
		for _, m := range found.Messages {
			got += m.State + " " + m.Store + ":"
			for _, e := range m.Events {
				got += " " + e.Kind
			}
		}
		if got != want {
			t.Errorf("%s is %q, want %q", id, got, want)
		}
	}
	r.await("GET /api/v1/track?q=unknown", `200 {"messages":[],`)
	r.await("GET /api/v1/track?q=unknown", "This node knows only its own events")
	r.await("GET /api/v1/track?q=+", "400 ")
	r.await("GET /metrics", "esb_track_events_lost_total 0")
}
