package launch

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

//go:embed ActiveMQBroker.java
var activeMQSource string

// ActiveMQClasspath returns the classpath of Debian's ActiveMQ 5: the broker, its client and Jackson.
func ActiveMQClasspath(context.Context) (string, error) {
	const lib = "/usr/share/activemq/lib"
	if _, err := exec.LookPath("java"); err != nil {
		return "", fmt.Errorf("%w: activemq needs Java 17 or later: %w", ErrUnavailable, err)
	}
	if _, err := os.Stat(lib + "/activemq-broker.jar"); err != nil {
		return "", fmt.Errorf("%w: install Debian's activemq package, or use activemq6: %w", ErrUnavailable, err)
	}
	return "/usr/share/java/slf4j-simple.jar:" + lib + "/*", nil
}

// ActiveMQ6Classpath is [ActiveMQClasspath] for ActiveMQ 6, which comes from Maven.
func ActiveMQ6Classpath(ctx context.Context) (string, error) {
	const version = "6.3.3"
	return classpath(ctx, "activemq6", "org.apache.activemq:activemq-broker:"+version,
		"org.apache.activemq:activemq-kahadb-store:"+version, "org.slf4j:slf4j-simple:2.0.17")
}

// ActiveMQConfig is what can be chosen of an ActiveMQ. It always has KahaDB, with a sync for each write.
type ActiveMQConfig struct {
	// Port 0 is a free one.
	Port int
	// User, if set, is the only one who may use a destination. "guest" may only connect, with the same password.
	User, Password string
	// StoreLimit, if set, is the size in bytes at which the store is full and producers are blocked.
	StoreLimit int64
	// MaxFrame is the connectors' wireFormat.maxFrameSize. 0 is the 100 MiB that ActiveMQ 5 ships with.
	MaxFrame int
	// CertFile and KeyFile, if set, are PEM files for a second listener, at [Broker.TLSAddr].
	CertFile, KeyFile string
	// FullJIT gives a slower start and a faster broker, whose journal is written ahead too.
	FullJIT bool
}

// ActiveMQ prepares an ActiveMQ 5 with its data and logs in dir, to be run by [Broker.Start].
func ActiveMQ(ctx context.Context, dir string, config ActiveMQConfig) (*Broker, error) {
	return activeMQ(ctx, ActiveMQClasspath, "javax.jms", dir, config)
}

// ActiveMQ6 is [ActiveMQ] for version 6.
func ActiveMQ6(ctx context.Context, dir string, config ActiveMQConfig) (*Broker, error) {
	return activeMQ(ctx, ActiveMQ6Classpath, "jakarta.jms", dir, config)
}

func activeMQ(ctx context.Context, find func(context.Context) (string, error), jmsPackage, dir string, config ActiveMQConfig) (*Broker, error) {
	jars, err := find(ctx)
	if err != nil {
		return nil, err
	}
	classes, err := compile(ctx, jars, "ActiveMQBroker", activeMQSource)
	if err != nil {
		return nil, err
	}
	b, spare, err := newBroker(dir, config.Port)
	if err != nil {
		return nil, err
	}
	b.client = &javaClient{jars: jars, jmsPackage: jmsPackage, config: config}
	args := JavaArgs(classes, "ActiveMQBroker", "tcp="+b.Addr, fmt.Sprint("limit=", config.StoreLimit))
	args = append(args, fmt.Sprint("frame=", cmp.Or(config.MaxFrame, 100<<20)))
	if config.FullJIT {
		args = append(FullJIT(args), "journal=written")
	}
	if config.User != "" {
		args = append(args, "user="+config.User, "password="+config.Password)
	}
	if config.CertFile != "" {
		if err := writeDER(b.dir, config.CertFile, config.KeyFile); err != nil {
			b.Close()
			return nil, err
		}
		b.TLSAddr, args = spare, append(args, "ssl="+spare)
	}
	b.serving = "ActiveMQ is serving"
	b.command = func(context.Context) (*exec.Cmd, error) {
		server := exec.Command("java", args...)
		server.Dir = b.dir
		return server, nil
	}
	return b, nil
}

// writeDER puts a certificate and its key in dir, in the one form that Java reads unaided.
func writeDER(dir, certFile, keyFile string) error {
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return err
	}
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(filepath.Join(dir, "key.der"), key, 0o600),
		os.WriteFile(filepath.Join(dir, "chain.der"), bytes.Join(pair.Certificate, nil), 0o600))
}
