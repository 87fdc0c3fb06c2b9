// Package launch runs real message brokers on loopback, as children that die with the caller on
// Linux. The broker command, the benchmark and package brokertest all start theirs here.
package launch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/esb/esb/test/internal/harness"
)

// ErrUnavailable marks a broker that this machine cannot run, for want of a tool or of its jars.
var ErrUnavailable = errors.New("the broker cannot be run here")

// A JVM starts slowly on a busy machine.
const startLimit = 3 * time.Minute

// Broker is a broker's address and data, with or without a process. It is for one goroutine at a time.
type Broker struct {
	// Addr is host:port.
	Addr string
	// TLSAddr is that of ActiveMQ's ssl:// listener, if it has one.
	TLSAddr string

	dir string
	// command makes the server's command anew for each start.
	command func(context.Context) (*exec.Cmd, error)
	// serving is what the server logs once it takes clients.
	serving string
	release func()
	process *harness.Process
	// client is set for ActiveMQ.
	client *javaClient
}

// newBroker makes dir, and holds the broker's address and a spare one until [Broker.Close].
func newBroker(dir string, port int) (b *Broker, spare string, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, "", err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, "", err
	}
	addr, release, err := harness.ReservePort()
	if err != nil {
		return nil, "", err
	}
	spare, releaseSpare, err := harness.ReservePort()
	if err != nil {
		release()
		return nil, "", err
	}
	if port != 0 {
		addr = fmt.Sprintf("127.0.0.1:%d", port)
	}
	return &Broker{Addr: addr, dir: dir, release: func() { release(); releaseSpare() }}, spare, nil
}

func cutSetting(setting string) (key, value string, err error) {
	key, value, found := strings.Cut(setting, "=")
	if key = strings.TrimSpace(key); !found || key == "" || strings.ContainsAny(key, ": \t") || strings.ContainsAny(setting, "\r\n") {
		return "", "", fmt.Errorf("setting %q is not one line of key=value", setting)
	}
	return key, value, nil
}

func onLoopback(addr string) bool {
	host, _, _ := net.SplitHostPort(addr)
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

// Start runs the broker and waits until it serves. The context bounds only that wait.
func (b *Broker) Start(ctx context.Context) error {
	if b.Running() {
		return errors.New("the broker is running already")
	}
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	cmd, err := b.command(ctx)
	if err != nil {
		return err
	}
	if b.process, err = harness.Start(cmd, b.dir); err != nil {
		return err
	}
	for !strings.Contains(b.Log(), b.serving) {
		if !b.Running() {
			return fmt.Errorf("the broker ended before it served:\n%s", b.Log())
		}
		select {
		case <-ctx.Done():
			b.Kill()
			return fmt.Errorf("wait for the broker: %w\n%s", ctx.Err(), b.Log())
		case <-time.After(50 * time.Millisecond):
		}
	}
	return nil
}

// Process is the broker's, or nil before its first start.
func (b *Broker) Process() *harness.Process { return b.process }

// Running says whether the broker has a process, frozen or not.
func (b *Broker) Running() bool { return b.process != nil && !b.process.Exited() }

// Log returns what the broker has logged since its last start.
func (b *Broker) Log() string {
	if b.process == nil {
		return ""
	}
	return b.process.Log()
}

// Kill sends SIGKILL and waits for the end.
func (b *Broker) Kill() {
	if b.process != nil {
		b.process.Kill()
	}
}

// Stop shuts the broker down in good order, if it runs.
func (b *Broker) Stop() error {
	if !b.Running() {
		return nil
	}
	// A frozen process would not act on SIGTERM.
	err := errors.Join(b.Thaw(), b.signal(syscall.SIGTERM))
	if !harness.Until(b.process.Exited) {
		b.Kill()
		return errors.Join(errors.New("the broker did not stop, and was killed"), err)
	}
	return nil
}

// Freeze sends SIGSTOP: connections stay open and nothing is answered.
func (b *Broker) Freeze() error { return b.signal(syscall.SIGSTOP) }

// Thaw undoes [Broker.Freeze].
func (b *Broker) Thaw() error { return b.signal(syscall.SIGCONT) }

func (b *Broker) signal(s syscall.Signal) error {
	if !b.Running() {
		return errors.New("the broker is not running")
	}
	return syscall.Kill(b.process.PID(), s)
}

// Close kills the broker and gives up its ports. The data stays.
func (b *Broker) Close() {
	b.Kill()
	b.release()
	b.release = func() {}
}
