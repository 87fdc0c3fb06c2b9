package core

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/esb/esb/core/internal/action"
	"github.com/esb/esb/core/internal/artifact"
	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/sdk"
)

// processorDrain is how long attempts in flight may take to finish. It leaves some of a stop's time
// for the requests in progress.
const processorDrain = 20 * time.Second

// processor is a message processor with its policy, and its loop once it runs.
type processor struct {
	artifact.Processor
	policy sdk.Processor
	loop   *delivery.Loop
}

// makeProcessors makes all the policies or none, and starts nothing.
func makeProcessors(definitions []artifact.Processor) ([]*processor, error) {
	var made []*processor
	for _, d := range definitions {
		policy, err := d.Plugin.NewProcessor(d.Params)
		if err != nil {
			forget(made)
			return nil, fmt.Errorf("processor %q: %w", d.Name, err)
		}
		made = append(made, &processor{Processor: d, policy: policy})
	}
	return made, nil
}

// forget lets plugins forget the policies of processors that do not run.
func forget(processors []*processor) {
	for _, p := range processors {
		if closer, ok := p.policy.(io.Closer); ok {
			_ = closer.Close() // a policy keeps nothing that could be lost
		}
	}
}

// startProcessors runs each in place of any stopped one with its name.
func (s *Server) startProcessors(processors []*processor) error {
	for _, p := range processors {
		latency := s.latency.WithLabelValues(p.Name)
		loop, err := delivery.Start(delivery.Config{
			Name: p.Name, Store: p.Store, Source: s.stores.Get(p.Store).Store, Shared: s.stateKeeper(p.Store), Processor: p.policy, Params: p.CoreParams,
			Actions: &action.Actions{Processor: p.Name, Store: p.Store, Params: p.CoreParams, Inbound: p.Inbound, Enter: s.enterEnv, Stores: s.stores},
			States:  s.states, MaxBody: s.settings.MaxBody, Logger: s.logger, Key: store.OrderingKey(s.enterEnv, p.Key), TTL: p.TTL,
			Expire:  func(ctx context.Context, r *sdk.Record) error { return s.stores.Park(ctx, p.FailStore(), p.Store, r) },
			Observe: func(d time.Duration) { latency.Observe(d.Seconds()) },
		})
		if err != nil {
			return fmt.Errorf("start processor %q: %w", p.Name, err)
		}
		s.mu.Lock()
		s.processors[p.Name] = &processor{Processor: p.Processor, policy: p.policy, loop: loop}
		s.mu.Unlock()
	}
	return nil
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

// stateKeeper returns nil unless a store shares its processors' states between nodes.
func (s *Server) stateKeeper(store string) sdk.StateKeeper {
	source := s.stores.Get(store)
	if source == nil || source.IsSource() || !slices.Contains(source.Plugin.Capabilities, sdk.KeepsState) {
		return nil
	}
	keeper, _ := source.Store.(sdk.StateKeeper)
	return keeper
}
