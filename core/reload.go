package core

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/esb/esb/core/internal/pool"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/core/internal/traffic"
)

// A start, a reload and a deployment all take these steps:
//
//  1. Load: find the plugins and build a generation. Nothing is opened.
//  2. Prepare: open all that can be open beside the running generation.
//  3. Switch: stop the processors that have changed, open the changed stores again, make the new
//     generation the current one, and start what is new.
//  4. Retire: once the old generation's last request or attempt has ended, close what only it had.
//
// A failure before the new generation is current leaves the old one running as it was.

const (
	// stallAfter is how long a change of the stores may take before /readyz says so.
	stallAfter = 2 * time.Second
	// pruneTimeout bounds the taking away of the stores that only old generations had.
	pruneTimeout = 2 * time.Minute
)

var errStopping = errors.New("the server is stopping")

// Reload runs the configuration and the plugins as they are now, or else changes nothing. It logs
// which it was, and returns the findings in either case. Requests and attempts in progress finish
// under the old configuration, and what has not changed goes on undisturbed.
func (r *Runner) Reload() ([]Finding, error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	return r.reload()
}

func (r *Runner) reload() (findings []Finding, err error) {
	r.watcher.look()
	err = r.replace(func(next *generation) (err error) {
		findings, err = r.loadFiles(r.running, next)
		return err
	})
	r.reloadFailed.Store(err != nil)
	r.awaitsOperator = errors.Is(err, store.ErrBorrowed)
	if err != nil {
		r.logger.Error("not reloaded; the configuration that was running goes on", "error", err)
		return findings, err
	}
	r.logger.Info("reloaded", "artifacts", r.current.Summary())
	return findings, nil
}

// replace runs the configuration that load gives a new generation. The caller holds changing.
func (r *Runner) replace(load func(next *generation) error) error {
	if r.running.Err() != nil {
		return errStopping
	}
	plugins, err := r.current.plugins.Rescan()
	if err != nil {
		return err
	}
	next := r.newGeneration(plugins)
	if err := load(next); err != nil {
		r.discard(next)
		return err
	}
	return r.run(r.running, next)
}

// loadFiles loads the configuration's files, with the deployments laid over them.
func (r *Runner) loadFiles(ctx context.Context, next *generation) ([]Finding, error) {
	loaded := loadDeployed(ctx, r.settings, next.plugins, next.held)
	if ctx.Err() != nil {
		return nil, errStopping
	}
	// A refused configuration is followed too, since a file that it lacks may yet appear.
	r.watcher.follow(slices.Concat(loaded.files, r.settings.tlsPaths()))
	if r.settings.Report != nil {
		r.settings.Report(loaded.findings)
	}
	next.Config = loaded.config
	if next.Config == nil {
		return loaded.findings, InvalidError{loaded.findings}
	}
	return loaded.findings, nil
}

// run takes a loaded generation through the other three steps, or closes it.
func (r *Runner) run(ctx context.Context, next *generation) error {
	old := r.current
	var c change
	err := r.prepare(ctx, next, &c)
	if err == nil {
		err = r.switchTo(ctx, next, &c)
	}
	if r.current != next {
		closeUnused(c.ports)
		r.closeSources(c.coming)
		r.discard(next)
	} else if old != nil {
		r.retire(old)
	}
	return err
}

// change is what has been prepared for a switch.
type change struct {
	stores store.Config
	ports  []inboundPort
	// leaving are the running processors that must stop, and coming those that must start.
	leaving, coming []*processor
}

func (r *Runner) prepare(ctx context.Context, next *generation, c *change) error {
	ctx, cancel := context.WithTimeoutCause(ctx, store.OpenTimeout, fmt.Errorf("a plugin did not answer within %v", store.OpenTimeout))
	defer cancel()
	if err := r.prepareTLS(next); err != nil {
		return err
	}
	if err := r.checkKeySets(ctx, next); err != nil {
		return err
	}
	c.stores = next.stores()
	if err := r.stores.Refuses(ctx, c.stores); err != nil {
		return err
	}
	c.leaving, c.coming = r.compareProcessors(next.set, c.stores)
	if err := r.checkOperator(c); err != nil {
		return err
	}
	var err error
	c.ports, err = r.openInbounds(next.set.Services.Inbounds)
	if err != nil {
		return err
	}
	err = next.held.Open(ctx, pool.Env{Data: r.dir, Logger: r.logger})
	if err == nil {
		err = r.openSources(ctx, c.coming)
	}
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("%w: %w", context.Cause(ctx), err)
	}
	return err
}

