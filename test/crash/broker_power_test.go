package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/esb/esb/test/build"
)

func TestAClassicQueueIsCaughtByACutOfTheBrokersPower(t *testing.T) {
	plugin := mutant(t, "cmd/esb-store-rabbitmq", build.Edit{File: "stores/internal/amqp/declare.go", Old: "q.Own && l.isRabbitMQ()", New: "false"})
	report, err := crash(t, "-store=rabbitmq-power", "-plugin", plugin, "-dir", t.TempDir(), plainLanes,
		"-seed=9", "-faults=1", "-clients=8", "-only=cut the broker's power, with a backlog", "-patience=5s")
	if !strings.Contains(fmt.Sprint(err), " lost, first ") {
		t.Errorf("no loss is reported: %v\n%s", err, report)
	}
}
