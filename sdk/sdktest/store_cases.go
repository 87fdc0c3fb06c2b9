package sdktest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/esb/esb/sdk"
)

// survive reads the records twice, since a store may serve fresh ones from memory.
func survive(r *rig, records ...*sdk.Record) {
	m := r.newModel()
	m.append(records...)
	m.lease(len(records))
	m.reopen()
	m.checkBrowse("", 0, 100)
	m.drain()
}

func everyFieldSurvives(r *rig) { survive(r, awkwardRecords()...) }

func bigBodiesSurvive(r *rig) {
	survive(r, plainRecord("before"), sizedRecord("biggest", r.opts.MaxBody), sizedRecord("big", r.opts.MaxBody/8), plainRecord("after"))
}

func oldestFirstWithinLimit(r *rig) {
	m := r.newModel()
	for _, n := range []int{1, 0, 150, 1, 48} {
		m.appendPlain(n)
	}
	for _, limit := range []int{1, 2, 7, 64, 1} {
		m.receive(limit)
	}
	m.drain()
}

func batchesEndAtMaxBatchBytes(r *rig) {
	m := r.newModel()
	size := min(r.opts.MaxBody, 500<<10)
	for i := range sdk.MaxBatchBytes * 3 / 2 / size {
		m.append(sizedRecord(fmt.Sprint(i), size))
	}
	m.checkBrowse("", 0, len(m.items))
	m.lease(len(m.items))
	m.reopen()
	m.lease(len(m.items))
	m.drain()
}

func releasedRecordsReturnToTheirPlaces(r *rig) {
	m := r.newModel()
	m.appendPlain(10)
	m.lease(6)
	m.release(4, 1)
	m.release(2)
	m.ack(0, 3)
	m.lease(8)
	m.release(m.in(leased)...)
	m.drain()
}

func closeReleasesLeases(r *rig) {
	m := r.newModel()
	m.appendPlain(8)
	m.lease(5)
	m.ack(0)
	m.closeConsumer()
	m.lease(6)
	m.ack(1)
	m.reopen()
	m.drain()
}

func acksOutOfOrderSurviveAReopen(r *rig) {
	m := r.newModel()
	m.appendPlain(12)
	m.lease(10)
	m.ack(7, 2)
	m.ack(0)
	m.ack(9, 3)
	m.reopen()
	m.checkCount()
	m.drain()
	// An emptied store must neither repeat nor hide what comes next.
	m.reopen()
	m.checkCount()
	m.appendPlain(2)
	m.reopen()
	m.drain()
}

func storesDoNotMix(r *rig) {
	name := newName()
	var models []*model
	for _, suffix := range []string{"", "a", "A", "/../é 1"} {
		models = append(models, r.modelOf(r.config(name+suffix)))
	}
	derived := r.config(name)
	derived.Name, derived.Derived = name+".failed", true
	models = append(models, r.modelOf(derived))
	for i := range 2 * len(models) {
		models[i%len(models)].appendPlain(1 + i)
	}
	// The others must not notice that one is emptied and closed.
	for _, m := range models {
		m.reopen()
		m.checkCount()
		m.checkBrowse("", 0, 100)
		m.drain()
		m.close()
	}
}

func countIncludesLeases(r *rig) {
	r.need(sdk.CanCount)
	m := r.newModel()
	for _, step := range []func(){
		func() {},
		func() { m.appendPlain(9) },
		func() { m.lease(5) },
		func() { m.ack(0, 1, 3) },
		func() { m.release(2) },
		m.reopen,
		m.drain,
	} {
		step()
		m.checkCount()
	}
}

func browsePagesAndConsumesNothing(r *rig) {
	r.need(sdk.CanBrowse)
	m := r.newModel()
	m.checkBrowse("", 0, 5)
	m.appendPlain(20)
	m.lease(8)
	m.ack(0, 5)
	for _, limit := range []int{1, 6, 7, 100} {
		m.checkBrowse("", 0, limit)
	}

	// A page continues after a record that has since gone.
	next := m.browse("", 1).Next
	m.ack(1, 2)
	m.checkBrowse(next, 2, 4)

	b := m.browser()
	err := r.try(func(ctx context.Context) error {
		_, err := b.Browse(ctx, "not a page", 5)
		return err
	})
	if !errors.Is(err, sdk.ErrNotFound) {
		r.Fatalf("Browse after a text that is no page's Next: %v; want sdk.ErrNotFound", err)
	}
	m.checkCount()
	m.drain()
	m.checkBrowse("", 0, 5)
}

func findReturnsTheOldest(r *rig) {
	r.need(sdk.CanBrowse)
	m := r.newModel()
	find := func(id string, want *sdk.Record) {
		r.Helper()
		b := m.browser()
		r.eventually(func() error {
			return r.try(func(ctx context.Context) error {
				got, err := b.Find(ctx, id)
				switch {
				case want == nil && errors.Is(err, sdk.ErrNotFound):
					return nil
				case want == nil:
					return errors.Join(fmt.Errorf("Find(%q) must fail with sdk.ErrNotFound", id), err)
				case err != nil || got == nil:
					return errors.Join(fmt.Errorf("Find(%q) found nothing", id), err)
				}
				return compare(got, want)
			})
		})
	}
	older, newer, last := sizedRecord("twin", 10), sizedRecord("twin", 20), plainRecord("last")
	m.append(older)
	m.appendPlain(50)
	m.append(newer, last)
	find("last", last)
	find("las", nil)
	m.lease(1)
	find("twin", older)
	m.ack(0)
	find("twin", newer)
	m.reopen()
	find("twin", newer)
	m.drain()
	find("twin", nil)
}

func randomOperationsMatchAModel(r *rig) {
	r.Logf("StoreOptions.Seed is %d", r.opts.Seed)
	random := rand.New(rand.NewPCG(r.opts.Seed, 0))
	m := r.newModel()
	someLeases := func() []int {
		all := m.in(leased)
		random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		return all[:1+random.IntN(len(all))]
	}
	for range 300 {
		switch n := random.IntN(100); {
		case n < 25:
			records := make([]*sdk.Record, 1+random.IntN(5))
			for i := range records {
				records[i] = sizedRecord(fmt.Sprint(len(m.items)+i), random.IntN(1<<random.IntN(13)))
			}
			m.append(records...)
		case n < 55 && len(m.in(queued)) > 0:
			m.receive(1 + random.IntN(10))
		case n < 75 && len(m.in(leased)) > 0:
			m.ack(someLeases()...)
		case n < 88 && len(m.in(leased)) > 0:
			m.release(someLeases()...)
		case n < 88:
		case n < 92:
			m.checkCount()
		case n < 96:
			m.checkBrowse("", 0, 5+random.IntN(30))
		case n < 98:
			m.closeConsumer()
		default:
			m.reopen()
		}
	}
	m.drain()
	m.reopen()
	m.checkCount()
	m.drain()
}
