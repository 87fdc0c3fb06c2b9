package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/esb/esb/test/broker/launch"
	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/internal/harness"
)

// settle is more arrivals than a crash can repeat. So many between two faults keep their repeats apart.
const settle = 100

var errExited = errors.New("esb has ended by itself")

// rig is esb with all that surrounds it.
type rig struct {
	settings
	dir    string
	random *rand.Rand
	ledger *ledger

	install harness.Install
	esb     *harness.ESB
	// http stays the same through restarts. data is the data directory, on the small disk.
	http, data  string
	edition     int
	backend     backend
	backendAddr string
	broker      *launch.Broker
	cluster     launch.Cluster
	closers     []func()
	// image is the disk in a run with power cuts.
	image *image
	// brokerImage is the broker's disk, if its power is cut.
	brokerImage *image
	// startTook is how long the last start took.
	startTook time.Duration
	versions  versions
	// stock is nil before the first move.
	stock *stock
	// deferredAtFaults adds up the messages that were deferred as each fault began.
	deferredAtFaults int
}

func newRig(s settings, dir string) *rig {
	accounts := newLedger(s.seed, s.clients, s.lanes, !stores[s.store].bundled())
	accounts.prefixOnly = stores[s.store].class == "kafka"
	return &rig{
		settings: s,
		dir:      dir,
		random:   rand.New(rand.NewPCG(s.seed, 0)), //nolint:gosec // seeded on purpose
		ledger:   accounts,
		versions: versions{good: map[string]string{}},
	}
}

func (r *rig) setUp(ctx context.Context) (err error) {
	kind := stores[r.store]
	if kind.broker != nil {
		if r.broker, err = kind.broker(ctx, filepath.Join(r.dir, "broker")); err != nil {
			return err
		}
		r.closers = append(r.closers, r.broker.Close)
		start := r.broker.Start
		if kind.onImage {
			start = r.startBrokerOnImage
		}
		if err := start(ctx); err != nil {
			return err
		}
	}
	if kind.cluster {
		if err := r.startCluster(ctx); err != nil {
			return err
		}
	}
	var release func()
	if r.http, release, err = harness.ReservePort(); err != nil {
		return err
	}
	r.closers = append(r.closers, release)
	mount := r.mountDisk
	if r.cuts > 0 {
		mount = r.mountImage
	}
	if err := mount(); err != nil {
		return err
	}
	r.backend.ledger = r.ledger
	server := httptest.NewServer(&r.backend)
	r.closers, r.backendAddr = append(r.closers, server.Close), server.Listener.Addr().String()
	if err := errors.Join(r.installESB(kind), r.configure()); err != nil {
		return err
	}
	return r.start()
}

// setData says where the next start finds its data directory.
func (r *rig) setData(path string) {
	r.data = path
	r.install.Env = []string{"ESB_HTTP=" + r.http, "ESB_DATA=" + path}
}

// findProgram builds without the race detector, which would leave time for few faults.
func (s settings) findProgram(dir string) (string, error) {
	if s.program == "" {
		return build.Plain(dir, "cmd/esb")
	}
	return filepath.Abs(s.program)
}

func (r *rig) installESB(kind storeKind) (err error) {
	r.install.Dir = r.dir
	r.install.Program, err = r.findProgram(r.dir)
	if err != nil || kind.bundled() {
		return err
	}
	plugin := r.plugin
	if plugin == "" {
		if plugin, err = build.Plain(r.dir, "cmd/esb-store-"+kind.class); err != nil {
			return err
		}
	}
	_, err = r.operate(0, "plugin", "install", plugin)
	return err
}

func (r *rig) configure() error {
	brokerAddr := r.cluster.Addr()
	if r.broker != nil {
		brokerAddr = r.broker.Addr
	}
	xml := stores[r.store].configuration(r.lanes, brokerAddr, r.backendAddr, r.edition, r.stock.artifacts())
	return os.WriteFile(filepath.Join(r.dir, "esb.xml"), xml, 0o600)
}

// operate runs a command, which must exit with the given code, and returns all that it printed.
func (r *rig) operate(exit int, args ...string) (string, error) {
	result, err := r.install.Run(args...)
	if err == nil && result.Exit != exit {
		err = fmt.Errorf("esb %s should exit with %d: %v", strings.Join(args, " "), exit, result)
	}
	return result.Stdout + result.Stderr, err
}

