package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/esb/esb/core/internal/delivery"
	"github.com/esb/esb/core/internal/store"
	"github.com/esb/esb/core/internal/track"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/internal/near"
	"github.com/esb/esb/sdk"
)

// This file moves, replays and removes stored messages for an operator.
//
// It takes them as a processor would, while the store's own processors hold off. A message is
// acknowledged only once it is somewhere else, so work that is cut short repeats and never loses.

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
	// Correction, unless it is nil, changes the one message of a replay.
	Correction *Correction
}

var (
	// ErrConflict is wrapped by the refusals that depend on what a store holds or does just now.
	ErrConflict = errors.New("cannot be done now")
	// ErrNoStore refuses a store's name.
	ErrNoStore = store.ErrUnknown
)

// Operator carries out orders, one at a time for each store.
type Operator struct {
	Stores     *store.Set
	Processors func() []Processor
	Enter      store.Enter
	// Settle waits for a reload that is in progress.
	Settle func()
	Logger *slog.Logger
	Track  track.Recorder

	busy sync.Map
}

// Busy reports whether an order is at work on a store, so that no processor may start on it.
func (op *Operator) Busy(store string) bool {
	_, busy := op.busy.Load(store)
	return busy
}

// AnyBusy reports whether an order is at work on any store, configured or not.
func (op *Operator) AnyBusy() bool {
	for range op.busy.Range {
		return true
	}
	return false
}

// Reveal opens an inbound endpoint's fail store, in which another node may have parked messages.
func (op *Operator) Reveal(ctx context.Context, name string) {
	for _, p := range op.Processors() {
		if p.Inbound && p.FailStore == name {
			_ = op.Stores.NeedFailStore(ctx, p.Name) // the caller then finds no such store
		}
	}
}

// Run returns how far it came, also with an error. It tells of its progress once work has begun.
func (op *Operator) Run(ctx context.Context, o Order, tell func(adminapi.Progress)) (adminapi.Progress, error) {
	j := &job{Operator: op, Order: o, began: time.Now(), tell: tell}
	if _, taken := op.busy.LoadOrStore(o.Store, true); taken {
		return j.Progress, fmt.Errorf("%w: messages of %q are being moved, replayed or removed already", ErrConflict, o.Store)
	}
	defer op.busy.Delete(o.Store)
	op.Settle()
	source, err := op.Stores.Borrow(o.Store)
	if err != nil {
		return j.Progress, err
	}
	defer source.Return(context.WithoutCancel(ctx))
	j.source = source
	j.processors = op.Processors()
	if err := j.checkOwnQueue(ctx); err != nil {
		return j.Progress, err
	}
	if err := j.check(ctx); err != nil {
		return j.Progress, err
	}
	var loops []delivery.Holder
	for _, p := range j.processors {
		if j.isReadBy(p) {
			loops = append(loops, p.Loop)
		}
	}
	release, err := delivery.HoldAll(ctx, loops)
	if err != nil {
		return j.Progress, err
	}
	defer release()
	err = j.run(ctx)
	return j.Progress, err
}

// job is an order in progress.
type job struct {
	*Operator
	Order
	adminapi.Progress
	source     store.Loan
	processors []Processor
	began      time.Time
	atStart    sdk.Depth
	tell       func(adminapi.Progress)
	// makeTarget is set while a move's target is yet to be made.
	makeTarget func(context.Context) error

	// part is the one that messages are being taken from.
	part *part
	// singly is set once a target has been full. Messages then go one by one, so that none overtakes.
	singly bool
}

// home is the store that the messages belong to, which for deferred ones on this node is their broker's.
func (j *job) home() string { return cmp.Or(j.source.DeferredOf, j.source.Name) }

// isReadBy reports whether a processor delivers the messages that the job takes.
func (j *job) isReadBy(p Processor) bool { return !j.source.Unconfigured && p.Store == j.home() }

// check finds all that it can without disturbing a processor.
func (j *job) check(ctx context.Context) error {
	if j.Verb == Move {
		if err := j.checkTarget(); err != nil {
			return err
		}
	}
	if j.IDs == nil {
		var err error
		j.atStart, err = j.depth(ctx)
		return err
	}
	if j.source.Browser == nil {
		return nil
	}
	unseen := slices.Clone(j.IDs)
	for after, n := "", 0; len(unseen) > 0 && n < reach; n += batchSize {
		page, err := j.source.Browser.Browse(ctx, after, batchSize)
		if err != nil {
			break // a consumer may get further than a browser
		}
		unseen = slices.DeleteFunc(unseen, func(id string) bool {
			return slices.ContainsFunc(page.Records, func(r *sdk.Record) bool { return isNamed(r, id) })
		})
		if after = page.Next; after == "" && len(unseen) > 0 {
			return j.missing(unseen[0])
		}
	}
	return ctx.Err()
}

func isNamed(r *sdk.Record, id string) bool { return id == r.ID || id == r.ShownID() }

func (j *job) checkTarget() error {
	target := j.Stores.Get(j.To)
	switch {
	case target == nil:
		return j.findTarget()
	case target.DeferredOf != "":
		return fmt.Errorf("%w: message store %q %w; move them to %q", ErrConflict, j.To, store.ErrOnlyDeferred, target.DeferredOf)
	}
	return nil
}

// findTarget is for a move to a store that is not open. It finds how to make that.
func (j *job) findTarget() error {
	if i := slices.IndexFunc(j.processors, func(p Processor) bool { return p.FailStore == j.To }); i >= 0 {
		p := j.processors[i]
		j.makeTarget = func(ctx context.Context) error {
			if p.Inbound {
				return j.Stores.NeedFailStore(ctx, p.Name)
			}
			return j.Stores.Need(ctx, j.To, p.Store)
		}
		return nil
	}
	var names []string
	if !j.source.Unconfigured {
		names = append(names, j.home()+store.FailedSuffix)
	}
	if slices.Contains(names, j.To) {
		j.makeTarget = func(ctx context.Context) error { return j.Stores.Need(ctx, j.To, j.home()) }
		return nil
	}
	if j.isUnconfigured(j.To) {
		return fmt.Errorf("%w: message store %q is no longer configured, and takes no messages", ErrConflict, j.To)
	}
	for _, o := range j.Stores.List() {
		names = append(names, o.Name)
	}
	return fmt.Errorf("%w %q%s", ErrNoStore, j.To, near.Hint(j.To, names))
}

func (j *job) missing(id string) error {
	return fmt.Errorf("%w: %q is not in message store %q; %s", sdk.ErrNotFound, id, j.Store, whereElse(j.Store, j.Stores.Has))
}

// whereElse says what may have become of a message that a store does not hold.
func whereElse(name string, exists func(store string) bool) string {
	if deferred := name + store.DeferredSuffix; exists(deferred) {
		return fmt.Sprintf("it may have been delivered, moved, or deferred to %q", deferred)
	}
	return "it may have been delivered or moved"
}
