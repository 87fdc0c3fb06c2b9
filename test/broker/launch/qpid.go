package launch

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

//go:embed QpidBroker.java
var qpidSource string

const qpidConfig = `{
	"name": "esb", "modelVersion": "9.0",
	"authenticationproviders": [{
		"name": "plain", "type": "Plain", "secureOnlyMechanisms": [],
		"users": [{"name": "admin", "type": "managed", "password": "admin"}]
	}],
	"ports": [{
		"name": "AMQP", "bindingAddress": %q, "port": %s, "authenticationProvider": "plain",
		"virtualhostaliases": [{"name": "byName", "type": "nameAlias"}, {"name": "byDefault", "type": "defaultAlias"}]
	}],
	"virtualhostnodes": [{
		"name": "carbon", "type": "DERBY", "defaultVirtualHostNode": true,
		"virtualHostInitialConfiguration": "{\"type\": \"DERBY\"}"
	}]
}`

// Qpid prepares a Qpid Broker-J, which WSO2 Message Broker is built on, with its data and logs in dir, to
// be run by [Broker.Start]. Port 0 is a free one. Settings are key=value context variables. It speaks AMQP
// 0-8 to 0-9-1, stores in Derby, and has the virtual host carbon and the user admin, whose password is admin.
func Qpid(ctx context.Context, dir string, port int, settings ...string) (*Broker, error) {
	const version = "9.2.0"
	var properties []string
	for _, setting := range settings {
		key, value, err := cutSetting(setting)
		if err != nil {
			return nil, err
		}
		properties = append(properties, "-D"+key+"="+strings.TrimSpace(value))
	}
	jars, err := classpath(ctx, "qpid",
		"org.apache.qpid:qpid-broker-core:"+version,
		"org.apache.qpid:qpid-broker-plugins-amqp-0-8-protocol:"+version,
		"org.apache.qpid:qpid-broker-plugins-derby-store:"+version,
		"org.slf4j:slf4j-simple:2.0.17")
	if err != nil {
		return nil, err
	}
	classes, err := compile(ctx, jars, "QpidBroker", qpidSource)
	if err != nil {
		return nil, err
	}
	b, _, err := newBroker(dir, port)
	if err != nil {
		return nil, err
	}
	if err := writeQpidConfig(b); err != nil {
		b.Close()
		return nil, err
	}
	args := JavaArgs(classes, append(properties, "-Dqpid.work_dir="+filepath.Join(b.dir, "data"), "QpidBroker")...)
	b.serving = "Qpid is serving"
	b.command = func(context.Context) (*exec.Cmd, error) {
		server := exec.Command("java", args...)
		server.Dir = b.dir
		return server, nil
	}
	return b, nil
}

func writeQpidConfig(b *Broker) error {
	// Qpid would prefer its own copy, with the port of an earlier run. The queues are in Derby.
	err := os.Remove(filepath.Join(b.dir, "config.json"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	host, port, _ := net.SplitHostPort(b.Addr)
	return os.WriteFile(filepath.Join(b.dir, "initial-config.json"), fmt.Appendf(nil, qpidConfig, host, port), 0o600)
}
