package brokertest

import (
	"context"
	"testing"

	"github.com/esb/esb/test/broker/launch"
	"github.com/esb/esb/test/need"
)

// KafkaCluster prepares a Kafka of three nodes that ends with the test, and starts none of them.
// See [launch.KafkaCluster].
func KafkaCluster(t testing.TB, settings ...string) launch.Cluster {
	t.Helper()
	need.Slow(t, "runs three brokers")
	cluster, err := launch.KafkaCluster(context.Background(), t.TempDir(), 0, settings...)
	require(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}
