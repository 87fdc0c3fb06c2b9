package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/esb/esb/test/internal/harness"
)

// rig is a running subject, on an empty store, and its backend.
type rig struct {
	// ctx ends with the first failure, or after -timeout.
	ctx  context.Context
	fail func(error)
	dir  string
	// nodes are the subject's own processes, and all has its broker too, if it has one to itself.
	nodes, all   []*harness.Process
	addr, broker string
	// launched is when the first node was started.
	launched time.Time
	backend  *sink
	next     load
	peak     atomic.Int64
	spans    atomic.Int64
	undo     []func()
	// subject and launch are what the last node was started with.
	subject      subject
	launch       launch
	stopWatching func()
}

// newRig starts a subject. The caller closes the rig, also after an error.
func (b *bench) newRig(ctx context.Context, sc scenario, sub subject) (r *rig, err error) {
	r = &rig{}
	if r.dir, err = os.MkdirTemp(b.work, "run-"); err != nil {
		return r, err
	}
	r.onClose(func() { _ = os.RemoveAll(r.dir) })
	backendAddr, err := r.reservePort()
	if err != nil {
		return r, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, b.timeout+b.soakFor, errors.New("the run took longer than -timeout"))
	r.ctx, r.fail = context.WithCancelCause(ctx)
	defer r.onClose(cancel)
	r.next = load{messages: newPayloads(cmp.Or(sc.shape, flat), cmp.Or(sc.size, b.size*max(sub.scale, 1))), connections: b.connections}
	r.backend = newSink(r.next.messages, r.fail)
	r.backend.delay = sc.delay
	r.backend.listen(r.ctx, backendAddr)

	l := launch{program: b.programs[sub.pkg], backendURL: "http://" + backendAddr + "/", messages: b.messages, plugins: b.plugins[sub.plugin]}
	l.broker, l.topic = sc.broker, fmt.Sprint("bench-", time.Now().UnixNano())
	if sc.kafka {
		l.broker = b.kafka.Addr
		r.onClose(func() { _ = b.kafka.admin.DeleteTopic(l.topic) }) // It only frees the disk early.
	}
	if sub.activeMQ && l.broker == "" {
		if r.broker, err = r.startActiveMQ(); err != nil {
			return r, err
		}
		l.broker = r.broker
	}
	if sub.traced {
		l.env = r.startCollector()
	}
	r.launched = time.Now()
	for range max(sub.nodes, 1) {
		if l.dir, err = os.MkdirTemp(r.dir, "node-"); err != nil {
			return r, err
		}
		if l.listen, err = r.reservePort(); err != nil {
			return r, err
		}
		p, err := sub.start(l)
		if err != nil {
			return r, err
		}
		// Every figure is taken by then, and the relays have no clean stop to judge.
		r.onClose(func() { _ = p.Stop() })
		r.nodes, r.all, r.addr = append(r.nodes, p), append(r.all, p), cmp.Or(r.addr, l.listen)
		if err := awaitPort(r.ctx, p, l.listen); err != nil {
			return r, r.withLogs(err)
		}
	}
	if sc.kafka {
		if err := b.kafka.awaitOwners(l.topic, len(r.nodes)); err != nil {
			return r, r.withLogs(err)
		}
	}
	r.subject = sub
	r.launch = l
	r.watch()
	return r, nil
}

// stop ends a subject of one node, which [rig.start] can start again.
func (r *rig) stop() error {
	r.stopWatching()
	return r.withLogs(r.nodes[0].Stop())
}

// kill is stop without warning.
func (r *rig) kill() {
	r.stopWatching()
	r.nodes[0].Kill()
}

// start runs a stopped esb again, and is timed to the first 202.
func (r *rig) start() (time.Duration, error) {
	began := time.Now()
	p, err := r.subject.start(r.launch)
	if err != nil {
		return 0, err
	}
	r.onClose(func() { _ = p.Stop() })
	r.nodes = []*harness.Process{p}
	r.all = r.nodes
	r.watch()
	if _, err := r.admin(); err != nil {
		return 0, err
	}
	_, err = r.accept(1)
	return time.Since(began), err
}

func (r *rig) onClose(undo func()) { r.undo = append(r.undo, undo) }

func (r *rig) close() {
	for _, undo := range slices.Backward(r.undo) {
		undo()
	}
}

func (r *rig) reservePort() (string, error) {
	addr, release, err := harness.ReservePort()
	if err == nil {
		r.onClose(release)
	}
	return addr, err
}

// admin reaches a subject that is an esb.
func (r *rig) admin() (*harness.ESB, error) { return harness.Await(r.nodes[0]) }

// accept sends the next messages, and is timed to the last answer.
func (r *rig) accept(count int) (result, error) {
	r.next.count = count
	r.backend.expect(count)
	cpu, began := r.cpu(), time.Now()
	waits, err := r.next.send(r.ctx, r.addr)
	r.next.first += len(waits)
	if err != nil {
		return result{}, r.withLogs(cmp.Or(context.Cause(r.ctx), err))
	}
	return result{messages: len(waits), began: began, elapsed: time.Since(began), answers: percentiles(waits), cpu: r.cpu() - cpu, memory: r.sample()}, nil
}

// relay sends the next messages, and is timed to the last arrival at the backend.
func (r *rig) relay(count int) (result, error) {
	cpu := r.cpu()
	run, err := r.accept(count)
	if err != nil {
		return run, err
	}
	ended, repeats, err := r.backend.wait(r.ctx, r.next.first-int(r.backend.refuseBelow.Load()), harness.Patience)
	run.elapsed, run.repeats, run.cpu, run.memory = ended.Sub(run.began), repeats, r.cpu()-cpu, r.sample()
	return run, r.withLogs(err)
}

func (r *rig) cpu() (total time.Duration) {
	for _, p := range r.all {
		total += p.CPUTime()
	}
	return total
}

// watch samples the subject's memory until the run ends, or stopWatching is called.
func (r *rig) watch() {
	ctx, cancel := context.WithCancel(r.ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for tick := time.Tick(250 * time.Millisecond); ctx.Err() == nil; <-tick {
			r.sample()
			if slices.ContainsFunc(r.all, (*harness.Process).Exited) {
				r.fail(errors.New("the program ended"))
			}
		}
	})
	r.stopWatching = func() {
		cancel()
		watcher.Wait()
	}
}

// sample returns the peak of anonymous memory so far.
func (r *rig) sample() int64 {
	var total int64
	for _, p := range r.all {
		now, _ := p.AnonymousMemory() // 0 is reported as not measured
		total += now
	}
	for peak := r.peak.Load(); total > peak && !r.peak.CompareAndSwap(peak, total); {
		peak = r.peak.Load()
	}
	return r.peak.Load()
}

func (r *rig) withLogs(err error) error {
	if err == nil {
		return nil
	}
	for _, p := range r.nodes {
		log := p.Log()
		err = fmt.Errorf("%w\nthe end of its log:\n%s", err, log[max(0, len(log)-4096):])
	}
	return err
}
