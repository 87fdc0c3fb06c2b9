package admin

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/internal/credential"
	"github.com/esb/esb/sdk"
)

// Processor is a running message processor, or an inbound endpoint on a broker.
type Processor struct {
	Name, Class, Store, FailStore string
	// Inbound marks an inbound endpoint. It has no Store, and Replay mediates one of its messages again.
	Inbound bool
	Replay  func(context.Context, *sdk.Record) error
	// Description and Params are its plugin's, or for an inbound endpoint its source's.
	Description sdk.Description
	Params      sdk.Params
	Loop        Loop
	// Deferred counts the messages that wait for the processor in its store, or for it on this node.
	// Only the Deferred and NextDue of its answer are used. It is nil for an inbound endpoint.
	Deferred func(context.Context) (sdk.Depth, error)
}

// Loop is the part of [delivery.Loop] that an operator drives.
type Loop interface {
	Activate() error
	Pause(reason string) error
	Deactivate(reason string) error
	Status() delivery.Status
	delivery.Holder
	Unblock()
}

var _ Loop = (*delivery.Loop)(nil)

func activate(l Loop) error   { return l.Activate() }
func pause(l Loop) error      { return l.Pause("paused by an operator") }
func deactivate(l Loop) error { return l.Deactivate("deactivated by an operator") }

func (a *api) processor(r *http.Request) (Processor, error) {
	return named(r, "message processor", a.Processors(), func(p Processor) string { return p.Name })
}

func (a *api) listProcessors(r *http.Request) (any, error) {
	processors := a.Processors()
	list := make([]adminapi.Processor, len(processors))
	var counting sync.WaitGroup
	for i, p := range processors {
		counting.Go(func() { list[i] = p.describe(r.Context()) })
	}
	counting.Wait()
	slices.SortFunc(list, func(a, b adminapi.Processor) int { return strings.Compare(a.Name, b.Name) })
	return list, nil
}

func (a *api) showProcessor(r *http.Request) (any, error) {
	p, err := a.processor(r)
	if err != nil {
		return nil, err
	}
	return p.describe(r.Context()), nil
}

// change makes the route that changes a processor's state, and answers with the new one.
func (a *api) change(verb string, apply func(Loop) error) route {
	return func(r *http.Request) (any, error) {
		p, err := a.processor(r)
		if err != nil {
			return nil, err
		}
		a.Logger.Info("admin request", "action", verb, "processor", p.Name, "from", r.RemoteAddr)
		if err := apply(p.Loop); err != nil {
			status := http.StatusInternalServerError
			if errors.Is(err, sdk.ErrUnavailable) {
				status = http.StatusServiceUnavailable
			}
			return nil, refuse(status, "%s message processor %q: %s", verb, p.Name, credential.Mask(err.Error()))
		}
		return p.describe(r.Context()), nil
	}
}

func (p Processor) describe(ctx context.Context) adminapi.Processor {
	d := p.countDeferred(ctx)
	s := p.Loop.Status()
	w := waitsOf(s, d)
	out := adminapi.Processor{
		Name:          p.Name,
		Class:         p.Class,
		Store:         p.Store,
		State:         string(s.State),
		Reason:        credential.Mask(s.Reason),
		Since:         s.Since.UTC(),
		InFlight:      int64(s.InFlight),
		Delivered:     s.Delivered,
		Retried:       s.Retried,
		Parked:        s.Parked,
		Dropped:       s.Dropped,
		LastError:     credential.Mask(s.LastError),
		Inbound:       p.Inbound,
		BlockedBy:     s.Blocker,
		Failure:       failureOf(s.Failure, &credential.Known{}),
		FailStore:     p.FailStore,
		ReactivatesAt: s.ReactivatesAt.UTC(),
		Retrying:      w.retrying,
		NextAttempt:   w.nextAttempt.UTC(),
	}
	if d.counted {
		out.Deferred = &d.messages
	}
	if w.waiting.For != "" {
		out.Waiting = &adminapi.Waiting{Cause: string(w.waiting.For), Detail: credential.Mask(w.waiting.Detail), Until: w.waiting.Until.UTC()}
	}
	return out
}
