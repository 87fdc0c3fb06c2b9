package e2e

import (
	"path/filepath"
	"sync"

	"github.com/esb/esb/test/internal/harness"
)

var buildKafkaStore = sync.OnceValues(func() (string, error) {
	return harness.Build(filepath.Join(binDir, "kafka"), "cmd/esb-store-kafka")
})

// installKafka installs the Kafka store, which is built once for all tests.
func (b *bus) installKafka() {
	b.t.Helper()
	program, err := buildKafkaStore()
	check(b.t, err)
	b.run(0, "plugin", "install", program)
}
