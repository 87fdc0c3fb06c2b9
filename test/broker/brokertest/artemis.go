package brokertest

import (
	"context"
	"testing"

	"github.com/esb/esb/test/broker/launch"
)

var sharedArtemis shared

// Artemis starts an ActiveMQ Artemis that ends with the test, with extra broker properties.
// See [launch.Artemis] for its users.
func Artemis(t testing.TB, settings ...string) *Broker {
	t.Helper()
	return own(t, artemis(settings...))
}

// SharedArtemis is to [Artemis] what [SharedKafka] is to [Kafka].
func SharedArtemis(t testing.TB) *Broker {
	t.Helper()
	return sharedArtemis.get(t, artemis())
}

func artemis(settings ...string) prepare {
	return func(dir string) (*launch.Broker, error) {
		return launch.Artemis(context.Background(), dir, 0, settings...)
	}
}
