// Command broker runs a real message broker on loopback, for tests and for trying esb:
//
//	go run ./test/broker kafka --dir DIR --port PORT [--set key=value]...
//
// It prints "ready 127.0.0.1:PORT" once the broker serves, keeps the data and the logs in DIR across
// starts, and stops on SIGTERM or Ctrl-C. It needs Java 17 or later and, the first time, Maven.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/esb/esb/test/broker/launch"
)

var brokers = map[string]func(ctx context.Context, dir string, port int, settings ...string) (*launch.Broker, error){
	"kafka": launch.Kafka,
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	if err := run(ctx, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "broker:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	usage := fmt.Errorf("usage: go run ./test/broker %s --dir DIR --port PORT [--set key=value]...", //nolint:staticcheck // The dots are the usage's.
		strings.Join(slices.Sorted(maps.Keys(brokers)), "|"))
	if len(args) == 0 || brokers[args[0]] == nil {
		return usage
	}
	flags := flag.NewFlagSet(args[0], flag.ExitOnError)
	dir := flags.String("dir", "", "the `folder` for data and logs, kept across starts")
	port := flags.Int("port", 0, "the `port` on 127.0.0.1; a free one if not given")
	var settings []string
	flags.Func("set", "a server property as `key=value`; may be repeated", func(s string) error {
		settings = append(settings, s)
		return nil
	})
	if err := flags.Parse(args[1:]); err != nil || *dir == "" || flags.NArg() > 0 {
		return errors.Join(err, usage)
	}
	if *port < 0 || *port > 65535 {
		return fmt.Errorf("--port %d is not between 0 and 65535", *port)
	}

	// `go run` dies of SIGTERM without passing it on, so losing the parent counts as one.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func(parent int) {
		for os.Getppid() == parent && ctx.Err() == nil {
			time.Sleep(100 * time.Millisecond)
		}
		cancel()
	}(os.Getppid())

	broker, err := brokers[args[0]](ctx, *dir, *port, settings...)
	if err == nil {
		defer broker.Close()
		err = broker.Start(ctx)
	}
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	fmt.Println("ready", broker.Addr)
	for ctx.Err() == nil {
		if !broker.Running() {
			return fmt.Errorf("%s ended by itself:\n%s", args[0], broker.Log())
		}
		time.Sleep(100 * time.Millisecond)
	}
	return broker.Stop()
}
