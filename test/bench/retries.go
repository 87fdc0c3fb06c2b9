package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/esb/esb/test/internal/harness"
)

const (
	// loneMessages are timed one by one, each after a pause in which the server goes idle.
	loneMessages = 200
	lonePause    = 10 * time.Millisecond

	batchSize = 100

	stuckKeys    = 64
	goodKeys     = 16
	goodMessages = 1000
)

// durableWith is [durable] with more parameters, each NAME=VALUE, for its processor.
func durableWith(inFlight int, parameters ...string) string {
	var xml string
	for _, parameter := range parameters {
		name, value, _ := strings.Cut(parameter, "=")
		xml += fmt.Sprintf(`<parameter name=%q>%s</parameter>`, name, value)
	}
	return strings.Replace(durable(inFlight), "</messageProcessor>", xml+"</messageProcessor>", 1)
}

var deferring = esb(durableWith(16, "retry.mode=deferred", "retry.schedule=24h"))

func batching(name string, size int) subject {
	s := esb(durableWith(1, fmt.Sprint("batch.size=", size))).called(name)
	s.batch = size
	return s
}

func byKey(mode string) subject {
	const timeout = `<timeout><duration>1000</duration></timeout>`
	return esbWithEndpoint(timeout, durableWith(16, "retry.mode="+mode, "ordering.key=$trp:"+keyHeader)).called(mode)
}

// compareDeferred measures healthy traffic on an empty store, and on one in which -backlog messages are deferred.
func (b *bench) compareDeferred(ctx context.Context, sc scenario) error {
	rigs := make([]*rig, len(sc.subjects))
	for i, sub := range sc.subjects {
		r, err := b.newRig(ctx, sc, sub)
		defer r.close()
		if err == nil {
			_, err = r.admin()
		}
		if err != nil {
			return err
		}
		rigs[i] = r
	}
	deep := rigs[1]
	filled, err := deep.fillDeferred(b.backlog)
	if err != nil {
		return fmt.Errorf("filling: %w", err)
	}
	writeRows(b.out, scenario{name: sc.name + "-fill", subjects: sc.subjects[1:]}, [][]result{{filled}})

	healthy, err := b.inTurns(sc, func(i int) (result, error) { return rigs[i].relay(b.messages) })
	if err != nil {
		return err
	}
	writeRows(b.out, sc, healthy)

	for i, r := range rigs {
		times, err := r.timeLoneMessages(min(loneMessages, b.messages/10+1))
		if err != nil {
			return err
		}
		fmt.Fprintf(&b.notes, "\nIn %s, a new message reached the backend from the %s store in %.1f ms at the median, and %.1f ms at most, of %d.\n",
			sc.name, sc.subjects[i].name, times[len(times)/2].Seconds()*1000, slices.Max(times).Seconds()*1000, len(times))
	}

	deep.kill()
	afterKill, err := deep.start()
	if err == nil {
		_, err = deep.relay(1)
	}
	if err == nil {
		err = deep.awaitDeferred(b.backlog)
	}
	if err != nil {
		return fmt.Errorf("after a kill: %w", err)
	}
	fmt.Fprintf(&b.notes, "\nIn %s, all %d were still deferred after a kill, and the first 202 came %.1f s after the start. Memory peaked at %s over the whole run.\n",
		sc.name, b.backlog, afterKill.Seconds(), megabytes(deep.sample()))
	return nil
}

// fillDeferred sends the first messages, which the backend refuses, and is timed until all are deferred.
func (r *rig) fillDeferred(count int) (result, error) {
	r.backend.refuseBelow.Store(int64(count))
	cpu := r.cpu()
	run, err := r.accept(count)
	if err != nil {
		return run, err
	}
	err = r.awaitDeferred(count)
	run.elapsed, run.cpu, run.memory = time.Since(run.began), r.cpu()-cpu, r.sample()
	return run, err
}

// awaitDeferred waits for as long as the count keeps rising.
func (r *rig) awaitDeferred(want int) error {
	e, err := r.admin()
	if err != nil {
		return err
	}
	for deferred := 0; deferred != want; {
		var p harness.Processor
		rose := harness.Until(func() bool {
			time.Sleep(lonePause) // Each count costs the server something.
			p, err = e.Processor("deliver")
			return p.Deferred > deferred || r.ctx.Err() != nil
		})
		if !rose || r.ctx.Err() != nil {
			return r.withLogs(errors.Join(fmt.Errorf("%d of %d messages are deferred", deferred, want), err, context.Cause(r.ctx)))
		}
		deferred = p.Deferred
	}
	return nil
}

// timeLoneMessages returns the times from a request to its message's arrival, in ascending order.
func (r *rig) timeLoneMessages(count int) ([]time.Duration, error) {
	times := make([]time.Duration, count)
	for i := range times {
		time.Sleep(lonePause)
		run, err := r.relay(1)
		if err != nil {
			return nil, err
		}
		times[i] = run.elapsed
	}
	slices.Sort(times)
	return times, nil
}

// compareBatches times the delivery of a backlog, in as many requests for each subject.
func (b *bench) compareBatches(ctx context.Context, sc scenario) error {
	return b.compareFreshBy(ctx, sc, func(r *rig) (result, error) {
		count := b.slowRequests() * r.subject.batch
		if err := r.control("deactivate"); err != nil {
			return result{}, err
		}
		if _, err := r.accept(count); err != nil {
			return result{}, err
		}
		return r.deliver(count)
	})
}

// compareStuckKeys times the messages of good keys, which come just after those of keys that time out.
func (b *bench) compareStuckKeys(ctx context.Context, sc scenario) error {
	return b.compareFreshBy(ctx, sc, func(r *rig) (result, error) {
		r.backend.hangs.Store(true)
		r.backend.refuseBelow.Store(stuckKeys)
		r.next.key = func(n int) string {
			if n < stuckKeys {
				return "stuck-" + strconv.Itoa(n)
			}
			return "good-" + strconv.Itoa(n%goodKeys)
		}
		if _, err := r.admin(); err != nil {
			return result{}, err
		}
		if _, err := r.accept(stuckKeys); err != nil {
			return result{}, err
		}
		return r.relay(min(goodMessages, b.messages))
	})
}

// compareFreshBy is [bench.compareFresh] with a measurement of the scenario's own.
func (b *bench) compareFreshBy(ctx context.Context, sc scenario, measure func(*rig) (result, error)) error {
	results, err := b.inTurns(sc, func(i int) (result, error) {
		r, err := b.newRig(ctx, sc, sc.subjects[i])
		defer r.close()
		if err != nil {
			return result{}, err
		}
		return measure(r)
	})
	writeRows(b.out, sc, results)
	return err
}
