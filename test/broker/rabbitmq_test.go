package main

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/esb/esb/test/broker/brokertest"
	"github.com/esb/esb/test/internal/harness"
)

func TestRabbitMQFreezesKeepsItsDataAndLeavesNoProcess(t *testing.T) {
	t.Parallel()
	b := brokertest.RabbitMQ(t, "channel_max = 77")
	open := func(user, vhost string) *amqp.Channel {
		conn, err := amqp.Dial("amqp://" + user + ":" + user + "@" + b.Addr + "/" + vhost)
		check(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		if conn.Config.ChannelMax != 77 {
			t.Errorf("channel_max is %d, want 77", conn.Config.ChannelMax)
		}
		channel, err := conn.Channel()
		check(t, err)
		_, err = channel.QueueDeclare("kept", true, false, false, false, nil)
		check(t, err)
		return channel
	}
	open("guest", "%2f")
	channel := open("admin", "carbon")
	check(t, channel.Confirm(false))
	confirmed, err := channel.PublishWithDeferredConfirm("", "kept", true, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte("one")})
	check(t, err)
	if !confirmed.Wait() {
		t.Fatal("the message was refused")
	}

	b.Freeze()
	if _, err := amqp.DialConfig("amqp://"+b.Addr, amqp.Config{Dial: amqp.DefaultDial(time.Second)}); err == nil {
		t.Error("a frozen broker answered")
	}
	b.Thaw()
	b.Kill()
	b.Start()
	if got, _, err := open("guest", "carbon").Get("kept", true); string(got.Body) != "one" {
		t.Errorf("after SIGKILL the queue gave %q, %v", got.Body, err)
	}

	if runtime.GOOS != "linux" {
		return
	}
	// The VM's helpers are found by their working folder, since they need not stay its descendants.
	folders, err := filepath.Glob("/proc/[0-9]*/cwd")
	check(t, err)
	root := filepath.Dir(t.TempDir())
	var pids []int
	for _, file := range folders {
		if folder, _ := os.Readlink(file); strings.HasPrefix(folder, root) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			pids = append(pids, pid)
		}
	}
	b.Kill()
	if len(pids) == 0 || !harness.Until(func() bool { return !slices.ContainsFunc(pids, harness.Alive) }) {
		t.Errorf("of the broker's processes %v, some outlived it, or none was found", pids)
	}
}
