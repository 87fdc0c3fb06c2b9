package core

import "github.com/esb/esb/plugins/host"

// recordRun tells the plugins directory which configuration and plugins now run, for the check of
// `esb plugin install` and for `esb plugin ls`. The caller holds changing.
func (r *Runner) recordRun() {
	r.recorder.Secrets = host.SecretPaths(r.settings.Secrets)
	err := r.recorder.Record(r.current.plugins, r.settings.Config, r.settings.Data)
	if err != nil {
		// A read-only directory is a usual choice, so this is no warning.
		r.logger.Info("the plugins directory cannot note this configuration, so give `esb plugin install` --config", "error", err)
	}
}
