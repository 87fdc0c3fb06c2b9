// Command crash sends numbered messages through esb while it injects faults, and then audits what
// became of each. docs/crash-test.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/esb/esb/test/internal/harness"
)

type settings struct {
	store, program            string
	seed                      uint64
	faults, messages, clients int
	// cuts, if set, is how many power cuts come in place of the faults.
	cuts int
	// patience is how long deliveries may stand still once a fault is over.
	patience, timeout time.Duration
	// only, if set, names the faults to choose from.
	only []string
}

func main() {
	s, err := parse(os.Args[1:])
	if err == nil {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		err = run(ctx, s, os.Stdout, os.Stderr)
		stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "crash:", err)
		os.Exit(1)
	}
}

func parse(args []string) (settings, error) {
	var s settings
	known := strings.Join(slices.Sorted(maps.Keys(stores)), ", ")
	flags := flag.NewFlagSet("crash", flag.ExitOnError)
	flags.StringVar(&s.store, "store", "badger", "one of "+known)
	flags.StringVar(&s.program, "esb", "", "the program to test, if not this checkout's")
	flags.Uint64Var(&s.seed, "seed", rand.Uint64N(1e9), "chooses the faults, their lengths and the messages") //nolint:gosec // no secret
	flags.IntVar(&s.faults, "faults", 50, "faults to inject")
	flags.IntVar(&s.cuts, "cuts", 0, "power cuts to make, in place of the faults; needs root")
	flags.IntVar(&s.messages, "messages", 0, "the least messages to deliver; each fault takes 400 or more")
	flags.IntVar(&s.clients, "clients", 32, "clients that send at once")
	flags.DurationVar(&s.patience, "patience", 2*harness.Patience, "how long deliveries may stand still after a fault")
	flags.DurationVar(&s.timeout, "timeout", 2*time.Hour, "longest time for the run")
	flags.Func("only", "a fault to choose from, as the report names it; may be repeated", func(name string) error {
		s.only = append(s.only, name)
		return nil
	})
	_ = flags.Parse(args) // It exits on an error.
	switch _, exists := stores[s.store]; {
	case flags.NArg() > 0:
		return s, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case !exists:
		return s, fmt.Errorf("no store %q; there are %s", s.store, known)
	case s.cuts > 0 && s.store != "badger":
		return s, errors.New("-cuts is for the store badger: a broker's disk is not cut")
	case min(s.faults, s.clients) < 1 || min(s.messages, s.cuts) < 0 || min(s.patience, s.timeout) <= 0:
		return s, errors.New("-faults, -clients, -patience and -timeout must be above zero, and the other counts not below")
	}
	return s, nil
}

// run writes the report to out, and a line for each fault to progress. A failure leaves its logs behind.
func run(ctx context.Context, s settings, out, progress io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	dir, err := os.MkdirTemp("", "esb-crash-")
	if err != nil {
		return err
	}
	r := &rig{settings: s, dir: dir, random: rand.New(rand.NewPCG(s.seed, 0)), ledger: newLedger(s.seed, s.clients)} //nolint:gosec // seeded on purpose
	plan, err := r.plan()
	if err == nil {
		err = r.setUp(ctx)
	}
	if err != nil {
		r.close()
		return errors.Join(err, os.RemoveAll(dir))
	}
	fmt.Fprintf(progress, "seed %d\n", s.seed)
	began := time.Now()
	stopSending := r.send(ctx)
	done, err := r.strike(ctx, plan, progress)
	stopSending()
	parked, endErr := r.drain(ctx)
	err = errors.Join(err, endErr)
	var taken int64
	if s.cuts > 0 && err == nil {
		taken, err = r.awaitSpace(ctx, parked)
		err = errors.Join(err, r.checkNoDamageReported())
	}
	r.close()
	result := r.ledger.audit(done, parked)
	result.write(out, s, time.Since(began))
	count := fmt.Sprint("-faults ", s.faults)
	if s.cuts > 0 {
		count = fmt.Sprint("-cuts ", s.cuts)
	}
	if taken > 0 {
		fmt.Fprintf(out, "drained, the data takes %.1f MiB beside its ballast\n", float64(taken)/(1<<20))
	}
	if err = errors.Join(err, result.err()); err != nil {
		return fmt.Errorf("%w\nto try again: -store %s -seed %d %s -messages %d -clients %d; the logs are in %s", err, s.store, s.seed, count, s.messages, s.clients, dir)
	}
	return os.RemoveAll(dir)
}
