package main

import (
	"context"
	"fmt"
	"time"

	"github.com/esb/esb/test/internal/harness"
)

// compareBacklogs times intake and delivery, each by itself, on an empty store and on one that
// holds -backlog messages. Then it restarts the deep one and drains it, so that all of it is audited.
func (b *bench) compareBacklogs(ctx context.Context, sc scenario) error {
	rigs := make([]*rig, len(sc.subjects))
	for i, sub := range sc.subjects {
		r, err := b.newRig(ctx, sc, sub)
		defer r.close()
		if err == nil {
			err = r.control("deactivate")
		}
		if err != nil {
			return err
		}
		rigs[i] = r
	}
	deep := rigs[1]
	filled, err := deep.accept(b.backlog)
	if err != nil {
		return fmt.Errorf("filling: %w", err)
	}
	writeRows(b.out, scenario{name: sc.name + "-fill", subjects: sc.subjects[1:]}, [][]result{{filled}})

	deliveries := make([][]result, len(rigs))
	intakes, err := b.inTurns(sc, func(i int) (result, error) {
		intake, err := rigs[i].accept(b.messages)
		if err != nil {
			return intake, err
		}
		delivery, err := rigs[i].deliver(b.messages)
		deliveries[i] = append(deliveries[i], delivery)
		return intake, err
	})
	if err != nil {
		return err
	}
	writeRows(b.out, scenario{name: sc.name + "-intake", subjects: sc.subjects}, intakes)
	writeRows(b.out, scenario{name: sc.name + "-delivery", subjects: sc.subjects}, deliveries)

	deep.kill()
	afterKill, err := deep.start()
	if err != nil {
		return err
	}
	if err := deep.stop(); err != nil {
		return err
	}
	afterStop, err := deep.start()
	if err != nil {
		return err
	}

	deep.backend.takeLongestPause()
	drained, err := deep.deliver(deep.next.first)
	if err != nil {
		return fmt.Errorf("draining: %w", err)
	}
	writeRows(b.out, scenario{name: sc.name + "-drain", subjects: sc.subjects[1:]}, [][]result{{drained}})
	fmt.Fprintf(&b.notes, "\nIn %s, the first 202 came %.1f s after a start that followed a kill, and %.1f s after one that followed a stop. The longest pause in the drain was %d ms.\n",
		sc.name, afterKill.Seconds(), afterStop.Seconds(), deep.backend.takeLongestPause().Milliseconds())
	return nil
}

func (r *rig) control(verb string) error {
	e, err := r.admin()
	if err != nil {
		return err
	}
	return e.Control("deliver", verb)
}

// deliver activates the processor until so many more messages have arrived, or all that were sent.
func (r *rig) deliver(count int) (result, error) {
	before := r.backend.count()
	count = min(count, r.next.first-before)
	cpu, began := r.cpu(), time.Now()
	if err := r.control("activate"); err != nil {
		return result{}, err
	}
	ended, repeats, err := r.backend.wait(r.ctx, before+count, harness.Patience)
	if err != nil {
		return result{}, r.withLogs(err)
	}
	run := result{messages: count, repeats: repeats, elapsed: ended.Sub(began), cpu: r.cpu() - cpu, memory: r.sample()}
	return run, r.control("deactivate")
}
