package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/need"
)

func TestAClassicQueueIsCaughtByACutOfTheBrokersPower(t *testing.T) {
	edited, err := build.Overlay(t.TempDir(), build.Edit{File: "stores/internal/amqp/declare.go", Old: "q.Own && l.isRabbitMQ()", New: "false"})
	check(t, err)
	need.Slow(t, "is a long crash run")
	// The run builds the plugin itself.
	t.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" -overlay="+edited)
	t.Setenv("TMPDIR", t.TempDir()) // for the logs that a failure leaves
	report, err := crash(t, "-store=rabbitmq-power", "-seed=9", "-faults=1", "-clients=8", "-only=cut the broker's power, with a backlog", "-patience=5s")
	if !strings.Contains(fmt.Sprint(err), " lost, first ") {
		t.Errorf("no loss is reported: %v\n%s", err, report)
	}
}
