package plugins

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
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
	path := g.path
	if g.bundled {
		// Without ServeBundled, the new process would be another host.
		if !isLinked(g.Description) {
			return nil, errors.New("this executable did not give it to plugins.ServeBundled")
		}
		path = ownProgram(path)
	}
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
		err = g.recognise(p, logger)
	}
	if stop() && err == nil {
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

// recognise allows for a file that was replaced since it was described, if the new plugin keeps
// the promises of the old.
func (g program) recognise(p *process, logger *slog.Logger) error {
	resp, err := p.rpc.Describe(p.life, &protocol.DescribeRequest{})
	if err != nil {
		return err
	}
	m, err := parseManifest(resp.Manifest)
	if err != nil {
		return err
	}
	now := m.Description
	if now.Name != g.Name || now.Kind != g.Kind {
		return fmt.Errorf("%s is now the %s %q; restart esb to use it", g.path, now.Kind, now.Name)
	}
	for _, c := range g.Capabilities {
		if !slices.Contains(now.Capabilities, c) {
			return fmt.Errorf("%s no longer has the capability %q; restart esb to use it", g.path, c)
		}
	}
	if now.Version != g.Version {
		logger.Warn("plugin file was replaced", "version", now.Version, "was", g.Version)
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
