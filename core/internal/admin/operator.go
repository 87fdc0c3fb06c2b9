package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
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
	// At most one of IDs, Match and SetID picks the messages. With none, they are all that the store holds now.
	IDs   []string
	Match func(*sdk.Record) bool
	SetID string
	// DryRun counts the messages and makes a set of them.
	DryRun bool
	// Followed gives work that has no set one of its own, so that a caller who is cut off can ask how it ended.
	Followed bool
	To       string
	// Correction, unless it is nil, changes the one message of a replay.
	Correction *Correction
}

var (
	// ErrConflict is wrapped by the refusals that depend on what a store holds or does just now.
	ErrConflict = errors.New("cannot be done now")
	// ErrNoStore refuses a store's name.
	ErrNoStore = store.ErrUnknown

	errStopping = errors.New("esb is stopping")
)

// maxDryRuns is how many may run at once, which bounds their memory.
const maxDryRuns = 8

// Operator carries out orders, one at a time for each store.
type Operator struct {
	Stores     *store.Set
	Processors func() []Processor
	Enter      store.Enter
	// Settle waits for a reload that is in progress.
	Settle func()
	Logger *slog.Logger
	Track  track.Recorder
	// Running ends when esb stops, and all work with it. It may be nil.
	Running context.Context

	busy    sync.Map
	dryRuns atomic.Int32
	sets    sets
	// taken holds an *atomic.Int64 for each store's name.
	taken sync.Map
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

// takenFrom counts the messages that orders have taken from a store.
func (op *Operator) takenFrom(store string) *atomic.Int64 {
	count, _ := op.taken.LoadOrStore(store, new(atomic.Int64))
	return count.(*atomic.Int64)
}

// untilStop returns a context that also ends when esb stops.
func (op *Operator) untilStop(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	forget := context.AfterFunc(cmp.Or(op.Running, context.Background()), func() { cancel(errStopping) })
	return ctx, func() {
		forget()
		cancel(nil)
	}
}

// interruption is an end of the work that is no fault of a store.
type interruption string

func (i interruption) Error() string { return string(i) }
func (i interruption) Unwrap() error { return context.Canceled }

// inPlainWords says why ctx has ended, if that is what err is about.
func inPlainWords(ctx context.Context, err error) error {
	if err == nil || ctx.Err() == nil {
		return err
	}
	if _, isPlain := errors.AsType[interruption](err); isPlain {
		return err
	}
	// A plugin in another process gives only the text.
	if !errors.Is(err, errStopping) && !strings.Contains(err.Error(), context.Canceled.Error()) {
		return err
	}
	if errors.Is(context.Cause(ctx), errStopping) {
		return interruption("esb was stopped before the work was finished")
	}
	return interruption("the request was stopped, or its connection was cut, before the work was finished")
}

// Run returns how far it came, also with an error. It tells of its progress once work has begun.
func (op *Operator) Run(ctx context.Context, o Order, tell func(adminapi.Progress)) (adminapi.Progress, error) {
	ctx, cancel := op.untilStop(ctx)
	defer cancel()
	j := &job{Operator: op, Order: o, began: time.Now()}
	j.tell = func(p adminapi.Progress) {
		if j.set != nil {
			op.sets.update(j.set, p)
		}
		tell(p)
	}
	leave, err := op.admit(o)
	if err != nil {
		return j.Progress, err
	}
	defer leave()
	op.Settle()
	j.source, err = op.Stores.Borrow(o.Store)
	if err != nil {
		return j.Progress, err
	}
	defer j.source.Return(context.WithoutCancel(ctx))
	j.processors = op.Processors()
	if o.DryRun {
		err = inPlainWords(ctx, j.count(ctx))
		return j.Progress, err
	}
	if err := j.findSet(); err != nil {
		return j.Progress, err
	}
	err = inPlainWords(ctx, j.work(ctx))
	if j.set != nil {
		op.sets.end(j.set, j.Progress, err)
	}
	return j.Progress, err
}

// admit lets one order at a time work on a store. A dry run keeps nobody out, and is refused while the
// store's messages are being taken, since its count would be wrong at once.
func (op *Operator) admit(o Order) (leave func(), err error) {
	busy := fmt.Errorf("%w: messages of %q are being moved, replayed or removed already", ErrConflict, o.Store)
	if !o.DryRun {
		if _, taken := op.busy.LoadOrStore(o.Store, true); taken {
			return nil, busy
		}
		return func() { op.busy.Delete(o.Store) }, nil
	}
	if op.Busy(o.Store) {
		return nil, busy
	}
	if op.dryRuns.Add(1) > maxDryRuns {
		op.dryRuns.Add(-1)
		return nil, fmt.Errorf("%w: %d dry runs are counting already", ErrConflict, maxDryRuns)
	}
	return func() { op.dryRuns.Add(-1) }, nil
}

// count is a dry run.
func (j *job) count(ctx context.Context) error {
	if err := j.check(ctx); err != nil {
		return err
	}
	c, err := j.choose(ctx)
	if err != nil {
		return err
	}
	if j.IDs == nil {
		c.partial = joinReasons(c.partial, j.deferredElsewhere(ctx))
	}
	j.Total = c.total
	j.Partial = c.partial
	if j.Correction != nil {
		return nil // A set does not keep a correction, and would replay the message without it.
	}
	j.Progress = j.sets.add(&set{store: j.Store, definition: j.source.Definition, choice: c, progress: j.Progress})
	return nil
}

func (j *job) findSet() error {
	if j.SetID != "" {
		return j.sets.begin(j)
	}
	if j.Followed {
		j.set = &set{store: j.Store, working: true}
		j.Progress = j.sets.add(j.set)
	}
	return nil
}

func (j *job) work(ctx context.Context) error {
	if err := j.check(ctx); err != nil {
		return err
	}
	if j.SetID == "" {
		if err := j.chooseNow(ctx); err != nil {
			return err
		}
	}
	var loops []delivery.Holder
	for _, p := range j.processors {
		if j.isReadBy(p) {
			loops = append(loops, p.Loop)
		}
	}
	release, err := delivery.HoldAll(ctx, loops)
	if err != nil {
		return err
	}
	defer release()
	if err := j.run(ctx); err != nil {
		return err
	}
	j.Total = max(j.Total, j.Done+j.Skipped)
	if (j.SetID != "" || j.Match != nil) && j.Partial == j.choice.partial {
		j.Gone = j.Total - j.Done - j.Skipped
	}
	if j.choice != nil && (j.choice.unlisted == unlimited || j.IDs != nil) && j.Partial == j.choice.partial {
		// A consumer has now seen what no browser could show.
		j.Partial = ""
	}
	if j.Match != nil {
		j.Partial = joinReasons(j.Partial, j.deferredElsewhere(ctx))
	}
	return nil
}

// chooseNow fixes the messages of an order that has had no dry run. It leaves named ones to be found by
// a consumer, unless the store may have to go round for them.
func (j *job) chooseNow(ctx context.Context) error {
	if j.IDs != nil {
		if j.source.AcksAnyOrder || j.source.Browser == nil || slices.ContainsFunc(j.processors, j.isReadBy) {
			return j.checkNames(ctx)
		}
		c, err := j.choose(ctx)
		if err == nil {
			j.choice = c
		}
		// A message behind others may still be the first of its lane, which only a consumer can tell.
		if errors.Is(err, ErrConflict) {
			return nil
		}
		return err
	}
	var depth sdk.Depth
	var err error
	j.atStart, depth, err = j.takeCensus(ctx)
	if err != nil {
		return err
	}
	j.atStart.at = j.began
	if j.Match != nil {
		return j.chooseMatches(ctx)
	}
	j.choice = &choice{unlisted: depth.Messages, total: depth.Messages, census: j.atStart}
	if depth.AtLeast {
		j.choice.unlisted = unlimited
		j.choice.partial = "the store does not tell how many messages it holds"
	}
	return nil
}

// chooseMatches is for a filter that has had no dry run.
func (j *job) chooseMatches(ctx context.Context) error {
	c, err := j.choose(ctx)
	if err != nil {
		return err
	}
	// A message that is moved here keeps its times, so the browser may have taken a new arrival for an old one.
	if j.source.AcksAnyOrder && j.Stores.MovedIn(j.Store) > j.atStart.movedIn {
		c.census = j.atStart
		c.needsOldPlace = true
	}
	j.choice = c
	return nil
}

// job is an order in progress.
type job struct {
	*Operator
	Order
	adminapi.Progress
	source     store.Loan
	processors []Processor
	began      time.Time
	tell       func(adminapi.Progress)
	// atStart is taken for an order that has neither IDs nor a set.
	atStart census
	// choice is nil if a consumer is to look for the IDs. Set is nil if nobody can ask for the progress.
	choice *choice
	set    *set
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

// check refuses an order that could not be carried out.
func (j *job) check(ctx context.Context) error {
	if err := j.checkOwnQueue(ctx); err != nil {
		return err
	}
	if j.Verb == Move {
		return j.checkTarget()
	}
	return j.previewCorrection(ctx)
}

// checkNames finds a wrong ID without disturbing a processor, if it can.
func (j *job) checkNames(ctx context.Context) error {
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
	if err := j.deliveredMeanwhile(id); err != nil {
		return err
	}
	return fmt.Errorf("%w: %q is not in message store %q; %s", sdk.ErrNotFound, id, j.Store, whereElse(j.Store, j.Stores.Has))
}

// whereElse says what may have become of a message that a store does not hold.
func whereElse(name string, exists func(store string) bool) string {
	if deferred := name + store.DeferredSuffix; exists(deferred) {
		return fmt.Sprintf("it may have been delivered, moved, or deferred to %q", deferred)
	}
	return "it may have been delivered or moved"
}
