// Package brokertest gives tests real brokers on loopback. Where a broker cannot be run the test
// is skipped with the reason, or fails if CI=true.
package brokertest

import (
	"context"
	"errors"
	"os"
	"sync"
	"testing"

	"github.com/esb/esb/test/broker/launch"
)

// Broker is a running broker. Its methods fail the test that it was given to.
type Broker struct {
	// Addr is host:port.
	Addr string

	t      testing.TB
	server *launch.Broker
}

// Kafka starts a Kafka that ends with the test. Opts are extra lines of server.properties. Listeners
// named there are added to PLAINTEXT, which serves Addr, and CONTROLLER; see [launch.Kafka].
func Kafka(t testing.TB, opts ...string) *Broker {
	t.Helper()
	server, err := launch.Kafka(context.Background(), t.TempDir(), 0, opts...)
	require(t, err)
	t.Cleanup(server.Close)
	b := &Broker{Addr: server.Addr, t: t, server: server}
	b.Start()
	return b
}

var shared struct {
	sync.Mutex
	dir    string
	server *launch.Broker
	err    error
}

// SharedKafka returns the one Kafka of this test binary, and starts it on first use. Tests keep
// to topics and groups of their own, and do not stop it. TestMain must call [Main] or [StopShared].
func SharedKafka(t testing.TB) *Broker {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.server == nil && shared.err == nil {
		shared.err = startShared()
	}
	require(t, shared.err)
	return &Broker{Addr: shared.server.Addr, t: t, server: shared.server}
}

func startShared() (err error) {
	if shared.dir, err = os.MkdirTemp("", "esb-kafka-"); err != nil {
		return err
	}
	if shared.server, err = launch.Kafka(context.Background(), shared.dir, 0); err != nil {
		return err
	}
	return shared.server.Start(context.Background())
}

// StopShared ends the shared broker, if there is one, and removes its data.
func StopShared() {
	shared.Lock()
	defer shared.Unlock()
	if shared.server != nil {
		shared.server.Close()
	}
	_ = os.RemoveAll(shared.dir) // It is only a temporary folder.
	shared.dir, shared.server, shared.err = "", nil, nil
}

// Main is a whole TestMain: it runs the tests, ends the shared broker and exits.
func Main(m *testing.M) {
	code := m.Run()
	StopShared()
	os.Exit(code)
}

// KafkaClasspath returns a value for `java -cp` that holds Kafka's broker and its Java client.
func KafkaClasspath(t testing.TB) string {
	t.Helper()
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
	if errors.Is(err, launch.ErrUnavailable) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}
