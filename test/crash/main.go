// Command crash sends numbered messages through esb while it injects faults and upgrades plugins, and
// then audits what became of each. It also cuts the power, damages files, and kills upgrades of the data.
// docs/crash-test.md gives the method.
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
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/esb/esb/test/broker/launch"
	"github.com/esb/esb/test/internal/harness"
)

type settings struct {
	store, program, plugin string
	// tempDir holds the run's folder.
	tempDir                   string
	lanes                     []lane
	seed                      uint64
	faults, messages, clients int
	// One of these, if set, is what the run does in place of the faults.
	cuts, trials, upgrades int
	// oldProgram, if set, writes the data for the upgrades.
	oldProgram string
	// patience is how long deliveries may stand still once a fault is over.
	patience, timeout time.Duration
	// only, if set, names the faults, or the files of trials, to choose from.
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
	flags.Func("plugin", "the broker's store to test, if not this checkout's", func(path string) (err error) {
		s.plugin, err = filepath.Abs(path)
		return err
	})
	flags.StringVar(&s.tempDir, "dir", os.TempDir(), "where the run's files go, and a failure's logs stay")
	s.lanes = allLanes
	flags.Func("lanes", "the processors to run (default "+strings.Join(laneNames(allLanes), ",")+")", func(names string) (err error) {
		s.lanes, err = parseLanes(names)
		return err
	})
	flags.Uint64Var(&s.seed, "seed", rand.Uint64N(1e9), "chooses the faults, their lengths and the messages") //nolint:gosec // no secret
	flags.IntVar(&s.faults, "faults", 50, "faults to inject")
	flags.IntVar(&s.cuts, "cuts", 0, "power cuts to make, in place of the faults; needs root")
	flags.IntVar(&s.trials, "trials", 0, "data directories to damage, in place of the faults")
	flags.IntVar(&s.upgrades, "upgrades", 0, "upgrades of an earlier release's data to kill midway, in place of the faults")
	flags.Func("old", "the release that writes the data for -upgrades, in place of the archives of 9e36574", func(path string) (err error) {
		s.oldProgram, err = filepath.Abs(path)
		return err
	})
	flags.IntVar(&s.messages, "messages", 0, "the least messages to deliver; each fault takes 200 or more in each lane")
	flags.IntVar(&s.clients, "clients", 32, "clients that send at once")
	flags.DurationVar(&s.patience, "patience", 2*harness.Patience, "how long deliveries may stand still after a fault")
	flags.DurationVar(&s.timeout, "timeout", 2*time.Hour, "longest time for the run")
	flags.Func("only", "a fault or a trial's file to choose from, as the report names it; may be repeated", func(name string) error {
		s.only = append(s.only, name)
		return nil
	})
	_ = flags.Parse(args) // It exits on an error.
	switch _, exists := stores[s.store]; {
	case flags.NArg() > 0:
		return s, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case !exists:
		return s, fmt.Errorf("no store %q; there are %s", s.store, known)
	case s.plugin != "" && stores[s.store].bundled():
		return s, fmt.Errorf("-plugin does not go with the store %s, which is part of -esb", s.store)
	case min(s.faults, s.clients) < 1 || min(s.messages, s.cuts, s.trials, s.upgrades) < 0 || min(s.patience, s.timeout) <= 0:
		return s, errors.New("-faults, -clients, -patience and -timeout must be above zero, and the other counts not below")
	}
	return s, checkFlagsApply(flags, s)
}

// kindFlags has, for each kind of run, the flags that it honours beside -esb, -dir, -seed and -timeout.
var kindFlags = map[string][]string{
	"faults":   {"store", "plugin", "lanes", "messages", "clients", "patience", "only"},
	"cuts":     {"lanes", "messages", "clients", "patience", "only"},
	"trials":   {"only"},
	"upgrades": {"old"},
}

// kind names the flag that has the count of the run.
func (s settings) kind() string {
	switch {
	case s.upgrades > 0:
		return "upgrades"
	case s.trials > 0:
		return "trials"
	case s.cuts > 0:
		return "cuts"
	}
	return "faults"
}

func checkFlagsApply(flags *flag.FlagSet, s settings) (err error) {
	honoured := append([]string{s.kind(), "esb", "dir", "seed", "timeout"}, kindFlags[s.kind()]...)
	flags.Visit(func(f *flag.Flag) {
		if !slices.Contains(honoured, f.Name) {
			err = fmt.Errorf("-%s does not go with -%s", f.Name, s.kind())
		}
	})
	return err
}

// run writes the report to out, and a line for each step to progress. A failure leaves its logs behind.
func run(ctx context.Context, s settings, out, progress io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	dir, err := os.MkdirTemp(s.tempDir, "esb-crash-")
	if err != nil {
		return err
	}
	fmt.Fprintf(progress, "seed %d\n", s.seed)
	var again string
	lanes := strings.Join(laneNames(s.lanes), ",")
	switch s.kind() {
	case "upgrades":
		again = fmt.Sprint("-upgrades ", s.upgrades)
		err = runUpgrades(ctx, s, dir, out, progress)
	case "trials":
		again = fmt.Sprint("-trials ", s.trials)
		err = runTrials(ctx, s, dir, out, progress)
	case "cuts":
		again = fmt.Sprintf("-cuts %d -messages %d -clients %d -lanes %s", s.cuts, s.messages, s.clients, lanes)
		err = runUnderLoad(ctx, s, dir, out, progress)
	default:
		again = fmt.Sprintf("-store %s -faults %d -messages %d -clients %d -lanes %s", s.store, s.faults, s.messages, s.clients, lanes)
		err = runUnderLoad(ctx, s, dir, out, progress)
	}
	if err != nil && !errors.Is(err, launch.ErrUnavailable) {
		return fmt.Errorf("%w\nto try again: -seed %d %s; the logs are in %s", err, s.seed, again, dir)
	}
	return errors.Join(err, os.RemoveAll(dir))
}

// runUnderLoad injects faults or power cuts while clients send.
func runUnderLoad(ctx context.Context, s settings, dir string, out, progress io.Writer) error {
	r := newRig(s, dir)
	plan, err := r.plan()
	if err == nil {
		err = r.setUp(ctx)
	}
	if err != nil {
		r.close()
		return err
	}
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
	result.deferredAtFaults = r.deferredAtFaults
	result.write(out, s, time.Since(began))
	if taken > 0 {
		fmt.Fprintf(out, "drained, the data takes %.1f MiB beside its ballast and tracked events\n", float64(taken)/(1<<20))
	}
	return errors.Join(err, result.err())
}