// checkOperator refuses a change that would cut short, or disturb, an operator's work on a store.
func (r *Runner) checkOperator(c *change) error {
	disturbed := r.stores.Disturbed(c.stores)
	for _, p := range slices.Concat(c.leaving, c.coming) {
		disturbed = append(disturbed, p.shown.Store, p.shown.Store+store.DeferredSuffix)
	}
	for _, name := range disturbed {
		if r.operator.Busy(name) {
			return fmt.Errorf("the change concerns the store %q, whose messages %w", name, store.ErrBorrowed)
		}
	}
	return nil
}

func (r *Runner) switchTo(ctx context.Context, next *generation, c *change) error {
	// An old loop has given all its messages back before its successor takes any, which keeps their
	// order. A stop cuts none of its attempts short.
	if err := stopProcessors(context.WithoutCancel(ctx), c.leaving); err != nil {
		r.logger.Warn("a processor did not stop cleanly for the reload", "error", err)
	}
	if err := r.changeStores(ctx, next, c.stores); err != nil {
		return errors.Join(err, r.startProcessors(c.leaving))
	}
	r.closeSources(c.leaving)
	isStart := r.current == nil
	r.makeCurrent(next, c)
	r.recordRun()
	// Deployments that an edit of the files has overtaken are forgotten.
	if err := next.deployments.Save(); err != nil {
		r.logger.Error("the list of deployed artifacts was not brought up to date", "error", err)
	}
	// The listeners come before the processors, whose backend may be an API of this very server.
	if isStart {
		r.beginServing()
	}
	r.serveInbounds(c.ports, next.set.Services.Inbounds)
	err := r.startProcessors(c.coming)
	r.runTasks(next.set.Tasks)
	r.report(next.set)
	r.warnOfExpiries()
	next.fetchKeySets()
	return err
}

func (r *Runner) changeStores(ctx context.Context, next *generation, stores store.Config) error {
	stalling := make(chan struct{})
	timer := time.AfterFunc(stallAfter, func() {
		r.stalled.Store(true)
		close(stalling)
	})
	err := r.stores.Change(ctx, stores, func() { r.discard(next) })
	if !timer.Stop() {
		<-stalling
		r.stalled.Store(false)
	}
	return err
}

func (r *Runner) makeCurrent(next *generation, c *change) {
	next.handler = r.newHandler(next)
	next.counts = pool.All[*traffic.Counts](next.held)
	r.tls.Store(next.tls)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current = next
	for _, p := range c.leaving {
		if !next.set.HasProcessor(p.shown.Name) {
			delete(r.processors, p.shown.Name)
			r.latency.DeleteLabelValues(p.shown.Name)
		}
	}
}

// discard closes a generation that will not run.
func (r *Runner) discard(refused *generation) {
	if err := refused.close(); err != nil {
		r.logger.Debug("a plugin of a refused configuration did not end cleanly", "error", err)
	}
}

// retire closes a generation after its last user. The last to retire takes away the stores that only old ones had.
func (r *Runner) retire(old *generation) {
	r.unretired++
	r.retiring.Go(func() {
		old.users.Wait()
		r.changing.Lock()
		r.unretired--
		if r.unretired == 0 && !r.stopped {
			ctx, cancel := context.WithTimeout(r.running, pruneTimeout)
			r.stores.Prune(ctx)
			cancel()
		}
		r.changing.Unlock()
		if err := old.close(); err != nil {
			r.logger.Warn("a replaced plugin did not end cleanly", "error", err)
		}
	})
}
