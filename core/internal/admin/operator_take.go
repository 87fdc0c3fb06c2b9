package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/esb/esb/internal/units"
	"github.com/esb/esb/sdk"
)

const (
	batchSize = 256
	// Messages that are passed over stay leased, which bounds how deep an order reaches.
	reach      = 200_000
	reachBytes = 256 << 20
	// A store in the data directory keeps only a small ticket for a lease, and not its body.
	reachOnDisk = 2_000_000

	// Receive blocks, so a store that gives nothing for lookAgain is asked whether it has more. It
	// may need until patience to hand that over, as Kafka does when its group must form.
	lookAgain = 250 * time.Millisecond
	patience  = 30 * time.Second
)

var errTooDeep = fmt.Errorf("%w", ErrConflict)

// reach says in words how many messages an order can pass over.
func (j *job) reach() string {
	if j.source.KeepsData() {
		return fmt.Sprintf("esb reaches past at most %d messages in this store", reachOnDisk)
	}
	return fmt.Sprintf("esb reaches past at most %d messages or %s in this store", reach, units.Size(reachBytes))
}

func (j *job) isOutOfReach(passed, passedBytes int64) bool {
	if j.source.KeepsData() {
		return passed > reachOnDisk
	}
	return passed > reach || passedBytes > reachBytes
}

func (j *job) tooDeep() error {
	return fmt.Errorf("%w: %s; deliver or move those in front first", errTooDeep, j.reach())
}

// part is a store's deferred messages, or its queue.
type part struct {
	sdk.Consumer
	deferred bool
	// passed counts the leases that stay in the store, and passedBytes their bodies.
	passed, passedBytes int64
	// blocked holds the lanes in which one stays, in a store that can then forget none after it.
	blocked map[string]bool
	// found holds the leases that are to be taken, and have not been handled yet.
	found []sdk.Lease
	// ackedInRound is set while some messages of a round are handled. The caller sees to those that it lacks.
	ackedInRound map[sdk.Receipt]bool
	// taken is the count that [Operator.takenFrom] gives.
	taken *atomic.Int64
}

// Ack is the consumer's, and keeps count.
func (p *part) Ack(ctx context.Context, receipts []sdk.Receipt) error {
	if err := p.Consumer.Ack(ctx, receipts); err != nil {
		return err
	}
	p.taken.Add(int64(len(receipts)))
	if p.ackedInRound != nil {
		for _, receipt := range receipts {
			p.ackedInRound[receipt] = true
		}
	}
	return nil
}

// size is how many of a store's messages are in the part.
func (p *part) size(depth sdk.Depth) int64 {
	if p.deferred {
		return depth.Deferred
	}
	return depth.Messages - depth.Deferred
}

func (j *job) run(ctx context.Context) (err error) {
	kinds, err := j.kindsHeld(ctx)
	if err != nil {
		return err
	}
	var parts []*part
	defer func() {
		for _, p := range parts {
			err = errors.Join(err, p.Close())
		}
	}()
	for _, takes := range kinds {
		consumer, err := j.source.Consume(ctx, sdk.ConsumerConfig{Name: "operator", Ordered: true, Takes: takes})
		if err != nil {
			return err
		}
		parts = append(parts, &part{Consumer: consumer, deferred: takes == sdk.TakesDeferred, blocked: map[string]bool{}, taken: j.takenFrom(j.Store)})
	}
	if j.choice == nil {
		return j.takeNamed(ctx, parts)
	}
	return j.takeChosen(ctx, parts)
}

// kindsHeld puts deferred messages first, since they were ahead of those in the queue. It counts
// them now that no processor defers any more.
func (j *job) kindsHeld(ctx context.Context) ([]sdk.Takes, error) {
	if j.source.Deferrer == nil {
		return []sdk.Takes{sdk.TakesQueued}, nil
	}
	depth, err := j.depth(ctx)
	if depth.Deferred == 0 && !depth.AtLeast {
		return []sdk.Takes{sdk.TakesQueued}, err
	}
	return []sdk.Takes{sdk.TakesDeferred, sdk.TakesQueued}, err
}

func (j *job) depth(ctx context.Context) (sdk.Depth, error) {
	if j.source.Counter != nil {
		return j.source.Counter.Count(ctx)
	}
	return sdk.Depth{AtLeast: true}, nil
}

// next returns no leases once the part has none but those that the job holds.
func (j *job) next(ctx context.Context, limit int) ([]sdk.Lease, error) {
	held := j.part.passed + int64(len(j.part.found))
	for start := time.Now(); ; {
		waiting, cancel := context.WithTimeout(ctx, lookAgain)
		leases, err := j.part.Receive(waiting, limit)
		idle := waiting.Err() != nil
		if cancel(); err == nil || !idle || ctx.Err() != nil {
			return leases, err
		}
		depth, err := j.depth(ctx)
		waited := time.Since(start)
		switch {
		case err != nil:
			return nil, err
		case j.part.size(depth) <= held && (!depth.AtLeast || waited > 8*lookAgain):
			return nil, nil
		case waited > patience:
			return nil, fmt.Errorf("%w: message store %q hands over no more of its messages; a processor on another node may hold them, so deactivate that first", ErrConflict, j.Store)
		}
	}
}

// pass leaves a message in the store.
func (j *job) pass(lease sdk.Lease) error {
	p := j.part
	if p.ackedInRound != nil {
		return nil
	}
	p.passed++
	p.passedBytes += int64(len(lease.Record.Body))
	p.blocked[lease.Lane] = !p.deferred && !j.source.AcksAnyOrder
	if j.isOutOfReach(p.passed, p.passedBytes) {
		return j.tooDeep()
	}
	return nil
}

func (j *job) behindAnother(id string) string {
	return fmt.Sprintf("a %s store remembers only how far it is read, so %q cannot leave it before the messages in front of it", j.source.Plugin.Name, id)
}

// takeNamed finds all the messages before it touches any.
func (j *job) takeNamed(ctx context.Context, parts []*part) error {
	wanted := slices.Clone(j.IDs)
	var tooDeep error
	for _, j.part = range parts {
		var err error
		wanted, err = j.find(ctx, wanted)
		if errors.Is(err, errTooDeep) {
			// Many deferred messages must not put the head of the queue out of reach.
			tooDeep = err
		} else if err != nil {
			return err
		}
	}
	if len(wanted) > 0 {
		return cmp.Or(tooDeep, j.missing(wanted[0]))
	}
	j.Total = int64(len(j.IDs))
	for _, j.part = range parts {
		if err := j.handle(ctx, j.part.found); err != nil {
			return err
		}
	}
	return nil
}

// find looks for messages in the current part, and returns the IDs that it has not found.
func (j *job) find(ctx context.Context, wanted []string) ([]string, error) {
	for len(wanted) > 0 {
		leases, err := j.next(ctx, batchSize)
		if err != nil || leases == nil {
			return wanted, err
		}
		for _, lease := range leases {
			switch i := slices.IndexFunc(wanted, func(id string) bool { return isNamed(lease.Record, id) }); {
			case len(wanted) == 0:
			case i < 0:
				err = j.pass(lease)
			case j.part.blocked[lease.Lane]:
				err = fmt.Errorf("%w: %s", ErrConflict, j.behindAnother(wanted[i]))
			default:
				j.part.found = append(j.part.found, lease)
				wanted = slices.Delete(wanted, i, i+1)
			}
			if err != nil {
				return wanted, err
			}
		}
	}
	return nil, nil
}
