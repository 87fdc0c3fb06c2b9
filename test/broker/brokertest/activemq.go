package brokertest

import (
	"context"
	"testing"

	"github.com/esb/esb/test/broker/launch"
	"github.com/esb/esb/test/need"
)

// Option changes an ActiveMQ.
type Option func(*launch.ActiveMQConfig)

// Port fixes the port, for configuration that must run unedited.
func Port(n int) Option { return func(c *launch.ActiveMQConfig) { c.Port = n } }

// Login refuses everybody but this user, and "guest", who has the same password and no permission.
func Login(user, password string) Option {
	return func(c *launch.ActiveMQConfig) { c.User, c.Password = user, password }
}

// StoreLimit makes the broker block producers while its store, index included, holds so many bytes.
func StoreLimit(bytes int64) Option { return func(c *launch.ActiveMQConfig) { c.StoreLimit = bytes } }

// MaxFrame sets the size of the largest message.
func MaxFrame(bytes int) Option { return func(c *launch.ActiveMQConfig) { c.MaxFrame = bytes } }

// TLS adds an ssl:// listener at [Broker.TLSAddr].
func TLS(certPEMFile, keyPEMFile string) Option {
	return func(c *launch.ActiveMQConfig) { c.CertFile, c.KeyFile = certPEMFile, keyPEMFile }
}

// ActiveMQ starts an ActiveMQ 5 that ends with the test.
func ActiveMQ(t testing.TB, opts ...Option) *Broker {
	t.Helper()
	return own(t, activeMQ(launch.ActiveMQ, opts))
}

// ActiveMQ6 starts an ActiveMQ 6 that ends with the test.
func ActiveMQ6(t testing.TB) *Broker {
	t.Helper()
	return own(t, activeMQ(launch.ActiveMQ6, nil))
}

// SharedActiveMQ is to [ActiveMQ] what [SharedKafka] is to [Kafka].
func SharedActiveMQ(t testing.TB) *Broker {
	t.Helper()
	return sharedActiveMQ.get(t, activeMQ(launch.ActiveMQ, nil))
}

// ActiveMQClasspath returns a value for `java -cp` that holds ActiveMQ 5 and its Java client.
func ActiveMQClasspath(t testing.TB) string {
	t.Helper()
	need.Slow(t, "runs Java")
	jars, err := launch.ActiveMQClasspath(context.Background())
	require(t, err)
	return jars
}

// ActiveMQ6Classpath is [ActiveMQClasspath] for version 6.
func ActiveMQ6Classpath(t testing.TB) string {
	t.Helper()
	need.Slow(t, "runs Java")
	jars, err := launch.ActiveMQ6Classpath(context.Background())
	require(t, err)
	return jars
}

func activeMQ(version func(context.Context, string, launch.ActiveMQConfig) (*launch.Broker, error), opts []Option) prepare {
	var config launch.ActiveMQConfig
	for _, opt := range opts {
		opt(&config)
	}
	return func(dir string) (*launch.Broker, error) { return version(context.Background(), dir, config) }
}
