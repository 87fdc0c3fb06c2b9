package core_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/badger"
)

// brokerPlugin serves inbound endpoints, and addresses such as broker:/out. Its queues are in its folder, where a test can fill them.
func brokerPlugin() sdk.Plugin {
	p := badger.Plugin()
	p.Name = "broker"
	p.Capabilities = []sdk.Capability{sdk.Durable, sdk.CanCount, sdk.CanBrowse, sdk.AcksAnyOrder}
	p.Data = nil
	p.Inbound = &sdk.Inbound{Protocol: "broker"}
	p.Outbound = &sdk.Outbound{Scheme: "broker", Destination: "queue", Params: []sdk.Param{{Name: "queue"}}}
	open := p.OpenStore
	p.OpenSink = func(ctx context.Context, c sdk.TransportConfig) (sdk.Sink, error) {
		return open(ctx, sdk.StoreConfig{Name: c.Params["queue"], Dir: c.Dir, Logger: c.Logger})
	}
	p.OpenSource = func(ctx context.Context, c sdk.TransportConfig) (sdk.Source, error) {
		return open(ctx, sdk.StoreConfig{Name: c.Name, Dir: c.Dir, Logger: c.Logger})
	}
	p.Outbound = &sdk.Outbound{Scheme: "broker", Destination: "queue", Params: []sdk.Param{{Name: "queue"}}}
	p.OpenSink = func(ctx context.Context, c sdk.TransportConfig) (sdk.Sink, error) {
		return open(ctx, sdk.StoreConfig{Name: c.Params["queue"], Dir: c.Dir, Logger: c.Logger})
	}
	return p
}

// fillBroker puts a message in one of the broker's queues, while esb does not run.
func (r *rig) fillBroker(queue string, record *sdk.Record) {
	r.t.Helper()
	dir := filepath.Join(r.settings.Data, "stores", "broker")
	check(r.t, os.MkdirAll(dir, 0o700))
	store, err := brokerPlugin().OpenStore(r.t.Context(), sdk.StoreConfig{Name: queue, Dir: dir, Logger: slog.New(slog.DiscardHandler)})
	check(r.t, err)
	check(r.t, store.Append(r.t.Context(), []*sdk.Record{record})[0])
	check(r.t, store.Close())
}

func TestWhatTheFirstReleaseParkedFromAnInboundEndpointIsListedAndReplayed(t *testing.T) {
	r := newRig(t)
	shop := openBackend(t)
	// That release had an inbound endpoint as a store, and did not mark its fail store.
	r.writeFile("data/format", "1\n")
	r.writeFile("data/stores.json", `{"format": 1, "stores": [{"name": "in.failed", "class": "broker", "beside": "in (inbound)"}]}`)
	failure := &sdk.Failure{Store: "in (inbound)", Processor: "in", At: time.Now(), Error: "refused"}
	r.fillBroker("in.failed", &sdk.Record{ID: "parked", StoredAt: time.Now(), Body: []byte("A"), Failure: failure})
	r.start(`<inboundEndpoint name="in" protocol="broker" sequence="s"/>`,
		`<sequence name="s"><call blocking="true"><endpoint><address uri="`+shop.url+`"/></endpoint></call></sequence>`)

	stores := r.ask("GET /api/v1/stores", "")
	if !strings.Contains(stores, `"name":"in.failed"`) || !strings.Contains(stores, `"depth":1`) || strings.Contains(stores, `"unconfigured":true`) {
		t.Fatalf("the stores are %s", stores)
	}
	if got := r.ask("GET /api/v1/stores/in.failed/messages", ""); !strings.Contains(got, `"id":"parked"`) {
		t.Errorf("the messages are %s", got)
	}
	if got := r.ask("POST /api/v1/stores/in.failed/replay", `{"all": true}`); !strings.Contains(got, `"done":1`) {
		t.Fatalf("the replay answered %s", got)
	}
	shop.gets(t, "A")
	r.await("GET /api/v1/stores/in.failed", `"depth":0`)
}
