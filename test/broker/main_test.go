package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/IBM/sarama"

	"github.com/esb/esb/test/broker/brokertest"
	"github.com/esb/esb/test/internal/harness"
)

// The test binary is also the command.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_BROKER") != "" {
		main()
		return
	}
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestKafkaKeepsItsDataAndEndsWithTheCommand(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("finding processes needs Linux's /proc")
	}
	brokertest.KafkaClasspath(t)
	addr, release, err := harness.ReservePort()
	check(t, err)
	defer release()
	dir := filepath.Join(t.TempDir(), "new folder")
	start := func() (p *harness.Process, jvm []int, client sarama.Client) {
		cmd := exec.Command(os.Args[0], "kafka", "--dir", dir, "--port", strings.TrimPrefix(addr, "127.0.0.1:"), "--set", "num.partitions=3")
		cmd.Env = append(os.Environ(), "RUN_AS_BROKER=1")
		p, err := harness.Start(cmd, t.TempDir())
		check(t, err)
		t.Cleanup(p.Kill)
		// The command has its own limit on the wait.
		for !harness.Until(func() bool { return p.Log() != "" || p.Exited() }) {
			t.Log("still starting")
		}
		if p.Log() != "ready "+addr+"\n" {
			t.Fatalf("it printed %q", p.Log())
		}
		if jvm, err = p.Descendants(); err != nil || len(jvm) == 0 {
			t.Fatalf("no JVM was found: %v", err)
		}
		config := sarama.NewConfig()
		config.Producer.Return.Successes, config.Metadata.Retry.Max = true, 100
		client, err = sarama.NewClient([]string{addr}, config)
		check(t, err)
		t.Cleanup(func() { _ = client.Close() })
		return p, jvm, client
	}

	p, jvm, client := start()
	producer, err := sarama.NewSyncProducerFromClient(client)
	check(t, err)
	partition, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: "kept", Value: sarama.StringEncoder("one")})
	check(t, err)
	check(t, producer.Close())
	p.Kill()
	if !harness.Until(func() bool { return !slices.ContainsFunc(jvm, harness.Alive) }) {
		t.Fatal("the JVM outlived SIGKILL of the command")
	}

	p, jvm, client = start()
	if partitions, err := client.Partitions("kept"); len(partitions) != 3 {
		t.Errorf("the topic has partitions %v, want 3 (error: %v)", partitions, err)
	}
	var end int64
	if !harness.Until(func() bool { end, err = client.GetOffset("kept", partition, sarama.OffsetNewest); return end == 1 }) {
		t.Errorf("the partition ends at %d, want 1 (error: %v)", end, err)
	}
	check(t, p.Stop())
	if slices.ContainsFunc(jvm, harness.Alive) {
		t.Error("the JVM outlived SIGTERM of the command")
	}
}

func TestBadArgumentsAreRefusedBeforeAnythingStarts(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	dir := " --dir " + t.TempDir()
	for args, want := range map[string]string{
		"":                                "usage:",
		"kafak" + dir:                     "usage:",
		"kafka":                           "usage:",
		"kafka --port 70000" + dir:        "--port 70000",
		"kafka --set retention" + dir:     "key=value",
		"kafka --set log.dirs=here" + dir: "log.dirs cannot be set",
		"kafka --set listeners=SSL" + dir: "not on loopback",
		"activemq" + dir:                  "needs Java",
		"activemq6 --set a=b" + dir:       "takes no --set",
		"rabbitmq --set listeners.ssl.default=5671" + dir: "not on loopback",
		"kafka" + dir: "needs Java",

		"kafka --nodes 2" + dir:                 "--nodes is 1, or 3",
		"kafka --nodes 3 --set node.id=7" + dir: "each node has its own",
	} {
		if err := run(t.Context(), strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("broker %s: got %v, want %q", args, err, want)
		}
	}
}
