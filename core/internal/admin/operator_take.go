package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/esb/esb/internal/units"
	"github.com/esb/esb/sdk"
)

const (
	batchSize = 256
	// Messages that are passed over stay leased, which bounds how deep an order reaches.
	reach      = 200_000
	reachBytes = 256 << 20
	// maxNewer is how many new messages may come from a store's lanes before all are taken to be past the old ones.
	maxNewer = 10_000

	// Receive blocks, so a store that gives nothing for lookAgain is asked whether it has more. It
	// may need until patience to hand that over, as Kafka does when its group must form.
	lookAgain = 250 * time.Millisecond
	patience  = 30 * time.Second
)

func (j *job) run(ctx context.Context) (err error) {
	if j.consumer, err = j.source.Consume(ctx, sdk.ConsumerConfig{Name: "operator", Ordered: true}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, j.consumer.Close()) }()
	j.blocked = map[string]bool{}
	if j.IDs == nil {
		return j.takeAll(ctx)
	}
	return j.takeNamed(ctx)
}

func (j *job) depth(ctx context.Context) (sdk.Depth, error) {
	if j.source.Counter != nil {
		return j.source.Counter.Count(ctx)
	}
	return sdk.Depth{AtLeast: true}, nil
}

// next returns no leases once the store has none but the held ones.
func (j *job) next(ctx context.Context, limit int, held int64) ([]sdk.Lease, error) {
	for start := time.Now(); ; {
		waiting, cancel := context.WithTimeout(ctx, lookAgain)
		leases, err := j.consumer.Receive(waiting, limit)
		idle := waiting.Err() != nil
		if cancel(); err == nil || !idle || ctx.Err() != nil {
			return leases, err
		}
		depth, err := j.depth(ctx)
		waited := time.Since(start)
		switch {
		case err != nil:
			return nil, err
		case depth.Messages <= held && (!depth.AtLeast || waited > 8*lookAgain):
			return nil, nil
		case waited > patience:
			return nil, fmt.Errorf("%w: message store %q hands over no more of its messages; a processor on another node may hold them, so deactivate that first", ErrConflict, j.Store)
		}
	}
}

// pass leaves a message in the store.
func (j *job) pass(lease sdk.Lease) error {
	j.passed, j.passedBytes = j.passed+1, j.passedBytes+int64(len(lease.Record.Body))
	j.blocked[lease.Lane] = !j.source.AcksAnyOrder
	if j.passed > reach || j.passedBytes > reachBytes {
		return fmt.Errorf("%w: esb reaches past at most %d messages or %s in a store; deliver or move those in front first", ErrConflict, reach, units.Size(reachBytes))
	}
	return nil
}

func (j *job) behindAnother(id string) string {
	return fmt.Sprintf("a %s store remembers only how far it is read, so %q cannot leave it before the messages in front of it", j.source.Plugin.Name, id)
}

// takeNamed finds all the messages before it touches any.
func (j *job) takeNamed(ctx context.Context) error {
	wanted := slices.Clone(j.IDs)
	var found []sdk.Lease
	for len(wanted) > 0 {
		leases, err := j.next(ctx, batchSize, j.passed+int64(len(found)))
		if err != nil {
			return err
		} else if leases == nil {
			return j.missing(wanted[0])
		}
		for _, lease := range leases {
			switch i := slices.IndexFunc(wanted, func(id string) bool { return id == lease.Record.ID || id == lease.Record.ShownID() }); {
			case len(wanted) == 0:
			case i < 0:
				err = j.pass(lease)
			case j.blocked[lease.Lane]:
				err = fmt.Errorf("%w: %s", ErrConflict, j.behindAnother(wanted[i]))
			default:
				found, wanted = append(found, lease), slices.Delete(wanted, i, i+1)
			}
			if err != nil {
				return err
			}
		}
	}
	j.Total = int64(len(found))
	return j.handle(ctx, found)
}

// takeAll stops at what the store held at the start, since a replayed message may fail and come back.
func (j *job) takeAll(ctx context.Context) error {
	j.Total = j.atStart.Messages
	j.tell(j.Progress)
	for newer := 0; newer < maxNewer; {
		limit := int64(batchSize)
		if !j.atStart.AtLeast {
			limit = min(limit, j.atStart.Messages-j.Done-j.Skipped)
		}
		if limit <= 0 {
			return nil
		}
		leases, err := j.next(ctx, int(limit), j.passed)
		if err != nil || leases == nil {
			return err
		}
		// A processor may have delivered some of those that were counted, so the time tells too.
		if fresh := slices.IndexFunc(leases, j.isNew); fresh >= 0 && j.source.AcksAnyOrder {
			return j.handle(ctx, leases[:fresh])
		}
		var fresh []sdk.Lease
		for _, lease := range leases {
			if j.isNew(lease) {
				fresh = append(fresh, lease)
			}
		}
		err = j.handle(ctx, slices.DeleteFunc(leases, j.isNew))
		for _, lease := range fresh {
			newer, err = newer+1, cmp.Or(err, j.pass(lease))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (j *job) isNew(l sdk.Lease) bool {
	return j.since(l.Record.StoredAt) || l.Record.Failure != nil && j.since(l.Record.Failure.At)
}

// since passes over a time in the future, which comes from another machine's clock.
func (j *job) since(t time.Time) bool { return t.After(j.began) && !t.After(time.Now()) }
