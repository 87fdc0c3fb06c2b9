// Package operate moves, replays and removes stored messages for an operator.
//
// It takes them as a processor would, while the store's own processors hold off. A message is
// acknowledged only once it is somewhere else, so work that is cut short repeats and never loses.
package operate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/esb/esb/core/internal/action"
	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/failure"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/internal/near"
	"github.com/esb/esb/sdk"
)

// Verb is what to do with messages.
type Verb string

// The verbs.
const (
	Move   Verb = "move"
	Replay Verb = "replay"
	Remove Verb = "remove"
)

// Order is one piece of work.
type Order struct {
	Verb  Verb
	Store string
	// IDs is nil for all the messages that the store holds now.
	IDs []string
	To  string
	// Body, unless it is nil, corrects the one message of a replay.
	Body []byte
}

var (
	// ErrConflict is wrapped by the refusals that depend on what a store holds or does just now.
	ErrConflict = errors.New("cannot be done now")
	// ErrNoStore refuses a store's name.
	ErrNoStore = store.ErrUnknown
)

// Processor is a running processor or inbound endpoint.
type Processor struct {
	Name, Store, FailStore string
	Inbound                action.Inbound
	Loop                   *delivery.Loop
}

// Desk carries out orders, one at a time for each store.
type Desk struct {
	Stores     *store.Set
	Processors func() []Processor
	Enter      store.Enter
	// Settle waits for a reload that is in progress.
	Settle func()
	Logger *slog.Logger

	busy  sync.Map
	guard failure.Guard
}

// Busy reports whether an order is at work on a store, so that no processor may start on it.
func (d *Desk) Busy(store string) bool {
	_, busy := d.busy.Load(store)
	return busy
}

// AnyBusy reports whether an order is at work on any store, configured or not.
func (d *Desk) AnyBusy() bool {
	for range d.busy.Range {
		return true
	}
	return false
}

// Reveal opens an inbound endpoint's fail store, in which another node may have parked messages.
func (d *Desk) Reveal(ctx context.Context, name string) {
	for _, p := range d.Processors() {
		if p.Inbound.Name != "" && p.FailStore == name {
			_ = d.Stores.Need(ctx, name, p.Store) // the caller then finds no such store
		}
	}
}

// Run returns how far it came, also with an error. It tells of its progress once work has begun.
func (d *Desk) Run(ctx context.Context, o Order, tell func(adminapi.Progress)) (adminapi.Progress, error) {
	j := &job{Desk: d, Order: o, began: time.Now(), tell: tell}
	if _, taken := d.busy.LoadOrStore(o.Store, true); taken {
		return j.Progress, fmt.Errorf("%w: messages of %q are being moved, replayed or removed already", ErrConflict, o.Store)
	}
	defer d.busy.Delete(o.Store)
	d.Settle()
	source, err := d.Stores.Borrow(o.Store)
	if err != nil {
		return j.Progress, err
	}
	defer source.Return(context.WithoutCancel(ctx))
	j.source = source
	j.processors = d.Processors()
	if err := j.checkOwnQueue(ctx); err != nil {
		return j.Progress, err
	}
	if err := j.check(ctx); err != nil {
		return j.Progress, err
	}
	releases := make([]func(), len(j.processors))
	var holding sync.WaitGroup
	for i, p := range j.processors {
		if releases[i] = func() {}; p.Store == o.Store {
			holding.Go(func() { releases[i] = p.Loop.Hold() })
		}
	}
	holding.Wait()
	defer func() {
		for _, release := range releases {
			release()
		}
	}()
	err = j.run(ctx)
	return j.Progress, err
}

// job is an order in progress.
type job struct {
	*Desk
	Order
	adminapi.Progress
	source     store.Loan
	processors []Processor
	began      time.Time
	atStart    sdk.Depth
	tell       func(adminapi.Progress)
	// beside is the store next to which a move's target is yet to be made.
	beside string

	consumer sdk.Consumer
	// passed counts the leases that stay in the store, and passedBytes their bodies.
	passed, passedBytes int64
	// blocked holds the lanes in which one stays, in a store that can then forget none after it.
	blocked map[string]bool
}

// check finds all that it can without disturbing a processor.
func (j *job) check(ctx context.Context) error {
	if j.Verb == Move && !j.Stores.Has(j.To) {
		if err := j.findTarget(); err != nil {
			return err
		}
	}
	if j.IDs == nil {
		var err error
		j.atStart, err = j.depth(ctx)
		return err
	}
	browser, browses := j.source.Store.(sdk.Browser)
	if !browses || !j.can(sdk.CanBrowse) {
		return nil
	}
	unseen := slices.Clone(j.IDs)
	for after, n := "", 0; len(unseen) > 0 && n < reach; n += batchSize {
		page, err := browser.Browse(ctx, after, batchSize)
		if err != nil {
			break // a consumer may get further than a browser
		}
		unseen = slices.DeleteFunc(unseen, func(id string) bool {
			return slices.ContainsFunc(page.Records, func(r *sdk.Record) bool { return r.ID == id })
		})
		if after = page.Next; after == "" && len(unseen) > 0 {
			return j.missing(unseen[0])
		}
	}
	return ctx.Err()
}

// findTarget is for a move to a store that is not open. It finds the store to make that beside.
func (j *job) findTarget() error {
	if i := slices.IndexFunc(j.processors, func(p Processor) bool { return p.FailStore == j.To }); i >= 0 {
		j.beside = j.processors[i].Store
		return nil
	}
	var names []string
	if !j.source.Unconfigured {
		names = append(names, j.Store+store.FailedSuffix)
	}
	if slices.Contains(names, j.To) {
		j.beside = j.Store
		return nil
	}
	if j.isUnconfigured(j.To) {
		return fmt.Errorf("%w: message store %q is no longer configured, and takes no messages", ErrConflict, j.To)
	}
	for _, o := range j.Stores.List() {
		if o.IsMessageStore() {
			names = append(names, o.Name)
		}
	}
	return fmt.Errorf("%w %q%s", ErrNoStore, j.To, near.Hint(j.To, names))
}

func (j *job) missing(id string) error {
	return fmt.Errorf("%w: %q is not in message store %q; it may have been delivered or moved", sdk.ErrNotFound, id, j.Store)
}

func (j *job) can(c sdk.Capability) bool { return slices.Contains(j.source.Plugin.Capabilities, c) }
