package admin

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/sdk"
)

// countTimeout keeps a store that is away from holding up the list, which is when it is needed most.
const countTimeout = 2 * time.Second

// Store is a message store.
type Store struct {
	Name        string
	Description sdk.Description
	Params      sdk.Params
	store.Capabilities
	Accepted int64
	// Stored is those of Accepted that flows wrote.
	Stored  int64
	Repeats int64
	// RefusedFull and RefusedAway count the writes that failed.
	RefusedFull, RefusedAway int64
	Parking                  bool
	// Refusal is why the latest write failed, if it did.
	Refusal error
	// LastRefused is the latest write that did, or nil.
	LastRefused *store.RefusedWrite
	// DeferredOf names the store whose deferred messages wait in this one.
	DeferredOf string
	// PluginTrouble is why its plugin's process takes no calls, or nil.
	PluginTrouble error
	// Unconfigured is set for a store that the configuration no longer has.
	Unconfigured bool
	// Unreachable is why such a store cannot be opened. It then has no capabilities.
	Unreachable error
}

func (a *api) store(r *http.Request) (Store, error) {
	if name := r.PathValue("name"); a.Reveal != nil && strings.HasSuffix(name, store.FailedSuffix) {
		a.Reveal(r.Context(), name)
	}
	return named(r, "message store", a.Stores(), func(s Store) string { return s.Name })
}

func (a *api) listStores(r *http.Request) (any, error) {
	stores := a.Stores()
	list := make([]adminapi.Store, len(stores))
	readers := a.readers()
	var counting sync.WaitGroup
	for i, s := range stores {
		counting.Go(func() { list[i] = a.describeStore(r.Context(), s, readers) })
	}
	counting.Wait()
	slices.SortFunc(list, func(a, b adminapi.Store) int { return strings.Compare(a.Name, b.Name) })
	return list, nil
}

func (a *api) showStore(r *http.Request) (any, error) {
	s, err := a.store(r)
	if err != nil {
		return nil, err
	}
	return a.describeStore(r.Context(), s, a.readers()), nil
}

// forgetStore answers with the store as it was.
func (a *api) forgetStore(r *http.Request) (any, error) {
	s, err := a.store(r)
	if err != nil {
		return nil, err
	}
	was := a.describeStore(r.Context(), s, a.readers())
	if err := a.Forget(s.Name); err != nil {
		return nil, refuse(statusOf(err), "%v", err)
	}
	a.Logger.Info("admin request", "action", "forget", "store", s.Name, "class", was.Class, "from", r.RemoteAddr)
	return was, nil
}

func (a *api) describeStore(ctx context.Context, s Store, readers map[string][]delivery.State) adminapi.Store {
	c := a.counts.fresh(ctx, s)
	out := s.describe(c)
	out.Health = storeFacts{Store: s, count: c, readers: readers[cmp.Or(s.DeferredOf, s.Name)], now: time.Now()}.health()
	return out
}

// readers returns the states of the processors that deliver each store's messages, by the store's name.
func (a *api) readers() map[string][]delivery.State {
	if a.Processors == nil {
		return nil
	}
	states := map[string][]delivery.State{}
	for _, p := range a.Processors() {
		if !p.Inbound {
			states[p.Store] = append(states[p.Store], p.Loop.Status().State)
		}
	}
	return states
}

func (s Store) describe(c count) adminapi.Store {
	out := adminapi.Store{
		Name:         s.Name,
		Class:        s.Description.Name,
		Capabilities: append([]sdk.Capability{}, s.Description.Capabilities...),
		Parameters:   s.maskedParams(),
		Accepted:     s.Accepted,
		Stored:       s.Stored,
		Error:        c.failure,
		Parking:      s.Parking,
		Unconfigured: s.Unconfigured,
	}
	if c.counted {
		out.Depth = &c.Messages
		out.DepthAtLeast = c.AtLeast
		out.Deferred = c.Deferred
		out.Warning = s.maskSecrets(c.Warning)
	}
	// A broker may let esb count a queue that it may not write to.
	if s.Refusal != nil && out.Error == "" {
		out.Refusal = s.maskSecrets(s.Refusal.Error())
	}
	return out
}

// explain words the failure of a call that was made with ctx.
func (s Store) explain(ctx context.Context, err error) string {
	if ctx.Err() != nil && !errors.Is(err, sdk.ErrUnavailable) {
		return "the store did not answer in time"
	}
	return s.maskSecrets(err.Error())
}
