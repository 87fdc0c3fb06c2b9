package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/esb/esb/test/internal/harness"
)

// result is one run, in which every message arrived.
type result struct {
	messages, repeats int
	// elapsed runs from the first request, at began, to the last arrival.
	began   time.Time
	elapsed time.Duration
	// call, if set, is the time of one admin call, and gives the rate instead.
	call time.Duration
	// answers are the times within which half, 99% and 99.9% of the requests were answered.
	answers [3]time.Duration
	// cpu and memory, the peak of anonymous memory, are 0 where they cannot be read.
	cpu    time.Duration
	memory int64
}

func (r result) rate() float64 {
	if r.call > 0 {
		return 1 / r.call.Seconds()
	}
	return float64(r.messages) / r.elapsed.Seconds()
}

func percentiles(sorted []time.Duration) [3]time.Duration {
	n := len(sorted)
	return [3]time.Duration{sorted[n/2], sorted[n*99/100], sorted[n*999/1000]}
}

// inTurns runs each subject once in every round. Their order turns and reverses, so that none always
// inherits another's dirty pages.
func (b *bench) inTurns(sc scenario, run func(subject int) (result, error)) ([][]result, error) {
	results := make([][]result, len(sc.subjects))
	for round := range b.rounds {
		for turn := range sc.subjects {
			i := (round/2 + turn) % len(sc.subjects)
			if round%2 == 1 {
				i = len(sc.subjects) - 1 - i
			}
			r, err := run(i)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", sc.subjects[i].name, err)
			}
			fmt.Fprintf(b.progress, "%s, %s, round %d: %.0f a second, %s\n", sc.name, sc.subjects[i].name, round+1, r.rate(), megabytes(r.memory))
			results[i] = append(results[i], r)
		}
	}
	return results, nil
}

// compareFresh starts each subject anew for every run.
func (b *bench) compareFresh(ctx context.Context, sc scenario) error {
	// A broker's JVM is slow at first, which would count against whoever goes first.
	if sc.kafka && sc.delay == 0 {
		if _, err := b.measure(ctx, sc, sc.subjects[0]); err != nil {
			return fmt.Errorf("warming the broker: %w", err)
		}
	}
	results, err := b.inTurns(sc, func(i int) (result, error) { return b.measure(ctx, sc, sc.subjects[i]) })
	writeRows(b.out, sc, results)
	return err
}

// slowRequests is how many a backend with a delay gets.
func (b *bench) slowRequests() int { return max(b.messages/200, 20) }

func (b *bench) measure(ctx context.Context, sc scenario, sub subject) (result, error) {
	count := max(b.messages/max(sub.scale, 1), 1)
	if sc.delay > 0 {
		count = b.slowRequests()
	}
	r, err := b.newRig(ctx, sc, sub)
	defer r.close()
	if err != nil {
		return result{}, err
	}
	if sub.observed {
		e, err := r.admin()
		if err != nil {
			return result{}, err
		}
		observe(r.ctx, e.Admin, r.fail)
	}
	if sub.pkg == esbPackage {
		// Its port opens before its stores do.
		if _, err := r.admin(); err != nil {
			return result{}, err
		}
	}
	if sub.credentials != nil {
		r.next.headers, err = sub.credentials(r.next.messages, count)
		if err != nil {
			return result{}, err
		}
	}
	run, err := r.relay(count)
	if err != nil || sub.check == nil {
		return run, err
	}
	return run, b.stopAndCheck(r, sc, sub, count)
}

func (b *bench) stopAndCheck(r *rig, sc scenario, sub subject, messages int) error {
	err := r.stop()
	if err != nil {
		return err
	}
	note, err := sub.check(r, messages)
	if note != "" {
		fmt.Fprintf(&b.notes, "\n%s, %s: %s\n", sc.name, sub.name, note)
	}
	return r.withLogs(err)
}

// awaitPort looks often, since the time of a start is among the figures.
func awaitPort(ctx context.Context, p *harness.Process, addr string) error {
	for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
		if conn, err := net.Dial("tcp", addr); err == nil {
			return conn.Close()
		} else if p.Exited() {
			return errors.New("the program ended before it listened")
		}
	}
	return context.Cause(ctx)
}
