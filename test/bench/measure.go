package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/esb/esb/test/internal/harness"
)

type bench struct {
	settings
	work string
	// programs maps a main package to its binary.
	programs map[string]string
	// plugins maps a module's package to a plugins directory that holds it.
	plugins map[string]string
}

// result is one run, in which every message arrived.
type result struct {
	messages, repeats int
	// elapsed runs from the first request to the last arrival.
	elapsed time.Duration
	// memory is the peak of anonymous memory, or 0 where it cannot be read.
	memory int64
}

func (r result) rate() float64 { return float64(r.messages) / r.elapsed.Seconds() }

// measure runs a fresh subject, on an empty store, against a fresh backend.
func (b *bench) measure(ctx context.Context, sc scenario, sub subject) (result, error) {
	scale := max(sub.scale, 1)
	count := max(b.messages/scale, 1)
	if sc.backlog {
		count = b.backlog
	}
	dir, err := os.MkdirTemp(b.work, "run-")
	if err != nil {
		return result{}, err
	}
	defer os.RemoveAll(dir)
	backendAddr, release, err := harness.ReservePort()
	if err != nil {
		return result{}, err
	}
	defer release()
	p, addr, err := sub.start(launch{program: b.programs[sub.pkg], dir: dir, backendURL: "http://" + backendAddr + "/", messages: count, plugins: b.plugins[sub.module]})
	if err != nil {
		return result{}, err
	}
	// Every figure is taken by then, and the relay has no clean stop to judge.
	defer func() { _ = p.Stop() }()

	ctx, cancel := context.WithTimeoutCause(ctx, b.timeout, errors.New("the run took longer than -timeout"))
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	peak := watch(ctx, p, fail)

	messages := newPayloads(cmp.Or(sc.shape, flat), b.size*scale)
	backend := newSink(messages, count, fail)
	if !sc.backlog {
		backend.listen(ctx, backendAddr)
	}
	began := time.Now()
	if err := send(ctx, addr, messages, count, b.connections); err != nil {
		fail(err)
	}
	if sc.backlog {
		backend.listen(ctx, backendAddr)
	}
	ended, repeats, err := backend.wait(ctx, harness.Patience)
	if err != nil {
		log := p.Log()
		return result{}, fmt.Errorf("%w\nthe end of its log:\n%s", err, log[max(0, len(log)-4096):])
	}
	cancel()
	return result{messages: count, repeats: repeats, elapsed: ended.Sub(began), memory: <-peak}, nil
}

// watch samples a subject's memory until ctx ends, and then gives the peak.
func watch(ctx context.Context, p *harness.Process, fail func(error)) <-chan int64 {
	result := make(chan int64, 1)
	go func() {
		var peak int64
		for tick := time.Tick(250 * time.Millisecond); ctx.Err() == nil; {
			select {
			case <-tick:
			case <-ctx.Done():
			}
			if now, err := p.AnonymousMemory(); err == nil {
				peak = max(peak, now)
			}
			if p.Exited() {
				fail(errors.New("the program ended"))
			}
		}
		result <- peak
	}()
	return result
}

// install builds a subject's module, and has its esb install it in a directory of its own.
func (b *bench) install(sub subject) error {
	dir := filepath.Join(b.work, "plugins-"+filepath.Base(sub.module))
	if err := harness.BuildWasm(sub.module, dir+".wasm"); err != nil {
		return err
	}
	result, err := harness.Install{Program: b.programs[sub.pkg], Dir: b.work}.Run("plugin", "install", dir+".wasm", "--plugins", dir)
	if err == nil && result.Exit != 0 {
		err = fmt.Errorf("install %s: %v", sub.module, result)
	}
	b.plugins[sub.module] = dir
	return err
}
