// Package brokertest gives tests real brokers on loopback, and puts them in the slow tier. Where a
// broker cannot be run the test is skipped with the reason, or fails if CI=true.
package brokertest

import (
	"context"
	"errors"
	"os"
	"sync"
	"testing"

	"github.com/esb/esb/test/broker/launch"
	"github.com/esb/esb/test/need"
)

// Broker is a running broker. Its methods fail the test that it was given to.
type Broker struct {
	// Addr is host:port.
	Addr string
	// TLSAddr is that of the listener that [TLS] adds.
	TLSAddr string

	t      testing.TB
	server *launch.Broker
	javaMu sync.Mutex
	java   *JavaClient
}

// Kafka starts a Kafka that ends with the test. Opts are extra lines of server.properties. Listeners
// named there are added to PLAINTEXT, which serves Addr, and CONTROLLER; see [launch.Kafka].
func Kafka(t testing.TB, opts ...string) *Broker {
	t.Helper()
	return own(t, kafka(opts...))
}

// SharedKafka returns the one Kafka of this test binary, and starts it on first use. Tests keep
// to topics and groups of their own, and do not stop it. TestMain must call [Main] or [StopShared].
func SharedKafka(t testing.TB) *Broker { t.Helper(); return sharedKafka.get(t, kafka()) }

func kafka(opts ...string) prepare {
	return func(dir string) (*launch.Broker, error) { return launch.Kafka(context.Background(), dir, 0, opts...) }
}

// RabbitMQ starts a RabbitMQ that ends with the test, with extra lines of rabbitmq.conf.
// See [launch.RabbitMQ] for its users and virtual hosts.
func RabbitMQ(t testing.TB, confLines ...string) *Broker {
	t.Helper()
	return own(t, rabbitMQ(confLines...))
}

// SharedRabbitMQ is to [RabbitMQ] what [SharedKafka] is to [Kafka].
func SharedRabbitMQ(t testing.TB) *Broker { t.Helper(); return sharedRabbitMQ.get(t, rabbitMQ()) }

func rabbitMQ(confLines ...string) prepare {
	return func(dir string) (*launch.Broker, error) {
		return launch.RabbitMQ(context.Background(), dir, 0, confLines...)
	}
}

// prepare makes a broker, not yet running, with its data in dir.
type prepare func(dir string) (*launch.Broker, error)

func own(t testing.TB, prepare prepare) *Broker {
	t.Helper()
	need.Slow(t, "runs a broker")
	server, err := prepare(t.TempDir())
	require(t, err)
	t.Cleanup(server.Close)
	b := &Broker{Addr: server.Addr, TLSAddr: server.TLSAddr, t: t, server: server}
	b.Start()
	return b
}

type shared struct {
	sync.Mutex
	dir    string
	server *launch.Broker
	err    error
}

var sharedKafka, sharedActiveMQ, sharedRabbitMQ shared

func (s *shared) get(t testing.TB, prepare prepare) *Broker {
	t.Helper()
	need.Slow(t, "runs a broker")
	s.Lock()
	defer s.Unlock()
	if s.server == nil && s.err == nil {
		s.err = s.start(prepare)
	}
	require(t, s.err)
	return &Broker{Addr: s.server.Addr, t: t, server: s.server}
}

func (s *shared) start(prepare prepare) (err error) {
	if s.dir, err = os.MkdirTemp("", "esb-broker-"); err != nil {
		return err
	}
	if s.server, err = prepare(s.dir); err != nil {
		return err
	}
	return s.server.Start(context.Background())
}

// StopShared ends the shared brokers, if there are any, and removes their data.
func StopShared() {
	for _, s := range []*shared{&sharedKafka, &sharedActiveMQ, &sharedArtemis, &sharedRabbitMQ, &sharedQpid} {
		s.Lock()
		if s.server != nil {
			s.server.Close()
		}
		_ = os.RemoveAll(s.dir) // It is only a temporary folder.
		s.dir, s.server, s.err = "", nil, nil
		s.Unlock()
	}
}

// Main is a whole TestMain: it runs the tests, ends the shared brokers and exits.
func Main(m *testing.M) {
	code := m.Run()
	StopShared()
	os.Exit(code)
}

// KafkaClasspath returns a value for `java -cp` that holds Kafka's broker and its Java client.
func KafkaClasspath(t testing.TB) string {
	t.Helper()
	need.Slow(t, "runs Java")
	jars, err := launch.KafkaClasspath(context.Background())
	require(t, err)
	return jars
}

// Start runs a stopped or killed broker again, on the same port and data, and waits until it serves.
func (b *Broker) Start() { b.t.Helper(); require(b.t, b.server.Start(context.Background())) }

// Stop shuts the broker down in good order.
func (b *Broker) Stop() { b.t.Helper(); require(b.t, b.server.Stop()) }

// Kill sends SIGKILL and waits for the end.
func (b *Broker) Kill() { b.server.Kill() }

// Freeze sends SIGSTOP: connections stay open and nothing is answered.
func (b *Broker) Freeze() { b.t.Helper(); require(b.t, b.server.Freeze()) }

// Thaw undoes [Broker.Freeze].
func (b *Broker) Thaw() { b.t.Helper(); require(b.t, b.server.Thaw()) }

// Log returns what the broker has logged since its last start.
func (b *Broker) Log() string { return b.server.Log() }

func require(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, launch.ErrUnavailable) {
		need.Missing(t, err.Error())
	}
	if err != nil {
		t.Fatal(err)
	}
}
