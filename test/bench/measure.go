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
	// plugins maps a plugin's package to a plugins directory that holds it.
	plugins map[string]string
	kafka   kafka
}

// result is one run, in which every message arrived.
type result struct {
	messages, repeats int
	// elapsed runs from the first request to the last arrival.
	elapsed time.Duration
	// call, if set, is the time of one admin call, and gives the rate instead.
	call time.Duration
	// memory is the peak of anonymous memory, or 0 where it cannot be read.
	memory int64
}

func (r result) rate() float64 {
	if r.call > 0 {
		return 1 / r.call.Seconds()
	}
	return float64(r.messages) / r.elapsed.Seconds()
}

// measure runs a fresh subject, on an empty store, against a fresh backend.
func (b *bench) measure(ctx context.Context, sc scenario, sub subject) (result, error) {
	scale := max(sub.scale, 1)
	count := max(b.messages/scale, 1)
	if sc.backlog {
		count = b.backlog
	}
	if sc.delay > 0 {
		count = max(count/200, 20)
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
	l := launch{program: b.programs[sub.pkg], backendURL: "http://" + backendAddr + "/", messages: count, plugins: b.plugins[sub.plugin]}
	if sc.kafka {
		l.broker, l.topic = b.kafka.Addr, fmt.Sprint("bench-", time.Now().UnixNano())
		defer func() { _ = b.kafka.admin.DeleteTopic(l.topic) }() // It only frees the disk early.
	}
	var nodes []*harness.Process
	var addr string
	for range max(sub.nodes, 1) {
		if l.dir, err = os.MkdirTemp(dir, "node-"); err != nil {
			return result{}, err
		}
		p, intake, err := sub.start(l)
		if err != nil {
			return result{}, err
		}
		// Every figure is taken by then, and the relay has no clean stop to judge.
		defer func() { _ = p.Stop() }()
		nodes, addr = append(nodes, p), cmp.Or(addr, intake)
	}
	if sc.kafka {
		if err := b.kafka.awaitOwners(l.topic, len(nodes)); err != nil {
			return result{}, withLogs(err, nodes)
		}
	}

	ctx, cancel := context.WithTimeoutCause(ctx, b.timeout, errors.New("the run took longer than -timeout"))
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	peak := watch(ctx, nodes, fail)
	if sub.observed {
		admin, err := adminAddr(nodes[0])
		if err != nil {
			return result{}, err
		}
		observe(ctx, admin, fail)
	}

	messages := newPayloads(cmp.Or(sc.shape, flat), b.size*scale)
	backend := newSink(messages, count, fail)
	backend.delay = sc.delay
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
		return result{}, withLogs(err, nodes)
	}
	cancel()
	return result{messages: count, repeats: repeats, elapsed: ended.Sub(began), memory: <-peak}, nil
}

func withLogs(err error, nodes []*harness.Process) error {
	for _, p := range nodes {
		log := p.Log()
		err = fmt.Errorf("%w\nthe end of its log:\n%s", err, log[max(0, len(log)-4096):])
	}
	return err
}

// watch samples a subject's memory until ctx ends, and then gives the peak.
func watch(ctx context.Context, nodes []*harness.Process, fail func(error)) <-chan int64 {
	result := make(chan int64, 1)
	go func() {
		var peak int64
		for tick := time.Tick(250 * time.Millisecond); ctx.Err() == nil; {
			select {
			case <-tick:
			case <-ctx.Done():
			}
			var total int64
			for _, p := range nodes {
				if now, err := p.AnonymousMemory(); err == nil {
					total += now
				}
				if p.Exited() {
					fail(errors.New("the program ended"))
				}
			}
			peak = max(peak, total)
		}
		result <- peak
	}()
	return result
}

// install builds a subject's plugin, and has its esb install it in a directory of its own.
func (b *bench) install(sub subject) (err error) {
	dir := filepath.Join(b.work, "plugins-"+filepath.Base(sub.plugin))
	file := dir + ".wasm"
	if sub.wasm {
		err = harness.BuildWasm(sub.plugin, file)
	} else {
		// Not beside esb, where every subject would find it.
		file, err = harness.BuildPlain(filepath.Join(b.work, "built"), sub.plugin)
	}
	if err != nil {
		return err
	}
	result, err := harness.Install{Program: b.programs[sub.pkg], Dir: b.work}.Run("plugin", "install", file, "--plugins", dir)
	if err == nil && result.Exit != 0 {
		err = fmt.Errorf("install %s: %v", sub.plugin, result)
	}
	b.plugins[sub.plugin] = dir
	return err
}
