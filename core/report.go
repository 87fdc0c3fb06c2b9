package core

import (
	"maps"
	"slices"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/load"
)

// report logs what a configuration runs.
func (r *Runner) report(set *load.Set) {
	for _, d := range set.Stores {
		r.logger.Info("message store", "name", d.Name, "class", d.Plugin.Name, "origin", d.Plugin.Origin)
	}
	for _, name := range slices.Sorted(maps.Keys(set.Mediators)) {
		r.logger.Info("mediator", "class", name, "version", set.Mediators[name].Version, "origin", set.Mediators[name].Origin)
	}
	for _, name := range slices.Sorted(maps.Keys(r.processors)) {
		p := r.processors[name]
		status := p.loop.Status()
		attrs := []any{"name", name, "class", p.shown.Class, "origin", p.origin, "store", p.shown.Store, "state", status.State}
		if status.State == delivery.Active {
			r.logger.Info("message processor", attrs...)
		} else {
			r.logger.Warn("message processor delivers nothing until `esb processor activate`", append(attrs, "reason", status.Reason)...)
		}
	}
	r.warnOfTracingChanges()
	for _, path := range set.Services.Paths() {
		r.logger.Info("serving", "path", path)
	}
	if names := set.Services.SecureOnly(); names != nil && r.settings.HTTPS == "" {
		r.logger.Warn("some services are offered only over HTTPS; start with --https to reach them", "services", names)
	}
}

func (r *Runner) reportReady() {
	var addresses []any
	for _, port := range append(r.ports[:len(r.ports):len(r.ports)], r.admin) {
		if port != nil {
			addresses = append(addresses, port.Name, port.Addr())
		}
	}
	r.logger.Info("ready", addresses...)
}
