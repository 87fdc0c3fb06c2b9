package listener

import (
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/pool"
	"github.com/esb/esb/core/internal/traffic"
)

// KeepCounts gives each service that takes HTTP requests its counts, once all have been added.
func (s *Services) KeepCounts(held *pool.Holder) {
	for _, p := range s.proxies {
		if p.schemes != (schemes{}) {
			p.counts = traffic.CountsOf(held, traffic.Proxy, p.name)
		}
	}
	for _, a := range s.apis {
		a.counts = traffic.CountsOf(held, traffic.API, a.name)
	}
	for _, in := range s.Inbounds {
		in.counts = traffic.CountsOf(held, traffic.Inbound, in.Name)
	}
	if s.main().in != nil {
		s.mainCounts = traffic.CountsOf(held, traffic.Main, flow.MainSequence)
	}
}
