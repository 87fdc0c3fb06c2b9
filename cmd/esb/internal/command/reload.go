package command

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/esb/esb/core"
	"github.com/esb/esb/plugins"
)

const retryRefusedEvery = 2 * time.Second

// reloader gives a running server its configuration and plugins as they are now.
type reloader struct {
	*program
	paths   []string
	data    string
	logger  *slog.Logger
	watcher *watcher
	server  *core.Server
	// mu is held while the configuration changes, which a deployment does too. It guards host.
	mu   sync.Mutex
	host *plugins.Host
	// refused is set while the last load has failed.
	refused bool
	// retiring waits for the hosts of earlier configurations.
	retiring sync.WaitGroup
}

// reload changes nothing unless all is well, and logs which it was.
func (r *reloader) reload(ctx context.Context) {
	r.watcher.look()
	if err := r.try(ctx); err != nil {
		r.logger.Error("not reloaded; the configuration that was running goes on", "error", err)
	}
}

// poll reloads after a change. A configuration that was refused is also tried again now and then,
// since what it lacks may be a file that is not watched yet.
func (r *reloader) poll(ctx context.Context) {
	if r.watcher.changed() {
		r.reload(ctx)
	} else if r.refused && time.Since(r.watcher.lookedAt) > retryRefusedEvery {
		r.watcher.lookedAt = time.Now()
		r.mu.Lock()
		config, _ := core.LoadDeployed(r.paths, r.data, r.host)
		if r.mu.Unlock(); config != nil {
			r.reload(ctx)
			r.refused = false
		}
	}
}

func (r *reloader) try(ctx context.Context) error {
	r.refused = false
	return r.withPlugins(func(host *plugins.Host) (<-chan struct{}, error) {
		config, findings := core.LoadDeployed(r.paths, r.data, host)
		r.noteFindings(findings)
		if r.refused = config == nil; r.refused {
			return nil, invalid(findings)
		}
		retired, err := r.server.Reload(ctx, config)
		if err == nil {
			r.watcher.follow(config.Files())
			r.logger.Info("reloaded", "artifacts", config.Summary())
		}
		return retired, err
	})
}

// withPlugins is [core.Settings].WithPlugins.
func (r *reloader) withPlugins(use func(*plugins.Host) (<-chan struct{}, error)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	next, err := r.host.Rescan()
	if err != nil {
		return err
	}
	retired, err := use(next)
	if err != nil {
		_ = next.Close() // the server has closed what it opened
		return err
	}
	old := r.host
	r.host = next
	r.retiring.Go(func() {
		<-retired
		if err := old.Close(); err != nil {
			r.logger.Warn("a replaced plugin did not end cleanly", "error", err)
		}
	})
	return nil
}

// close ends all plugins, once the server has stopped and so reported on its stores.
func (r *reloader) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = r.host.Close()
	r.retiring.Wait()
}
