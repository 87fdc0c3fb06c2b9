// Command bench measures esb beside a bare relay, in one run, and checks that every message
// arrived unchanged. docs/benchmarks.md gives the method; scenarios.go lists what is measured.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	broker "github.com/esb/esb/test/broker/launch"
	"github.com/esb/esb/test/internal/harness"
)

type settings struct {
	messages, backlog, size, connections, rounds int
	timeout                                      time.Duration
	dir                                          string
	scenarios                                    []scenario
}

func main() {
	s, err := parse(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, s, os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parse(args []string) (settings, error) {
	var s settings
	var known []string
	for _, sc := range scenarios {
		known = append(known, sc.name)
	}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	names := flags.String("scenarios", strings.Join(known, ","), "which to run")
	flags.IntVar(&s.messages, "messages", 100_000, "messages in each run")
	flags.IntVar(&s.backlog, "backlog", 1_000_000, "messages that backlog and admin-depth queue")
	flags.IntVar(&s.size, "size", 1024, "bytes in a message")
	flags.IntVar(&s.connections, "connections", 64, "clients that send at once")
	flags.IntVar(&s.rounds, "rounds", 5, "runs of each subject in each scenario")
	flags.DurationVar(&s.timeout, "timeout", 15*time.Minute, "longest time for one run")
	flags.StringVar(&s.dir, "dir", os.TempDir(), "where the stores go; on tmpfs a sync costs nothing")
	_ = flags.Parse(args) // It exits on an error.
	switch {
	case flags.NArg() > 0:
		return s, fmt.Errorf("unexpected argument %q; choose with -scenarios", flags.Arg(0))
	case min(s.messages, s.backlog, s.connections, s.rounds) < 1 || s.timeout <= 0:
		return s, errors.New("-messages, -backlog, -connections, -rounds and -timeout must be above zero")
	case s.size < minSize || s.size > maxSize:
		return s, fmt.Errorf("-size must be from %d to %d", minSize, maxSize)
	}
	for name := range strings.SplitSeq(*names, ",") {
		i := slices.Index(known, strings.TrimSpace(name))
		if i < 0 {
			return s, fmt.Errorf("no scenario %q; there are %s", name, strings.Join(known, ", "))
		}
		s.scenarios = append(s.scenarios, scenarios[i])
	}
	return s, nil
}

// run writes the table to out, and each run's figures to progress.
func run(ctx context.Context, s settings, out, progress io.Writer) error {
	dir, err := os.MkdirTemp(s.dir, "esb-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b := &bench{settings: s, work: dir, programs: map[string]string{}, plugins: map[string]string{}}
	stopKafka, err := b.startKafka(ctx, out)
	if err != nil {
		return err
	}
	defer stopKafka()
	for _, sc := range b.scenarios {
		for _, sub := range sc.subjects {
			if sub.pkg != "" && b.programs[sub.pkg] == "" {
				if b.programs[sub.pkg], err = harness.BuildPlain(dir, sub.pkg); err != nil {
					return err
				}
			}
			if sub.plugin != "" && b.plugins[sub.plugin] == "" {
				if err := b.install(sub); err != nil {
					return err
				}
			}
		}
	}

	fmt.Fprintf(out, "%d bytes a message, %d connections; %s, %s/%s, %d CPUs\n\n%s",
		s.size, s.connections, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), tableHead)
	var notes string
	for _, sc := range b.scenarios {
		if sc.jms {
			if err := b.compareJMS(ctx, sc, out, progress); errors.Is(err, broker.ErrUnavailable) {
				notes += fmt.Sprintf("\n%s is left out: %v\n", sc.name, err)
			} else if err != nil {
				return err
			}
			continue
		}
		if sc.depths {
			if err := b.compareDepths(ctx, sc, out, progress); err != nil {
				return fmt.Errorf("%s: %w", sc.name, err)
			}
			continue
		}
		if sc.splits {
			note, err := b.compareSplits(ctx, sc, out, progress)
			if err != nil {
				return fmt.Errorf("%s: %w", sc.name, err)
			}
			notes += note
			continue
		}
		rounds := s.rounds
		if sc.backlog {
			rounds = 1
		}
		// A broker's JVM is slow at first, which would count against whoever goes first.
		if sc.kafka && sc.delay == 0 {
			if _, err := b.measure(ctx, sc, sc.subjects[0]); err != nil {
				return fmt.Errorf("%s, warming the broker: %w", sc.name, err)
			}
		}
		results := make([][]result, len(sc.subjects))
		for round := range rounds {
			// The subjects take turns to go first, so that none always inherits another's dirty pages.
			for turn := range sc.subjects {
				i := (round + turn) % len(sc.subjects)
				r, err := b.measure(ctx, sc, sc.subjects[i])
				if err != nil {
					return fmt.Errorf("%s, %s: %w", sc.name, sc.subjects[i].name, err)
				}
				fmt.Fprintf(progress, "%s, %s, round %d: %.0f a second, %s\n", sc.name, sc.subjects[i].name, round+1, r.rate(), megabytes(r.memory))
				results[i] = append(results[i], r)
			}
		}
		writeRows(out, sc, results)
	}
	fmt.Fprint(out, notes)
	return nil
}
