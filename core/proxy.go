package core

import "github.com/esb/esb/core/internal/endpoint"

// readProxy reads --proxy, and for "env" the variables. A reload changes neither.
func (r *Runner) readProxy() error {
	var err error
	r.proxy, err = endpoint.ParseProxy(r.settings.Proxy)
	if err != nil {
		return badSetting("--proxy: %w", err)
	}
	if r.proxy != nil {
		plain, secure := r.proxy.Describe()
		r.logger.Info("proxies for backends", "http_proxy", plain, "https_proxy", secure)
	}
	return nil
}
