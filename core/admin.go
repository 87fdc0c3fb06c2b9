package core

import (
	"context"
	"net/http"
	"slices"

	"github.com/esb/esb/core/internal/admin"
	"github.com/esb/esb/core/internal/artifact"
	"github.com/esb/esb/core/internal/console"
	"github.com/esb/esb/core/internal/operate"
	"github.com/esb/esb/internal/adminapi"
)

// adminHandler shows the server to its operators.
func (s *Server) adminHandler(token string) http.Handler {
	options := admin.Options{
		Token: token, Ready: s.ready.Load, Logger: s.logger, Console: console.Handler(), Latency: s.latency, Counters: s.shared.Counters,
		Stores: s.listStores, Processors: s.listProcessors, Plugins: s.listPlugins,
		Flows:     func() adminapi.Flows { return s.config().set.Flows(s.stores.Has) },
		Artifacts: func() []adminapi.Artifact { return s.config().artifacts },
		Operate: func(ctx context.Context, order operate.Order, tell func(adminapi.Progress)) (adminapi.Progress, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(s.operating, cancel)()
			return s.desk.Run(ctx, order, tell)
		},
		Reveal: s.desk.Reveal, Forget: s.stores.Forget, Deploy: s.deploy, Undeploy: s.undeploy,
	}
	return admin.Watch(s.operating, options)
}

func (s *Server) newDesk() *operate.Desk {
	return &operate.Desk{Stores: s.stores, Processors: s.operated, Enter: s.enterEnv, Logger: s.logger, Settle: func() {
		s.changing.Lock()
		defer s.changing.Unlock()
	}}
}

func (s *Server) listStores() []admin.Store {
	var list []admin.Store
	parking := s.config().set.Parking()
	for _, o := range s.stores.List() {
		if o.IsMessageStore() {
			list = append(list, admin.Store{
				Name: o.Name, Description: o.Plugin.Description, Params: o.Params, Store: o.Store,
				Accepted: s.stores.Accepted(o.Name), Repeats: s.stores.Repeats(o.Name), Parking: o.Beside != "" || parking[o.Name],
			})
		}
	}
	for _, u := range s.stores.Unconfigured() {
		// A reload may have taken it away since it was listed above.
		list = slices.DeleteFunc(list, func(listed admin.Store) bool { return listed.Name == u.ShownName })
		list = append(list, admin.Store{
			Name: u.ShownName, Description: u.Plugin.Description, Params: u.Params, Store: u.Store,
			Parking: u.Beside != "", Unconfigured: true, Unreachable: u.Err,
		})
	}
	return list
}

func (s *Server) running() []*processor {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var list []*processor
	for _, p := range s.processors {
		list = append(list, p)
	}
	return list
}

func (s *Server) listProcessors() []admin.Processor {
	var list []admin.Processor
	for _, p := range s.running() {
		shown := admin.Processor{
			Name: p.Name, Class: p.Plugin.Name, Store: p.Store, FailStore: p.FailStore(), Inbound: p.Inbound.Name != "",
			Description: p.Plugin.Description, Params: p.Params, Loop: p.loop,
		}
		if source := s.stores.Get(p.Store); shown.Inbound && source != nil {
			shown.Description, shown.Params = source.Plugin.Description, source.Params
		}
		list = append(list, shown)
	}
	return list
}

func (s *Server) operated() []operate.Processor {
	var list []operate.Processor
	for _, p := range s.running() {
		list = append(list, operate.Processor{Name: p.Name, Store: p.Store, FailStore: p.FailStore(), Inbound: p.Inbound, Loop: p.loop})
	}
	return list
}

func (s *Server) listPlugins() []admin.Plugin {
	c := s.config()
	used := map[uint64]bool{}
	for _, d := range c.set.Stores {
		used[d.Plugin.Revision] = true
	}
	for _, u := range s.stores.Unconfigured() {
		used[u.Plugin.Revision] = true
	}
	for _, class := range c.set.Mediators {
		used[class.Revision] = true
	}
	var list []admin.Plugin
	for _, p := range c.host.List() {
		if p.Shadowed {
			continue
		}
		inUse := used[p.Revision] || slices.ContainsFunc(c.set.Processors, func(d artifact.Processor) bool { return d.Plugin.Revision == p.Revision })
		shown := admin.Plugin{Plugin: adminapi.Plugin{Description: p.Description, Origin: p.Origin, Wasm: p.Module != nil, InUse: inUse, Restarts: p.Restarts()}}
		if p.Module != nil {
			shown.Calls, shown.Busy = p.Module.Usage()
		}
		list = append(list, shown)
	}
	return list
}
