package admin

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/sdk"
)

// historyOf returns the history of so many samples. The functions are told which is being taken, from 0 at the start.
func historyOf(t *testing.T, samples int, stores func(int) []Store, processors func(int) []Processor) (h adminapi.History) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		turn := func() int { return int(time.Since(began) / sampleEvery) }
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		api := Watch(ctx, Options{
			Token:      testToken,
			Stores:     func() []Store { return stores(turn()) },
			Processors: func() []Processor { return processors(turn()) },
		})
		time.Sleep(time.Duration(samples)*sampleEvery + time.Second)
		h = decode[adminapi.History](t, ask(api, "GET /history"))
	})
	return h
}

func TestAStoresHistoryMarksFloorsAndWhatIsUnknown(t *testing.T) {
	h := historyOf(t, 5, func(turn int) []Store {
		orders := ordersWith(sdk.Depth{Messages: 400, AtLeast: turn == 1})
		orders.Accepted = 1000 + 10*int64(turn)
		orders.Stored = 5 * int64(turn)
		switch turn {
		case 2:
			orders.Counter = shelf{err: sdk.ErrUnavailable}
		case 3:
			orders = Store{Name: "orders", Unconfigured: true}
		}
		return []Store{orders, browsable("exact", shelf{})}
	}, func(int) []Processor { return nil })

	orders := h.Stores["orders"]
	got := fmt.Sprint(orders.Depth, orders.DepthAtLeast, orders.Accepted, orders.Stored)
	if want := "[400 -1 -1 400 400] [true false false false false] [2 2 -1 -1 2] [1 1 -1 -1 1]"; got != want {
		t.Errorf(" got %s\nwant %s", got, want)
	}
	if floors := h.Stores["exact"].DepthAtLeast; floors != nil {
		t.Errorf("a store with no floor has %v", floors)
	}
}

func TestAReloadMakesNoSpikeInAProcessorsRates(t *testing.T) {
	before, after := &lever{}, &lever{}
	h := historyOf(t, 5, func(int) []Store { return nil }, func(turn int) []Processor {
		loop := before
		switch {
		case turn == 0:
			return nil
		case turn >= 3:
			loop = after
			turn += 1000
		}
		loop.status = delivery.Status{Delivered: 10 * int64(turn), Dropped: 5 * int64(turn)}
		return []Processor{{Name: "p", Loop: loop}}
	})
	p := h.Processors["p"]
	if got, want := fmt.Sprint(p.Delivered, p.Dropped), "[-1 2 -1 2 2] [-1 1 -1 1 1]"; got != want {
		t.Errorf(" got %s\nwant %s", got, want)
	}
}
