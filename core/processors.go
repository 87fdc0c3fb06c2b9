package core

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/esb/esb/core/internal/admin"
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/load"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

// processorDrain is how long attempts in flight may take to finish. It leaves some of a stop's time
// for the requests in progress.
const processorDrain = 20 * time.Second

// processor is a message processor, or an inbound endpoint on a broker. Both run a delivery loop.
type processor struct {
	fingerprint config.Fingerprint
	// shown and config lack what only a start gives them.
	shown  admin.Processor
	config delivery.Config
	origin string
	// defers is set if the processor's store, or this node for it, can defer messages.
	defers bool
	// openSource is nil for a message processor, which reads a store.
	openSource func(context.Context) (sdk.Source, error)

	// source is set by the preparing, and loop by the start.
	source sdk.Source
	loop   *delivery.Loop
}

func (r *Runner) newProcessor(d load.Processor) *processor {
	return &processor{
		fingerprint: d.Fingerprint(),
		origin:      d.Plugin.Origin,
		shown: admin.Processor{
			Name: d.Name, Class: d.Plugin.Name, Store: d.Store, FailStore: d.FailStore(),
			Description: d.Plugin.Description, Params: d.Params, Deferred: r.stores.Deferred(d.Store).Count,
		},
		config: delivery.Config{
			Name: d.Name, Store: d.Store, Processor: d.Policy, Params: d.CoreParams, TTL: d.TTL, Settings: d.Settings(),
			Actions: &delivery.FlowActions{Processor: d.Name, Store: d.Store, Params: d.CoreParams, Enter: r.enterEnv, Stores: r.stores},
			Key:     store.OrderingKey(r.enterEnv, d.Key),
			Gone:    r.stores.ForgetOriginal,
			Expire: func(ctx context.Context, record *sdk.Record) error {
				return r.stores.Park(ctx, d.FailStore(), d.Store, record)
			},
		},
	}
}

func (r *Runner) newInbound(d load.Source) *processor {
	actions := &delivery.InboundActions{Policy: d.Policy, Enter: r.enterEnv, Stores: r.stores}
	return &processor{
		fingerprint: d.Fingerprint,
		origin:      d.Plugin.Origin,
		shown: admin.Processor{
			Name: d.Name, Class: d.Plugin.Name + " inbound", FailStore: d.FailStore(), Inbound: true, Replay: actions.Replay,
			Description: d.Plugin.Description, Params: d.Params,
		},
		config: delivery.Config{
			Name: d.Name, Processor: d.Policy, Params: d.CoreParams, Actions: actions,
			Expire: func(ctx context.Context, record *sdk.Record) error { return r.stores.ParkInbound(ctx, d.Name, record) },
		},
		openSource: func(ctx context.Context) (sdk.Source, error) {
			dir, err := r.dir.Sub(datadir.StoresFolder, d.Plugin.Name)
			if err != nil {
				return nil, err
			}
			source, err := d.Plugin.OpenSource(ctx, sdk.TransportConfig{Name: d.Name, Params: d.Params, Dir: dir, Logger: r.logger.With("inbound", d.Name)})
			if err != nil {
				return nil, err
			}
			return r.stores.Inbound(d.Name, d.Plugin.Description, source), nil
		},
	}
}

// compareProcessors returns the running processors that must stop, and those that must start.
func (r *Runner) compareProcessors(set *load.Set, stores store.Config) (leaving, coming []*processor) {
	disturbed := r.stores.Disturbed(stores)
	defers := stores.DefersOnNode()
	reopened := map[string]bool{}
	for _, d := range set.Stores {
		reopened[d.Name] = r.stores.Reopens(d) || defers[d.Name] && slices.Contains(disturbed, d.Name+store.DeferredSuffix)
		defers[d.Name] = defers[d.Name] || d.DefersItself()
	}
	var wanted []*processor
	for _, d := range set.Processors {
		p := r.newProcessor(d)
		p.defers = defers[d.Store]
		wanted = append(wanted, p)
	}
	for _, d := range set.Sources {
		wanted = append(wanted, r.newInbound(d))
	}
	unwanted := maps.Clone(r.processors)
	for _, p := range wanted {
		running := r.processors[p.shown.Name]
		if running != nil && running.fingerprint == p.fingerprint && running.defers == p.defers && !reopened[p.shown.Store] {
			delete(unwanted, p.shown.Name)
		} else {
			coming = append(coming, p)
		}
	}
	return slices.Collect(maps.Values(unwanted)), coming
}

func (r *Runner) openSources(ctx context.Context, processors []*processor) error {
	for _, p := range processors {
		if p.openSource == nil {
			continue
		}
		source, err := p.openSource(ctx)
		if err != nil {
			return fmt.Errorf("open inbound endpoint %q: %w", p.shown.Name, err)
		}
		p.source = source
	}
	return nil
}

// closeSources only logs a failure: what a source has not had acknowledged comes again.
func (r *Runner) closeSources(processors []*processor) {
	var closing sync.WaitGroup
	for _, p := range processors {
		if p.source == nil {
			continue
		}
		closing.Go(func() {
			if err := p.source.Close(); err != nil {
				r.logger.Warn("an inbound endpoint did not close cleanly", "name", p.shown.Name, "error", err)
			}
		})
	}
	closing.Wait()
}

// startProcessors runs each in place of any stopped one with its name. Loading has checked all that
// a start does, so a failure is a fault of esb's, and ends it.
func (r *Runner) startProcessors(processors []*processor) error {
	for _, p := range processors {
		loop, err := delivery.Start(r.loopConfig(p))
		if err != nil {
			r.fail(err)
			return err
		}
		// Others may be reading the stopped one.
		started := *p
		started.loop = loop
		started.shown.Loop = loop
		if explainer, explains := p.config.Processor.(sdk.Explainer); explains {
			started.shown.OnFailure = explainer.OnFailure()
		}
		r.mu.Lock()
		r.processors[p.shown.Name] = &started
		r.mu.Unlock()
	}
	return nil
}

func (r *Runner) loopConfig(p *processor) delivery.Config {
	c := p.config
	if p.source != nil {
		c.Source = p.source
	} else {
		open := r.stores.Get(c.Store)
		c.Source = open
		c.Counter = open.Counter
		c.Shared = open.StateKeeper
	}
	if p.defers {
		c.Deferred = r.stores.Deferred(c.Store)
	}
	c.FailStore = p.shown.FailStore
	c.Track = r.track
	c.Tracer = r.tracer
	c.States = r.states
	c.Memory = r.memory
	c.Logger = r.logger
	latency := r.latency.WithLabelValues(c.Name)
	c.Observe = func(d time.Duration) { latency.Observe(d.Seconds()) }
	return c
}

func stopProcessors(ctx context.Context, processors []*processor) error {
	ctx, cancel := context.WithTimeout(ctx, processorDrain)
	defer cancel()
	errs := make([]error, len(processors))
	var stopping sync.WaitGroup
	for i, p := range processors {
		stopping.Go(func() { errs[i] = p.loop.Stop(ctx) })
	}
	stopping.Wait()
	return errors.Join(errs...)
}

func (r *Runner) runningProcessors() []*processor {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.processors))
}

// stateKeeper returns nil unless a store shares its processors' states between nodes.
func (r *Runner) stateKeeper(store string) sdk.StateKeeper {
	open := r.stores.Get(store)
	if open == nil {
		return nil
	}
	return open.StateKeeper
}