// reload uses the command or SIGHUP, at random. esb must accept it.
func (r *rig) reload() error {
	began := time.Now()
	defer func() { r.versions.reloadTook = time.Since(began) }()
	reloads := func() int { return strings.Count(r.esb.Log(), "msg=reloaded") }
	before := reloads()
	var err error
	if r.random.IntN(2) == 0 {
		_, err = r.operate(0, "reload", "--admin", r.esb.Admin)
	} else {
		err = signalTo(r.esb.PID(), syscall.SIGHUP)
	}
	if err != nil {
		return err
	}
	harness.Until(func() bool { return reloads() > before || r.esb.Exited() })
	if reloads() == before {
		return errors.New("esb did not reload")
	}
	return nil
}

func (r *rig) start() error {
	began := time.Now()
	esb, err := r.install.Start()
	if err == nil {
		r.esb = esb
		r.startTook = time.Since(began)
	}
	return err
}

func (r *rig) close() {
	if r.esb != nil {
		r.esb.Kill()
	}
	for _, closer := range slices.Backward(r.closers) {
		closer()
	}
}

// strike injects the faults, each once traffic flows again after the last. It returns those begun.
func (r *rig) strike(ctx context.Context, plan []fault, progress io.Writer) ([]fault, error) {
	for i, f := range plan {
		before, _ := r.ledger.counts()
		err := r.flow(ctx, max(settle+r.random.IntN(settle), r.messages*(i+1)/len(plan)/len(r.lanes)-slices.Min(before)))
		if errors.Is(err, errExited) {
			r.ledger.note(findings{exits: {fmt.Sprintf("before fault %d", i+1)}})
		}
		if err != nil {
			return plan[:i], fmt.Errorf("before fault %d: %w", i+1, err)
		}
		r.deferredAtFaults += r.countDeferred()
		began := time.Now()
		struck := r.esb
		err = f.inject(ctx, r)
		if err == nil {
			err = r.flow(ctx, settle)
		}
		if errors.Is(err, errExited) || f.esb == livesOn && struck.Exited() {
			r.ledger.note(findings{exits: {fmt.Sprintf("at fault %d (%s)", i+1, f.name)}})
		}
		if err != nil {
			return plan[:i+1], fmt.Errorf("fault %d (%s): %w", i+1, f.name, err)
		}
		r.ledger.nextFault()
		fmt.Fprintf(progress, "%s fault %d: %s, over in %v\n", began.Format("15:04:05.000"), i+1, f.name, time.Since(began).Round(time.Millisecond))
	}
	return plan, nil
}

func (r *rig) countDeferred() (total int) {
	for _, l := range r.lanes {
		if l.defers {
			p, _ := r.esb.Processor(l.name) // A failure counts as none.
			total += p.Deferred
		}
	}
	return total
}

// flow waits until more messages have arrived from each store.
func (r *rig) flow(ctx context.Context, more int) error {
	from, _ := r.ledger.counts()
	return r.await(ctx, func(arrived counts, _ int) bool { return arrived.leastGain(from) >= more })
}

func (r *rig) await(ctx context.Context, done func(arrived counts, owed int) bool) error {
	var last counts
	for moved := time.Now(); ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
		switch arrived, owed := r.ledger.counts(); {
		case done(arrived, owed):
			return nil
		case r.esb.Exited():
			return errExited
		case !slices.Equal(arrived, last):
			last, moved = arrived, time.Now()
		case time.Since(moved) > r.patience:
			return fmt.Errorf("nothing has been delivered for %v", r.patience)
		}
	}
	return ctx.Err()
}

// drain waits for all that is owed, and returns the parked bodies.
func (r *rig) drain(ctx context.Context) (parked [][]byte, err error) {
	stalled := r.await(ctx, func(_ counts, owed int) bool { return owed == 0 })
	// A message that the backend has just refused may still be on its way to the fail store.
	harness.Until(func() bool {
		return stalled != nil || r.esb.Exited() || !slices.ContainsFunc(r.lanes, func(l lane) bool {
			depth, err := r.esb.Depth(l.name)
			// Beside a broker, the deferred are in a store of their own.
			p, laterErr := r.esb.Processor(l.name)
			return err != nil || laterErr != nil || depth+p.Deferred > 0
		})
	})
	all, err := r.esb.Messages(failStore)
	for _, m := range all {
		parked = append(parked, unwrap([]byte(m.Body)))
	}
	return parked, errors.Join(stalled, err, r.auditStock())
}
