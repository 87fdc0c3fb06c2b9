package launch

import (
	"context"
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

//go:embed ArtemisBroker.java
var artemisSource string

// artemisDefaults are what `artemis create` writes, where that differs from the broker's own defaults.
var artemisDefaults = []string{
	`addressSettings.#.deadLetterAddress=DLQ`,
	`addressSettings.#.expiryAddress=ExpiryQueue`,
	`addressSettings.#.autoDeleteQueues=false`,
	`addressSettings.#.autoDeleteAddresses=false`,
	`addressConfigurations.DLQ.routingTypes=ANYCAST`,
	`addressConfigurations.DLQ.queueConfigs.DLQ.routingType=ANYCAST`,
	`addressConfigurations.ExpiryQueue.routingTypes=ANYCAST`,
	`addressConfigurations.ExpiryQueue.queueConfigs.ExpiryQueue.routingType=ANYCAST`,
	`maxRedeliveryRecords=1`,
	// The journal is small, and needs no native library.
	`journalFileSize=2097152`,
	`journalType=NIO`,
	// A build machine's disk is often fuller than the 90% at which Artemis blocks producers.
	`maxDiskUsage=-1`,
	`JMXManagementEnabled=false`,
}

// Artemis prepares an ActiveMQ Artemis that speaks OpenWire, with its data and logs in dir, to be run by
// [Broker.Start]. Settings are broker properties. Anybody may log in; a user named for a permission,
// such as no-send, no-consume or no-browse, lacks that one.
func Artemis(ctx context.Context, dir string, port int, settings ...string) (*Broker, error) {
	const version = "2.42.0"
	for _, setting := range settings {
		_, _, err := cutSetting(setting)
		if err != nil {
			return nil, err
		}
	}
	jars, err := classpath(ctx, "artemis", "org.apache.activemq:artemis-server:"+version,
		"org.apache.activemq:artemis-openwire-protocol:"+version, "org.slf4j:slf4j-simple:2.0.17")
	if err != nil {
		return nil, err
	}
	classes, err := compile(ctx, jars, "ArtemisBroker", artemisSource)
	if err != nil {
		return nil, err
	}
	b, _, err := newBroker(dir, port)
	if err != nil {
		return nil, err
	}
	properties := strings.Join(slices.Concat(artemisDefaults, settings), "\n")
	err = os.WriteFile(filepath.Join(b.dir, "broker.properties"), []byte(properties), 0o600)
	if err != nil {
		b.Close()
		return nil, err
	}
	b.serving = "Artemis is serving"
	b.command = func(context.Context) (*exec.Cmd, error) {
		server := exec.Command("java", JavaArgs(classes, "ArtemisBroker", b.Addr)...)
		server.Dir = b.dir
		return server, nil
	}
	return b, nil
}
