package core

import (
	"net/http"
	"slices"

	"github.com/esb/esb/core/internal/admin"
	"github.com/esb/esb/core/internal/console"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/sdk"
)

// routeAdmin is the admin listener's handler from before the stores open, so that a slow start is not silent.
func (r *Runner) routeAdmin(w http.ResponseWriter, req *http.Request) {
	if api := r.adminAPI.Load(); api != nil {
		(*api).ServeHTTP(w, req)
		return
	}
	admin.Starting().ServeHTTP(w, req)
}

// serveAdmin shows the server to its operators, which ends the start.
func (r *Runner) serveAdmin() (err error) {
	token := r.settings.AdminToken
	if token == "" {
		token, err = r.dir.Token()
	}
	if err != nil {
		return err
	}
	if r.admin != nil {
		r.adminAPI.Store(new(admin.Watch(r.running, r.adminOptions(token))))
	}
	r.reportReady()
	return nil
}

func (r *Runner) adminOptions(token string) admin.Options {
	return admin.Options{
		Token:            token,
		DataDir:          r.dir.Path(),
		Ready:            func() bool { return r.running.Err() == nil && !r.stalled.Load() },
		Stores:           r.listStores,
		Processors:       r.listProcessors,
		Plugins:          r.listPlugins,
		Flows:            func() adminapi.Flows { return r.look().set.Flows(r.stores.Has) },
		Artifacts:        func() []adminapi.Artifact { return r.look().artifacts },
		Certificates:     r.listCertificates,
		Operate:          r.operator.Run,
		SetProgress:      r.operator.SetProgress,
		Reveal:           r.operator.Reveal,
		Originals:        r.stores.Originals(),
		Forget:           r.stores.Forget,
		Reload:           r.reloadForOperator,
		Deploy:           r.deploy,
		Undeploy:         r.undeploy,
		Tracker:          r.tracker,
		Tracer:           r.tracer,
		Console:          console.Handler(),
		Latency:          r.latency,
		Requests:         r.listCounts,
		LastReloadWorked: func() bool { return !r.reloadFailed.Load() },
		LostLogLines:     r.settings.LostLogLines,
		Counters:         r.shared.Counters,
		Memory:           r.memory,
		Logger:           r.logger,
	}
}

func (r *Runner) newOperator() *admin.Operator {
	return &admin.Operator{Stores: r.stores, Processors: r.listProcessors, Enter: r.enterEnv, Logger: r.logger, Running: r.running, Track: r.track, Settle: func() {
		r.changing.Lock()
		defer r.changing.Unlock()
	}}
}

func (r *Runner) listStores() []admin.Store {
	var list []admin.Store
	parking := r.look().set.Parking()
	for _, o := range r.stores.List() {
		shown := admin.Store{
			Name: o.Name, Description: o.Plugin.Description, Params: o.Params, Capabilities: o.Capabilities,
			Accepted: r.stores.Accepted(o.Name), Repeats: r.stores.Repeats(o.Name), Refusal: o.Refusal(),
			Parking: o.Beside != "" || parking[o.Name] || r.stores.ParkedIn(o.Name),
		}
		shown.RefusedFull, shown.RefusedAway = r.stores.Refused(o.Name)
		shown.LastRefused = r.stores.LastRefused(o.Name)
		shown.Stored = r.stores.Stored(o.Name)
		shown.DeferredOf = o.DeferredOf
		shown.PluginTrouble = r.pluginTrouble(o.Plugin.Description)
		list = append(list, shown)
	}
	for _, u := range r.stores.Unconfigured() {
		// A reload may have taken it away since it was listed above.
		list = slices.DeleteFunc(list, func(listed admin.Store) bool { return listed.Name == u.ShownName })
		list = append(list, admin.Store{
			Name: u.ShownName, Description: u.Plugin.Description, Params: u.Params, Capabilities: u.Capabilities,
			Parking: u.Beside != "", Unconfigured: true, Unreachable: u.Err,
		})
	}
	return list
}

func (r *Runner) listProcessors() []admin.Processor {
	var list []admin.Processor
	for _, p := range r.runningProcessors() {
		shown := p.shown
		shown.PluginTrouble = r.pluginTrouble(shown.Description)
		list = append(list, shown)
	}
	return list
}

func (r *Runner) pluginTrouble(d sdk.Description) error {
	current := r.look()
	if current == nil {
		return nil
	}
	plugin, found := current.plugins.Find(d.Kind, d.Name)
	if !found {
		return nil
	}
	return plugin.Trouble()
}

func (r *Runner) listPlugins() []admin.Plugin {
	c := r.look()
	used := map[uint64]bool{}
	for _, d := range c.set.Stores {
		used[d.Plugin.Revision] = true
	}
	for _, u := range r.stores.Unconfigured() {
		used[u.Plugin.Revision] = true
	}
	for _, class := range c.set.Mediators {
		used[class.Revision] = true
	}
	for _, class := range c.set.Transports {
		used[class.Revision] = true
	}
	for _, p := range c.set.Processors {
		used[p.Plugin.Revision] = true
	}
	var list []admin.Plugin
	for _, p := range c.plugins.List() {
		if p.Shadowed {
			continue
		}
		shown := admin.Plugin{Description: p.Description, Origin: p.Origin, Wasm: p.Module != nil, InUse: used[p.Revision], Restarts: p.Restarts()}
		if usage := p.Usage(); shown.InUse || usage.Calls > 0 {
			shown.Usage = &adminapi.Usage{Calls: usage.Calls, Errors: usage.Errors, Seconds: usage.Busy.Seconds()}
		}
		list = append(list, shown)
	}
	return list
}
