package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"syscall"
	"time"

	"github.com/esb/esb/test/internal/harness"
)

const endpointTimeout = 2 * time.Second

// fault is something that goes wrong. It is over when inject returns.
type fault struct {
	name string
	// crashes is how many times it can end or cut off a processor or its store.
	crashes int
	on      place
	esb     fate
	inject  injection
}

const (
	cleanRestart = "stop and start"
	reloading    = "reload"
)

// isPlannedRestart reports whether the fault ends the processors in good order.
func (f fault) isPlannedRestart() bool { return f.name == cleanRestart || f.name == reloading }

type injection func(context.Context, *rig) error

// fate is what a fault does to esb's process.
type fate int

const (
	livesOn fate = iota
	// restarts is for a fault that ends esb, and starts another.
	restarts
)

type place int

const (
	anywhere place = iota
	onBadger
	onBroker
	onCluster
)

var faults = []fault{
	{"kill esb", 1, anywhere, restarts, killThen(nil)},
	{"kill esb, and again as it starts", 2, anywhere, restarts, killThen(asItStarts(kill))},
	{"kill esb, and a plugin as it starts", 2, anywhere, restarts, killThen(asItStarts(killAPlugin))},
	{"kill esb, and freeze it as it starts", 2, anywhere, restarts, killThen(asItStarts(freezeAll))},
	{"kill esb, and tear a write", 1, onBadger, restarts, killThen((*rig).tearWrite)},
	{"kill esb, and leave an empty last file", 1, onBadger, restarts, killThen((*rig).addEmptyFile)},
	{"kill a plugin", 1, anywhere, livesOn, whileRunning(killAPlugin)},
	{"kill the store, and again as it recovers", 2, anywhere, livesOn, killStoreTwice},
	{"freeze esb", 1, anywhere, livesOn, whileRunning(func(r *rig, p *harness.Process) error { return r.freeze(p.PID()) })},
	{"freeze a plugin", 1, anywhere, livesOn, whileRunning(func(r *rig, p *harness.Process) error { return r.freeze(r.aPlugin(p)) })},
	{"freeze the store, and kill esb", 1, anywhere, restarts, freezeStoreAndKill},
	{cleanRestart, 0, anywhere, restarts, func(_ context.Context, r *rig) error { return errors.Join(r.esb.Stop(), r.start()) }},
	{reloading, 0, anywhere, livesOn, editAndReload},
	{"the backend fails", 0, anywhere, livesOn, trouble(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })},
	{"the backend resets", 0, anywhere, livesOn, trouble(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })},
	{"the backend hangs", 0, anywhere, livesOn, trouble(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })},
	{"the disk fills", 1, anywhere, livesOn, func(_ context.Context, r *rig) error { return r.fillDisk() }},
	{"kill the broker", 1, onBroker, livesOn, killBroker},
	{"freeze the broker", 1, onBroker, livesOn, freezeBroker},
}

// deck is the faults of one round. It has the hangs only if they were asked for by name.
func (r *rig) deck() ([]fault, error) {
	here := onBadger
	switch kind := stores[r.store]; {
	case kind.cluster:
		here = onCluster
	case kind.broker != nil:
		here = onBroker
	}
	all := slices.Concat(faults, pluginFaults, moveFaults, clusterFaults)
	if r.only != nil {
		all = slices.Concat(all, hangs)
	}
	if r.cuts > 0 {
		all = powerCuts
	}
	if stores[r.store].onImage {
		all = slices.Concat(all, brokerCuts)
	}
	deck := slices.DeleteFunc(slices.Clone(all), func(f fault) bool {
		return f.on != anywhere && f.on != here || r.only != nil && !slices.Contains(r.only, f.name)
	})
	if len(deck) < len(r.only) {
		return nil, fmt.Errorf("-only names a fault twice, or one that %s does not have", r.store)
	}
	return deck, nil
}

// The hangs take long, so they join only the third round and every fifth after it.
const (
	firstHangRound = 2
	roundsPerHang  = 5
)

// plan deals the faults like cards, so that a short run meets each of them too.
func (r *rig) plan() ([]fault, error) {
	deck, err := r.deck()
	if err != nil {
		return nil, err
	}
	count := cmp.Or(r.cuts, r.faults)
	var plan []fault
	hasHangs := r.store == "badger" && r.cuts == 0 && r.only == nil
	for round := 0; len(plan) < count; round++ {
		dealt := slices.Clone(deck)
		if hasHangs && round%roundsPerHang == firstHangRound {
			dealt = append(dealt, hangs...)
		}
		r.random.Shuffle(len(dealt), func(i, j int) { dealt[i], dealt[j] = dealt[j], dealt[i] })
		plan = append(plan, dealt...)
	}
	return plan[:count], nil
}

// last lets a fault last: mostly for a moment, and now and then beyond the time-outs.
func (r *rig) last() {
	limit := 300 * time.Millisecond
	if r.random.IntN(10) == 0 {
		limit = 3 * endpointTimeout
	}
	r.sleepUpTo(limit)
}

