package launch

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// KafkaClasspath returns the classpath of Kafka's broker, which includes its Java client.
func KafkaClasspath(ctx context.Context) (string, error) {
	return classpath(ctx, "kafka", "org.apache.kafka:kafka_2.13:4.1.1", "org.slf4j:slf4j-simple:1.7.36")
}

// ManagedPolicy is a setting under which Kafka refuses some topics, as a managed service would.
const ManagedPolicy = "create.topic.policy.class.name=ManagedPolicy"

//go:embed ManagedPolicy.java
var managedPolicySource string

var kafkaDefaults = map[string]string{
	"process.roles":              "broker,controller",
	"node.id":                    "1",
	"controller.listener.names":  "CONTROLLER",
	"inter.broker.listener.name": "PLAINTEXT",

	"offsets.topic.num.partitions":                     "1",
	"offsets.topic.replication.factor":                 "1",
	"transaction.state.log.num.partitions":             "1",
	"transaction.state.log.replication.factor":         "1",
	"transaction.state.log.min.isr":                    "1",
	"share.coordinator.state.topic.replication.factor": "1",
	"share.coordinator.state.topic.min.isr":            "1",

	"group.initial.rebalance.delay.ms": "0",
	"group.min.session.timeout.ms":     "500",
	// A killed broker cannot register again until its session has ended.
	"broker.session.timeout.ms":    "3000",
	"broker.heartbeat.interval.ms": "250",

	"num.network.threads":            "2",
	"num.io.threads":                 "2",
	"background.threads":             "2",
	"group.coordinator.threads":      "1",
	"log.cleaner.dedupe.buffer.size": "4194304",
	"log.cleaner.backoff.ms":         "1000",
	"log.index.size.max.bytes":       "1048576",
}

// Kafka prepares a Kafka of one node with its data and logs in dir, to be run by [Broker.Start].
// Port 0 is a free one. Settings are key=value lines of server.properties. The entries of `listeners`
// and `listener.security.protocol.map` are added to PLAINTEXT and CONTROLLER, or replace the one that
// they name. [Broker.Addr] is the PLAINTEXT listener's.
func Kafka(ctx context.Context, dir string, port int, settings ...string) (*Broker, error) {
	b, controller, err := newBroker(dir, port)
	if err != nil {
		return nil, err
	}
	err = b.prepareKafka(ctx, controller, "", settings)
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// prepareKafka makes the broker a node of Kafka, whose controller listens on an address of its own.
// Voters lists the controllers of a cluster, and is empty for a node that is alone.
func (b *Broker) prepareKafka(ctx context.Context, controller, voters string, settings []string) error {
	listeners := map[string]string{"PLAINTEXT": b.Addr, "CONTROLLER": controller}
	properties, err := kafkaProperties(listeners, voters, settings)
	if err != nil {
		return err
	}
	jars, err := KafkaClasspath(ctx)
	if err == nil && slices.Contains(settings, ManagedPolicy) {
		jars, err = compile(ctx, jars, "ManagedPolicy", managedPolicySource)
	}
	if err != nil {
		return err
	}
	b.Addr = listeners["PLAINTEXT"]
	b.serving = "Kafka Server started"
	b.command = func(ctx context.Context) (*exec.Cmd, error) {
		server := exec.Command("java", JavaArgs(jars, "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info", "kafka.Kafka", "server.properties")...)
		server.Dir = b.dir
		return server, formatKafka(ctx, b.dir, jars)
	}
	return os.WriteFile(filepath.Join(b.dir, "server.properties"), []byte(properties), 0o600)
}

// KafkaData is the folder in which a Kafka keeps its partitions.
func (b *Broker) KafkaData() string { return filepath.Join(b.dir, "data") }

func formatKafka(ctx context.Context, dir, jars string) error {
	if _, err := os.Stat(filepath.Join(dir, "data", "meta.properties")); err == nil {
		return nil
	}
	format := exec.CommandContext(ctx, "java", JavaArgs(jars, "kafka.tools.StorageTool", "format",
		"--config", "server.properties", "--cluster-id", "ZXNiLXRlc3QtYnJva2VyMQ")...)
	format.Dir = dir
	if out, err := format.CombinedOutput(); err != nil {
		return fmt.Errorf("format Kafka's storage: %w\n%s", err, out)
	}
	return nil
}

// kafkaProperties returns the text of server.properties, and adds the settings' listeners to those given.
func kafkaProperties(listeners map[string]string, voters string, settings []string) (string, error) {
	properties := maps.Clone(kafkaDefaults)
	protocols := map[string]string{"CONTROLLER": "PLAINTEXT"}
	for _, p := range []string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"} {
		protocols[p] = p
	}
	for _, setting := range settings {
		key, value, err := cutSetting(setting)
		if err != nil {
			return "", err
		}
		switch key {
		case "listeners":
			addEntries(listeners, value, "://")
		case "listener.security.protocol.map":
			addEntries(protocols, value, ":")
		case "log.dir", "log.dirs":
			return "", fmt.Errorf("%s cannot be set: the data is kept in the broker's folder", key)
		default:
			properties[key] = value
		}
	}
	for name, addr := range listeners {
		if !onLoopback(addr) {
			return "", fmt.Errorf("listener %s://%s is not on loopback: write %s://127.0.0.1:PORT", name, addr, name)
		}
	}
	properties["log.dirs"] = "data" // Relative, so that no folder's name needs escaping.
	properties["listeners"] = joinEntries(listeners, "://", ",")
	properties["listener.security.protocol.map"] = joinEntries(protocols, ":", ",")
	properties["controller.quorum.voters"] = cmp.Or(voters, properties["node.id"]+"@"+listeners["CONTROLLER"])
	return joinEntries(properties, "=", "\n") + "\n", nil
}

func addEntries(entries map[string]string, list, between string) {
	for entry := range strings.SplitSeq(list, ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(entry), between)
		entries[strings.ToUpper(name)] = value
	}
}

func joinEntries(entries map[string]string, between, separator string) string {
	var list []string
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		list = append(list, name+between+entries[name])
	}
	return strings.Join(list, separator)
}
