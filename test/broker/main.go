// Command broker runs a real message broker on loopback, for tests and for trying esb:
//
//	go run ./test/broker kafka|activemq|activemq6|artemis|qpid|rabbitmq --dir DIR [--port PORT] [--set key=value]...
//
// It prints "ready 127.0.0.1:PORT" once the broker serves, keeps the data and the logs in DIR across
// starts, and stops on SIGTERM or Ctrl-C. The port is 61616 for ActiveMQ, 5672 for RabbitMQ and Qpid, and
// a free one for Kafka. kafka, activemq6, artemis and qpid need a JDK, 17 or later, and, the first time, Maven;
// activemq needs a JDK and Debian's package; rabbitmq needs rabbitmq-server.
//
// kafka --nodes 3 runs a cluster, and prints its addresses with commas between them.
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

type prepare func(ctx context.Context, dir string, port int, settings ...string) (*launch.Broker, error)

var brokers = map[string]struct {
	prepare prepare
	port    int
}{
	"kafka":     {launch.Kafka, 0},
	"activemq":  {activeMQ(launch.ActiveMQ), 61616},
	"activemq6": {activeMQ(launch.ActiveMQ6), 61616},
	"artemis":   {launch.Artemis, 61616},
	"qpid":      {launch.Qpid, 5672},
	"rabbitmq":  {launch.RabbitMQ, 5672},
}

func activeMQ(version func(context.Context, string, launch.ActiveMQConfig) (*launch.Broker, error)) prepare {
	return func(ctx context.Context, dir string, port int, settings ...string) (*launch.Broker, error) {
		if len(settings) > 0 {
			return nil, errors.New("ActiveMQ Classic takes no --set")
		}
		return version(ctx, dir, launch.ActiveMQConfig{Port: port})
	}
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
	usage := fmt.Errorf("usage: go run ./test/broker %s --dir DIR [--port PORT] [--set key=value]...", //nolint:staticcheck // The dots are the usage's.
		strings.Join(slices.Sorted(maps.Keys(brokers)), "|"))
	if len(args) == 0 || brokers[args[0]].prepare == nil {
		return usage
	}
	flags := flag.NewFlagSet(args[0], flag.ExitOnError)
	dir := flags.String("dir", "", "the `folder` for data and logs, kept across starts")
	port := flags.Int("port", brokers[args[0]].port, "the `port` on 127.0.0.1; 0 is a free one")
	nodes := flags.Int("nodes", 1, "for kafka, 3 runs a cluster on the port and the two after it")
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
	if *nodes != 1 && (*nodes != 3 || args[0] != "kafka") {
		return errors.New("--nodes is 1, or 3 for kafka")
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

	if *nodes > 1 {
		return runKafkaCluster(ctx, *dir, *port, settings)
	}
	broker, err := brokers[args[0]].prepare(ctx, *dir, *port, settings...)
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
