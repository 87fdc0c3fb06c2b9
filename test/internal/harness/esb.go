package harness

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Token is the admin token of every esb that [Install.Start] runs.
const Token = "harness-token-0123456789abcdef"

// Install is an esb program and the folder that it runs in. The defaults put the configuration,
// the data and the plugins there, so starting twice from one Install is a restart.
type Install struct {
	Program string
	Dir     string
	// Env is added to the environment, last.
	Env []string
	// Wrapper is a command that esb's own is appended to. It must leave esb with its process id.
	Wrapper []string
}

// Result is what a finished command left.
type Result struct {
	Stdout, Stderr string
	Exit           int
}

func (r Result) String() string { return fmt.Sprintf("exit %d\n%s%s", r.Exit, r.Stdout, r.Stderr) }

// Run runs an esb command to its end. A command that fails is a Result, not an error.
func (in Install) Run(args ...string) (Result, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := in.command(ctx, args)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr, cmd.WaitDelay = &stdout, &stderr, dieWithParent(), Patience
	err := cmd.Run()
	result := Result{Stdout: stdout.String(), Stderr: stderr.String(), Exit: cmd.ProcessState.ExitCode()}
	if err != nil && result.Exit <= 0 {
		return result, fmt.Errorf("esb %s: %w\n%v", strings.Join(args, " "), err, result)
	}
	return result, nil
}

func (in Install) command(ctx context.Context, args []string) *exec.Cmd {
	line := slices.Concat(in.Wrapper, []string{in.Program}, args)
	cmd := exec.CommandContext(ctx, line[0], line[1:]...)
	cmd.Dir = in.Dir
	cmd.Env = slices.Concat(
		slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "ESB_") }),
		[]string{
			"ESB_ADMIN_TOKEN=" + Token, "ESB_HTTP=127.0.0.1:0", "ESB_ADMIN=127.0.0.1:0",
			"GORACE=atexit_sleep_ms=0",
		},
		in.Env)
	return cmd
}

// ESB is a running `esb start`.
type ESB struct {
	*Process
	// The listeners' addresses, as host:port. HTTPS is empty unless it was asked for.
	HTTP, HTTPS, Admin string
}

// Start runs `esb start` on free ports, unless args name others, and waits until it is ready.
func (in Install) Start(args ...string) (*ESB, error) {
	p, err := in.Launch(args...)
	if err != nil {
		return nil, err
	}
	return Await(p)
}

// Launch is [Install.Start] without the wait.
func (in Install) Launch(args ...string) (*Process, error) {
	return Start(in.command(context.Background(), append([]string{"start"}, args...)), in.Dir)
}

// Await waits until a launched esb is ready.
func Await(p *Process) (*ESB, error) {
	ready, err := p.Ready()
	if err != nil {
		return nil, err
	}
	return &ESB{Process: p, HTTP: Field(ready, "http"), HTTPS: Field(ready, "https"), Admin: Field(ready, "admin")}, nil
}

// PluginPID returns the id of the living process that serves a plugin.
func (e *ESB) PluginPID(name string) (int, error) {
	children, err := e.Descendants()
	if err != nil {
		return 0, err
	}
	for _, line := range slices.Backward(strings.Split(e.Log(), "\n")) {
		// An id from the log may have passed to another process, so it must also be a child's.
		if pid, _ := strconv.Atoi(Field(line, "pid")); Field(line, "plugin") == name && slices.Contains(children, pid) {
			return pid, nil
		}
	}
	return 0, fmt.Errorf("plugin %s has no process", name)
}

// KillPlugin sends SIGKILL to a plugin's process and waits for its end.
func (e *ESB) KillPlugin(name string) error {
	return e.signalPlugin(name, syscall.SIGKILL, func(s procStatus) bool { return !s.alive() })
}

// FreezePlugin sends SIGSTOP to a plugin's process and waits until it stands still.
func (e *ESB) FreezePlugin(name string) error {
	return e.signalPlugin(name, syscall.SIGSTOP, func(s procStatus) bool { return s.word("State") == "T" })
}

func (e *ESB) signalPlugin(name string, signal syscall.Signal, obeyed func(procStatus) bool) error {
	pid, err := e.PluginPID(name)
	if err != nil {
		return err
	}
	if err := syscall.Kill(pid, signal); err != nil {
		return fmt.Errorf("signal plugin %s: %w", name, err)
	}
	if !Until(func() bool { return obeyed(status(pid)) }) {
		return fmt.Errorf("plugin %s did not obey signal %d", name, signal)
	}
	return nil
}
