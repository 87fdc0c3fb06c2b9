package e2e

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/test/broker/brokertest"
	"github.com/esb/esb/test/need"
)

// oneSample stands in for the history of "orders", "parked" and "deliver", with one rate for all.
func oneSample(rate float64, age time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		rates := []float64{rate}
		none := []float64{min(rate, 0)}
		_ = json.NewEncoder(w).Encode(adminapi.History{
			IntervalSeconds: 5,
			Times:           []time.Time{time.Now().Add(-age)},
			Stores: map[string]adminapi.StoreSeries{
				"orders": {Depth: []int64{0}, Accepted: rates, Stored: rates},
				"parked": {Depth: []int64{0}, Accepted: rates, Stored: none},
			},
			Processors: map[string]adminapi.ProcessorSeries{"deliver": {Delivered: rates, Retried: none, Parked: rates, Dropped: none}},
		})
	}
}

func TestConsoleGivesRatesTheirWindowAndNoneWhereUnknown(t *testing.T) {
	need.Slow(t, "runs a browser")
	b := startBus(t, badgerStore, intake, store("parked", "badger"), forwarder(upBackend(t, nil)))
	p, relay := b.openRelayedConsole()
	show := func(history http.HandlerFunc, route string) {
		relay.answer("/history", history)
		p.visit(route)
	}

	p.run(b, "a parked message is stored once", func(*testing.T) {
		show(oneSample(9.87, 0), "/?1")
		p.seeIn(".figures > div", "Stored, last 5 s", "9.87/s")
		p.seeIn(".node", "deliver", "9.87/s")
	})

	p.run(b, "a paused processor has no rate", func(*testing.T) {
		b.control("deliver", "pause")
		p.visit("/?2")
		p.seeIn(".node", "deliver", "Paused")
		p.holds(`![...document.querySelectorAll('.node')].some(node => /Paused[^]*\/s/.test(node.innerText))`)
		b.control("deliver", "activate")
	})

	for name, history := range map[string]http.HandlerFunc{"unknown": oneSample(-1, 0), "old": oneSample(9.87, time.Minute)} {
		p.run(b, "a rate that is "+name+" is not shown", func(*testing.T) {
			for _, route := range []string{"/stores", "/processors", "/"} {
				show(history, route)
				p.see("last 5 s", "–")
				p.holds(`!/\d\/s/.test(document.body.innerText)`)
			}
		})
	}
}

func TestConsoleShowsFloorsAndWhatMediatorsCost(t *testing.T) {
	need.Slow(t, "runs a browser and a broker")
	q := newQueue("jms", brokertest.SharedActiveMQ(t))
	b := newWasmBus(t, q.store("orders"), intake, proxy("Mediated", `<class name="guest"/><respond/>`))
	b.installStore("jms")
	b.run(0, "plugin", "install", guest(t, "mediator", "1"))
	b.start()
	b.post(numbered(250)...)
	p := b.openConsole()

	p.run(b, "a mediator's calls, errors, restarts and time", func(*testing.T) {
		b.request(http.StatusOK, http.MethodPost, "/services/Mediated", "x")
		b.request(http.StatusInternalServerError, http.MethodPost, "/services/Mediated", "x", "X-Do", "fail")
		p.click("Plugins")
		p.seeIn(".plugin", "guest", "2 calls · 1 error · 0 restarts", "s a call")
		p.photograph("busy-plugins")
	})

	p.run(b, "a depth that is only a floor", func(*testing.T) {
		p.click("Overview")
		p.seeIn(".figures > div", "Waiting", "≥ 2")
		p.click("orders")
		p.seeIn(".page-head", "≥ 2")
		p.seeIn(".chart", "Depth", "at least 2", "There may be more")
		p.holds(`document.querySelector('.plot .floor')`)
		p.photograph("floor-store")
	})
}
