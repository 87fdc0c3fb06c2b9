// Command bench measures esb beside a bare relay and its peers, in one run, and checks that every
// message arrived unchanged. docs/benchmarks.md gives the method; scenarios.go lists what is measured.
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
)

type settings struct {
	messages, backlog, size, connections, clients, rounds int
	timeout, soakFor, rest                                time.Duration
	chart, dir, against                                   string
	scenarios                                             []scenario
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
	flags.IntVar(&s.backlog, "backlog", 1_000_000, "messages that backlog, deferred, backup and admin-depth queue")
	flags.IntVar(&s.size, "size", 1024, "bytes in a message")
	flags.IntVar(&s.connections, "connections", 64, "clients that send at once")
	flags.IntVar(&s.clients, "clients", 200, "clients that each send 16 MiB in large")
	flags.DurationVar(&s.soakFor, "soak", 15*time.Minute, "how long soak sends")
	flags.DurationVar(&s.rest, "rest", 5*time.Second, "how long a program idles in peers-start before its memory is read")
	flags.IntVar(&s.rounds, "rounds", 5, "runs of each subject in each scenario")
	flags.DurationVar(&s.timeout, "timeout", time.Hour, "longest time that one server may run, besides -soak")
	flags.StringVar(&s.dir, "dir", os.TempDir(), "where the stores go; on tmpfs a sync costs nothing")
	flags.StringVar(&s.chart, "chart", "", "an SVG file to draw "+chartedScenario+" in")
	flags.StringVar(&s.against, "against", "", "another esb binary, such as the last release, to be each scenario's yardstick")
	_ = flags.Parse(args) // It exits on an error.
	switch {
	case flags.NArg() > 0:
		return s, fmt.Errorf("unexpected argument %q; choose with -scenarios", flags.Arg(0))
	case min(s.messages, s.backlog, s.connections, s.clients, s.rounds) < 1 || min(s.timeout, s.soakFor, s.rest) <= 0:
		return s, errors.New("-messages, -backlog, -connections, -clients, -rounds, -timeout, -soak and -rest must be above zero")
	case s.size < minSize || s.size > maxSize:
		return s, fmt.Errorf("-size must be from %d to %d", minSize, maxSize)
	}
	for name := range strings.SplitSeq(*names, ",") {
		i := slices.Index(known, strings.TrimSpace(name))
		if i < 0 {
			return s, fmt.Errorf("no scenario %q; there are %s", name, strings.Join(known, ", "))
		}
		sc := scenarios[i]
		if s.against != "" {
			var err error
			if sc, err = sc.against(s.against); err != nil {
				return s, err
			}
		}
		s.scenarios = append(s.scenarios, sc)
	}
	if s.chart != "" && !slices.ContainsFunc(s.scenarios, func(sc scenario) bool { return sc.name == chartedScenario }) {
		return s, fmt.Errorf("-chart needs the scenario %s", chartedScenario)
	}
	return s, nil
}

type bench struct {
	settings
	// out takes the table, progress each run's figures, and notes what follows the table.
	out, progress io.Writer
	notes         strings.Builder
	work          string
	// programs maps a main package to its binary, and a Java class to its classpath.
	programs map[string]string
	// plugins maps a plugin's package to a plugins directory that holds it.
	plugins map[string]string
	kafka   kafka
}

func run(ctx context.Context, s settings, out, progress io.Writer) error {
	dir, err := os.MkdirTemp(s.dir, "esb-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	b := &bench{settings: s, out: out, progress: progress, work: dir, programs: map[string]string{}, plugins: map[string]string{}}
	stopKafka, err := b.startKafka(ctx, out)
	if err != nil {
		return err
	}
	defer stopKafka()

	fmt.Fprintf(out, "%d bytes a message, %d connections; %s, %s/%s, %d CPUs\n\n%s",
		s.size, s.connections, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), tableHead)
	for _, sc := range b.scenarios {
		if err := b.runScenario(ctx, sc); errors.Is(err, broker.ErrUnavailable) {
			fmt.Fprintf(&b.notes, "\n%s is left out: %v\n", sc.name, err)
		} else if err != nil {
			return fmt.Errorf("%s: %w", sc.name, err)
		}
	}
	fmt.Fprint(out, &b.notes)
	return nil
}

func (b *bench) runScenario(ctx context.Context, sc scenario) error {
	for _, sub := range sc.subjects {
		if err := b.build(ctx, sub); err != nil {
			return err
		}
	}
	if sc.run == nil {
		return b.compareFresh(ctx, sc)
	}
	return sc.run(b, ctx, sc)
}
