package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	"github.com/hashicorp/go-plugin/runner"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/esb/esb/plugins/protocol"
	"github.com/esb/esb/sdk"
)

const (
	startTimeout = 20 * time.Second
	// answerTimeout bounds the calls that take no context.
	answerTimeout = 30 * time.Second
	exitTimeout   = 2 * time.Second

	pingInterval = time.Second
	pingTimeout  = 3 * time.Second
	// fatalPings is about a minute of silence. Counting pings rather than time keeps a host that was
	// itself suspended from blaming its plugins.
	fatalPings = 15

	// maxSocketParent leaves room for go-plugin's folder and file in macOS's 103 bytes.
	maxSocketParent = 103 - len("/plugin-dir4294967295/plugin4294967295")
)

// program is how to start a plugin, and what it must turn out to be.
type program struct {
	sdk.Description
	path    string
	bundled bool
	// through, if set, is another path to the program, which no upgrade changes.
	through string
	// held is nil if there is such a path, or if the file cannot be read.
	held *executable
}

// process is one life of a plugin.
type process struct {
	// life ends, with the cause, when the process is of no more use. That also kills it.
	life   context.Context
	child  *child
	client *goplugin.Client
	rpc    protocol.PluginClient
	health health.HealthClient
	// silent is set while the latest ping has gone unanswered.
	silent atomic.Bool
}

// start returns a process that is ready for calls. Ctx bounds only the start.
func (g program) start(ctx context.Context, logger *slog.Logger) (*process, error) {
	// Without ServeBundled, the new process would be another host.
	if g.bundled && !isLinked(g.Description) {
		return nil, errors.New("this executable did not give it to host.ServeBundled")
	}
	if g.held == nil {
		return g.startFrom(ctx, cmp.Or(g.through, g.path), logger)
	}
	if g.held.inPlace() {
		p, err := g.startFrom(ctx, g.path, logger)
		if g.held.inPlace() {
			return p, err
		}
		// The file was replaced during the start, so this may be the new version. It has opened nothing.
		if err == nil {
			p.stop()
		}
	}
	path, err := g.held.copyOut()
	if err != nil {
		return nil, err
	}
	defer os.Remove(path)
	p, err := g.startFrom(ctx, path, logger)
	// A file that was just written is busy while any process forked meanwhile has yet to exec.
	for errors.Is(err, syscall.ETXTBSY) && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
		p, err = g.startFrom(ctx, path, logger)
	}
	return p, err
}

func (g program) startFrom(ctx context.Context, path string, logger *slog.Logger) (*process, error) {
	life, end := context.WithCancelCause(context.Background())
	cmd := command(life, path, protocol.ServeCommand, g.Name, string(g.Kind))
	cmd.Args[0] = g.path
	cmd.Env = append(cmd.Env, protocol.LogLevelKey+"="+lowestLevel(logger).String())
	p := &process{life: life, child: &child{cmd: cmd, output: &output{logger: logger}, end: end}}

	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf("it was not ready within %v", startTimeout))
	defer cancel()
	stop := context.AfterFunc(ctx, func() { end(context.Cause(ctx)) })
	err := p.connect()
	if err == nil {
		err = g.recognise(p)
	}
	if !stop() {
		// The function has been started, but may not have run yet.
		end(context.Cause(ctx))
	} else if err == nil {
		return p, nil
	}
	if cause := context.Cause(life); err == nil || cause != nil && !errors.Is(cause, context.Canceled) {
		err = cause
	}
	end(err)
	p.stop()
	return nil, err
}

func (p *process) connect() error {
	config := protocol.ClientConfig()
	config.Logger = hclog.NewNullLogger()
	config.StartTimeout = startTimeout + time.Second
	config.SyncStdout = &lines{each: p.child.output.plainLine}
	config.SyncStderr = &lines{each: p.child.output.errorLine}
	config.UnixSocketConfig = &goplugin.UnixSocketConfig{TempDir: os.TempDir()}
	if len(os.TempDir()) > maxSocketParent {
		config.UnixSocketConfig.TempDir = "/tmp"
	}
	// The connection outlives its socket's name, so not even SIGKILL leaves the folder behind.
	var socketDir string
	defer func() { _ = os.RemoveAll(socketDir) }()
	config.RunnerFunc = func(_ hclog.Logger, handshake *exec.Cmd, dir string) (runner.Runner, error) {
		socketDir = dir
		p.child.cmd.Env = append(p.child.cmd.Env, handshake.Env...)
		return p.child, nil
	}
	p.client = goplugin.NewClient(config)
	client, err := p.client.Client()
	if err != nil {
		return err
	}
	conn := client.(*goplugin.GRPCClient).Conn
	p.rpc, p.health = protocol.NewPluginClient(conn), health.NewHealthClient(conn)
	_, err = p.health.Check(p.life, &health.HealthCheckRequest{})
	return err
}

// recognise refuses another plugin or version, which no configuration has been checked against.
// Only a file that was overwritten in place can be one.
func (g program) recognise(p *process) error {
	resp, err := p.rpc.Describe(p.life, &protocol.DescribeRequest{})
	if err != nil {
		return err
	}
	m, err := parseManifest(resp.Manifest)
	if err != nil {
		return err
	}
	now := m.Description
	if now.Name != g.Name || now.Kind != g.Kind || now.Version != g.Version || !g.bundled && !slices.Equal(now.Capabilities, g.Capabilities) {
		return fmt.Errorf("it was overwritten with the %s %s %s; reload to use that, and upgrade with `esb plugin install`, which keeps the running version", now.Kind, now.Name, now.Version)
	}
	return nil
}

// watch pings the process until it or ctx ends. It ends a process whose connection is lost, and one
// that misses patience pings in a row, unless patience is 0.
func (p *process) watch(ctx context.Context, logger *slog.Logger, patience int) {
	for missed := 0; ; {
		select {
		case <-time.After(pingInterval):
		case <-p.life.Done():
			return
		case <-ctx.Done():
			return
		}
		ping, cancel := context.WithTimeout(ctx, pingTimeout)
		_, err := p.health.Check(ping, &health.HealthCheckRequest{})
		cancel()
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			missed = 0
			if p.silent.Swap(false) {
				logger.Info("plugin answers again")
			}
		case status.Code(err) != codes.DeadlineExceeded:
			p.child.end(errors.New("the connection to it was lost"))
		default:
			if !p.silent.Swap(true) {
				logger.Warn("plugin does not answer")
			}
			if missed++; missed == patience {
				p.child.end(errors.New("it was killed for not answering"))
			}
		}
	}
}

// awaitClose waits for something in the process to close. That may take a while, but a frozen
// process is not waited for.
func (p *process) awaitClose(closed <-chan struct{}) error {
	deadline := time.Now().Add(answerTimeout)
	for {
		select {
		case <-closed:
			return nil
		case now := <-time.After(pingInterval / 4):
			if p.silent.Load() || now.After(deadline) {
				return errors.New("it does not answer")
			}
		}
	}
}

// stop asks the process to exit, kills it if it does not, and waits until it is gone.
func (p *process) stop() {
	if p.silent.Load() {
		p.child.end(nil)
	}
	// go-plugin's own time limit starts only once the plugin has answered.
	defer time.AfterFunc(exitTimeout, func() { p.child.end(nil) }).Stop()
	p.client.Kill()
	p.child.wait()
}
