package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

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
	Replay  func(context.Context, *sdk.Record) (delivery.Result, error)
	// Description and Params are its plugin's, or for an inbound endpoint its source's.
	Description sdk.Description
	Params      sdk.Params
	Loop        Loop
	// OnFailure is what the processor says becomes of a message that keeps failing, if it says.
	OnFailure string
	// PluginTrouble is why its plugin's process takes no calls, or nil.
	PluginTrouble error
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
	stores := a.Stores()
	var counting sync.WaitGroup
	for i, p := range processors {
		counting.Go(func() { list[i] = a.describeProcessor(r.Context(), p, stores) })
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
	return a.describeProcessor(r.Context(), p, a.Stores()), nil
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
		return a.describeProcessor(r.Context(), p, a.Stores()), nil
	}
}

func (a *api) describeProcessor(ctx context.Context, p Processor, stores []Store) adminapi.Processor {
	f := processorFacts{Processor: p}
	var counting sync.WaitGroup
	counting.Go(func() { f.deferred = p.countDeferred(ctx) })
	// A processor that waits for messages cannot tell an empty store from one that hangs.
	if i := slices.IndexFunc(stores, func(s Store) bool { return s.Name == p.Store }); i >= 0 && !p.Inbound {
		f.store = a.counts.recent(ctx, stores[i])
	}
	counting.Wait()
	f.status = p.Loop.Status()
	f.now = time.Now()
	if f.blockerHasLeft() {
		f.status.Blocker = ""
		f.status.Failure = nil
		f.status.Reason = delivery.BlockerLeft
	}
	return f.describe()
}

// blockerHasLeft notices a message that was taken by other hands than an operator's of this node.
func (f processorFacts) blockerHasLeft() bool {
	// A broker may not count a message that is on its way back to it.
	const settled = 10 * time.Second
	empty := f.store.counted && f.store.Messages == 0 && !f.store.AtLeast && f.deferred.counted && f.deferred.messages == 0
	return f.status.Blocker != "" && empty && f.store.began.Sub(f.status.Since) > settled
}

func (p Processor) onFailure() string {
	if p.OnFailure != "" {
		return credential.Mask(p.OnFailure)
	}
	return fmt.Sprintf("The plugin %s decides for each message, and does not say how.", p.Class)
}

func (f processorFacts) describe() adminapi.Processor {
	p := f.Processor
	s := f.status
	d := f.deferred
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
		OnFailure:     p.onFailure(),
		Health:        f.health(),
	}
	if !s.Sending.Since.IsZero() {
		out.Sending = &adminapi.Sending{ID: s.Sending.ID, Since: s.Sending.Since.UTC()}
	}
	if d.counted {
		out.Deferred = &d.messages
	}
	if w.waiting.For != "" {
		out.Waiting = &adminapi.Waiting{Cause: string(w.waiting.For), Detail: credential.Mask(w.waiting.Detail), Until: w.waiting.Until.UTC()}
	}
	return out
}
