package host

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/esb/esb/plugins/protocol"
)

// The host's environment holds secrets, so a plugin gets only these variables.
var (
	passedNames = []string{
		"HOME", "USER", "PATH", "TMPDIR", "TZ", "ZONEINFO", "LANG",
		"GOGC", "GOMEMLIMIT", "GOMAXPROCS", "GODEBUG", "GOTRACEBACK", "GORACE", "GOCOVERDIR",
	}
	passedPrefixes = []string{"ESB_PLUGIN_", "SSL_CERT_", "LC_"}
)

// errNested stops a test binary that opens itself, and forgot to serve, from multiplying without end.
var errNested = errors.New("this process was started as a plugin, so it should have called sdk.Serve")

func environment() []string {
	env := []string{protocol.CookieKey + "=" + protocol.CookieValue}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
		if slices.Contains(passedNames, name) || slices.ContainsFunc(passedPrefixes, hasPrefix) {
			env = append(env, entry)
		}
	}
	return env
}

// command prepares a plugin's process, in a group of its own so that a terminal's signals reach
// only the host. The end of ctx kills the group.
func command(ctx context.Context, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = environment()
	cmd.SysProcAttr = processAttributes()
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	// A child of the plugin may hold its output open after it has gone.
	cmd.WaitDelay = time.Second
	return cmd
}

// run starts a command, reports how that went, and waits for it. It keeps its thread throughout,
// because Linux sends the parent-death signal when the starting thread ends.
func run(cmd *exec.Cmd, started func(error)) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := errNested
	if os.Getenv(protocol.CookieKey) != protocol.CookieValue {
		err = cmd.Start()
	}
	started(err)
	if err != nil {
		return err
	}
	if err := cmd.Wait(); !errors.Is(err, exec.ErrWaitDelay) {
		return err
	}
	return nil
}
