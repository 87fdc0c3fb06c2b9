package wasm

import (
	"sync"
	"testing"

	"github.com/esb/esb/sdk"
)

type deafMessage struct{ sdk.Message }

func (deafMessage) SetHeader(_, _ string) {}

func BenchmarkSetHeader(b *testing.B) {
	mediator := configure(b, load(b, goGuest(), Options{}), sdk.Params{"stamp": "esb"})
	b.ReportAllocs()
	for b.Loop() {
		if err := mediator.Mediate(b.Context(), deafMessage{}); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkLoadTenFromCache(b *testing.B) {
	options := Options{CacheDir: b.TempDir()}
	load(b, goGuest(), options)
	for b.Loop() {
		var loads sync.WaitGroup
		for range 10 {
			loads.Go(func() {
				m, err := Load(goGuest(), options)
				if err != nil {
					b.Error(err)
					return
				}
				m.Close()
			})
		}
		loads.Wait()
	}
}