func (r *rig) sleepUpTo(limit time.Duration) {
	time.Sleep(time.Duration(r.random.Int64N(int64(limit))))
}

// blow is something done to an esb.
type blow func(*rig, *harness.Process) error

func whileRunning(b blow) injection {
	return func(_ context.Context, r *rig) error { return b(r, r.esb.Process) }
}

// kill also waits for the plugins, which must not outlive esb.
func kill(_ *rig, p *harness.Process) error {
	plugins, err := p.Descendants()
	p.Kill()
	if !harness.Until(func() bool { return !slices.ContainsFunc(plugins, harness.Alive) }) {
		return errors.New("a plugin outlives esb")
	}
	return err
}

// killThen kills esb, does something if next is set, and starts esb unless that has.
func killThen(next func(*rig) error) injection {
	return func(_ context.Context, r *rig) error {
		if r.esb.Exited() {
			return errExited
		}
		err := kill(r, r.esb.Process)
		if err == nil && next != nil {
			err = next(r)
		}
		if err == nil && r.esb.Exited() {
			err = r.start()
		}
		return err
	}
}

func asItStarts(b blow) func(*rig) error {
	return func(r *rig) error {
		p, err := r.install.Launch()
		if err != nil {
			return err
		}
		r.sleepUpTo(400 * time.Millisecond)
		if err := b(r, p); err != nil {
			p.Kill()
			return err
		}
		// esb may refuse to start without its plugin. It is then started again, as a supervisor would.
		if esb, err := harness.Await(p); err == nil {
			r.esb = esb
		}
		return nil
	}
}

// aPlugin returns the id of one of esb's plugins, or 0 if it has ended before it had any.
func (r *rig) aPlugin(p *harness.Process) int {
	var plugins []int
	harness.Until(func() bool {
		plugins, _ = p.Descendants() // It fails only without /proc, which setUp has used.
		return plugins != nil || p.Exited()
	})
	if choice := r.random.Float64(); plugins != nil {
		return plugins[int(choice*float64(len(plugins)))]
	}
	return 0
}

// signalTo gives no error if the process has ended meanwhile.
func signalTo(pid int, s syscall.Signal) error {
	if pid == 0 {
		return errors.New("esb has no plugin")
	}
	if err := syscall.Kill(pid, s); !errors.Is(err, syscall.ESRCH) {
		return err
	}
	return nil
}

func killAPlugin(r *rig, p *harness.Process) error { return signalTo(r.aPlugin(p), syscall.SIGKILL) }

func (r *rig) freeze(pid int) error {
	err := signalTo(pid, syscall.SIGSTOP)
	r.last()
	return errors.Join(err, signalTo(pid, syscall.SIGCONT))
}

func freezeAll(r *rig, p *harness.Process) error {
	thaw, err := p.Freeze()
	r.last()
	if thaw(); errors.Is(err, syscall.ESRCH) {
		return nil
	}
	return err
}

func killStoreTwice(_ context.Context, r *rig) error {
	before, err := r.esb.Descendants()
	if err := errors.Join(err, r.esb.KillPlugin(stores[r.store].class)); err != nil {
		return err
	}
	var fresh []int
	if !harness.Until(func() bool {
		fresh, _ = r.esb.Descendants() // It has just worked.
		fresh = slices.DeleteFunc(fresh, func(pid int) bool { return slices.Contains(before, pid) })
		return len(fresh) > 0
	}) {
		return errors.New("the store's plugin is not restarted")
	}
	r.sleepUpTo(200 * time.Millisecond)
	return signalTo(fresh[0], syscall.SIGKILL)
}

// freezeStoreAndKill lets the window of acknowledgements fill, which makes the most repeats.
func freezeStoreAndKill(ctx context.Context, r *rig) error {
	if err := r.esb.FreezePlugin(stores[r.store].class); err != nil {
		return err
	}
	r.last()
	return killThen(nil)(ctx, r)
}

func editAndReload(_ context.Context, r *rig) error {
	r.edition++
	if err := r.configure(); err != nil {
		return err
	}
	return r.reload()
}

func trouble(how http.HandlerFunc) injection {
	return func(_ context.Context, r *rig) error {
		r.backend.trouble.Store(&how)
		r.last()
		r.backend.trouble.Store(nil)
		return nil
	}
}

// beforeBrokerEnds allows for the acknowledgements that the broker will forget. It first lets so many
// messages flow, so that their repeats are not charged to an earlier fault.
func (r *rig) beforeBrokerEnds(ctx context.Context) error {
	forgets := stores[r.store].forgets
	r.ledger.allowRepeats(forgets)
	return r.flow(ctx, forgets)
}

func killBroker(ctx context.Context, r *rig) error {
	if err := r.beforeBrokerEnds(ctx); err != nil {
		return err
	}
	r.ledger.brokerFault()
	defer r.ledger.brokerFault()
	r.broker.Kill()
	return r.broker.Start(ctx)
}

func freezeBroker(_ context.Context, r *rig) error {
	r.ledger.brokerFault()
	defer r.ledger.brokerFault()
	err := r.broker.Freeze()
	r.last()
	return errors.Join(err, r.broker.Thaw())
}
