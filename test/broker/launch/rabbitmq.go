package launch

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// rabbitMQFolder is where .ci/run installs RabbitMQ, under the user's cache folder.
const rabbitMQFolder = "esb-ci/rabbitmq-4.2.5"

// The users come with passwords in clear, which RabbitMQ hashes as it imports them.
const rabbitMQDefinitions = `{
	"vhosts": [{"name": "/"}, {"name": "carbon"}],
	"users": [
		{"name": "guest", "password": "guest", "tags": "administrator"},
		{"name": "admin", "password": "admin", "tags": "administrator"},
		{"name": "no-configure", "password": "guest", "tags": ""},
		{"name": "no-write", "password": "guest", "tags": ""},
		{"name": "no-read", "password": "guest", "tags": ""}
	],
	"permissions": [
		{"user": "no-configure", "vhost": "/", "configure": "[.]esb-lock$", "write": ".*", "read": ".*"},
		{"user": "no-write", "vhost": "/", "configure": ".*", "write": "^$", "read": ".*"},
		{"user": "no-read", "vhost": "/", "configure": ".*", "write": ".*", "read": "^$"},
		{"user": "guest", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"},
		{"user": "guest", "vhost": "carbon", "configure": ".*", "write": ".*", "read": ".*"},
		{"user": "admin", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"},
		{"user": "admin", "vhost": "carbon", "configure": ".*", "write": ".*", "read": ".*"}
	]
}`

// RabbitMQ prepares a RabbitMQ with its data and logs in dir, to be run by [Broker.Start]. Port 0 is
// a free one. Settings are key=value lines of rabbitmq.conf. It has the virtual hosts / and carbon,
// and the users guest and admin, whose passwords are their names. The users no-configure, no-write and
// no-read have guest's password, and lack one permission each. It takes no Erlang connections, so
// rabbitmqctl cannot reach it.
func RabbitMQ(_ context.Context, dir string, port int, settings ...string) (*Broker, error) {
	conf, err := rabbitMQConf(settings)
	if err != nil {
		return nil, err
	}
	script, bin, err := findRabbitMQ()
	if err != nil {
		return nil, err
	}
	b, unused, err := newBroker(dir, port)
	if err != nil {
		return nil, err
	}
	conf["listeners.tcp.default"] = b.Addr
	for name, text := range map[string]string{
		"rabbitmq.conf": joinEntries(conf, " = ", "\n") + "\n", "definitions.json": rabbitMQDefinitions, "enabled_plugins": "[].\n",
		"advanced.config": rabbitMQAdvanced(conf),
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(b.dir, name), []byte(text), 0o600))
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	_, closedPort, _ := net.SplitHostPort(unused)
	const node = "esb@localhost"
	env := []string{
		"PATH=" + bin + ":" + os.Getenv("PATH"), "HOME=" + b.dir, "LANG=C.UTF-8",
		"RABBITMQ_NODENAME=" + node, "RABBITMQ_LOGS=-",
		"RABBITMQ_CONFIG_FILE=" + filepath.Join(b.dir, "rabbitmq.conf"),
		"RABBITMQ_ADVANCED_CONFIG_FILE=" + filepath.Join(b.dir, "advanced.config"),
		"RABBITMQ_CONF_ENV_FILE=" + filepath.Join(b.dir, "rabbitmq-env.conf"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + filepath.Join(b.dir, "enabled_plugins"),
		"RABBITMQ_MNESIA_BASE=" + filepath.Join(b.dir, "data"), "RABBITMQ_LOG_BASE=" + b.dir,
		// With this the script becomes the Erlang VM rather than its parent, so that signals reach the VM.
		"RABBITMQ_ALLOW_INPUT=true",
		"RABBITMQ_SERVER_ERL_ARGS=+pc unicode +S 2:2 +SDcpu 1:1 +SDio 4 +sbwt none +sbwtdcpu none +sbwtdio none +P 65536",
		// RabbitMQ starts epmd, which outlives it, unless the node has a name already. It also starts
		// further VMs for that purpose, which is why these flags are in the environment.
		"ERL_AFLAGS=-start_epmd false -dist_listen false -erl_epmd_port " + closedPort,
		"ERL_EPMD_PORT=" + closedPort, "ERL_CRASH_DUMP_SECONDS=0",
	}
	b.serving = "Server startup complete"
	b.command = func(context.Context) (*exec.Cmd, error) {
		server := exec.Command(script, "-noinput", "+B", "i", "-sname", node, "-setcookie", rand.Text())
		server.Dir, server.Env = b.dir, env
		return server, nil
	}
	return b, nil
}

// rabbitMQAdvanced lets a short consumer_timeout act. By default it is looked at once a minute.
func rabbitMQAdvanced(conf map[string]string) string {
	if conf["consumer_timeout"] == "" {
		return "[].\n"
	}
	return "[{rabbit, [{channel_tick_interval, 500}]}].\n"
}

// AddRabbitMQSettings adds lines to the rabbitmq.conf of a broker's next start.
func AddRabbitMQSettings(b *Broker, settings ...string) error {
	if _, err := rabbitMQConf(settings); err != nil {
		return err
	}
	file := filepath.Join(b.dir, "rabbitmq.conf")
	conf, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	return os.WriteFile(file, fmt.Appendln(conf, strings.Join(settings, "\n")), 0o600)
}

func rabbitMQConf(settings []string) (map[string]string, error) {
	conf := map[string]string{
		"load_definitions": "definitions.json",
		"log.console":      "true", "log.console.use_colors": "off", "log.file": "false",
	}
	for _, setting := range settings {
		key, value, err := cutSetting(setting)
		if err != nil {
			return nil, err
		}
		value = strings.TrimSpace(value)
		if key == "listeners.tcp.default" {
			return nil, fmt.Errorf("%s cannot be set: choose the port instead", key)
		}
		if strings.HasPrefix(key, "listeners.") && !onLoopback(value) {
			return nil, fmt.Errorf("%s = %s is not on loopback: write 127.0.0.1:PORT", key, value)
		}
		conf[key] = value
	}
	return conf, nil
}

// findRabbitMQ returns RabbitMQ's own start script, and the folder of the Erlang that came with it.
// What packages put on PATH is a wrapper, which changes the user or stays as the VM's parent.
func findRabbitMQ() (script, bin string, err error) {
	cache, _ := os.UserCacheDir() // Without one, only PATH is left.
	found, err := exec.LookPath(filepath.Join(cache, rabbitMQFolder, "bin", "rabbitmq-server"))
	if err != nil {
		found, err = exec.LookPath("rabbitmq-server")
	}
	if err != nil {
		return "", "", fmt.Errorf("%w: install RabbitMQ, as .ci/run does: %w", ErrUnavailable, err)
	}
	bin = filepath.Dir(found)
	for _, folder := range []string{"sbin", "bin"} { // conda-forge's, Debian's
		if script, err := exec.LookPath(filepath.Join(bin, "..", "lib", "rabbitmq", folder, "rabbitmq-server")); err == nil {
			return script, bin, nil
		}
	}
	return found, bin, nil
}
