package host

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"

	goplugin "github.com/hashicorp/go-plugin"

	"github.com/esb/esb/internal/userfile"
)

// child runs a plugin's process for go-plugin. Its own runner would share the host's standard
// input, start from any thread, and miss a death while another process holds the plugin's pipes.
type child struct {
	cmd    *exec.Cmd
	output *output
	// end kills the process, and is called when it dies.
	end context.CancelCauseFunc

	handshake io.ReadCloser
	// exited is closed once the process is gone and its output is logged. Then status says how it went.
	exited chan struct{}
	status error
}

func (c *child) Start(context.Context) error {
	// The plugin exits when this pipe closes, as it does however the host ends.
	if _, err := c.cmd.StdinPipe(); err != nil {
		return err
	}
	r, w := io.Pipe()
	c.handshake = r
	prefix, shaken := fmt.Appendf(nil, "%d|", goplugin.CoreProtocolVersion), false
	stdout := &lines{each: func(line []byte) {
		if shaken || !bytes.HasPrefix(line, prefix) {
			c.output.plainLine(line)
			return
		}
		shaken = true
		go func(line []byte) {
			_, _ = w.Write(line)
			_ = w.Close()
		}(bytes.Clone(line))
	}}
	stderr := &lines{each: c.output.errorLine}
	c.cmd.Stdout, c.cmd.Stderr = stdout, stderr

	started := make(chan error, 1)
	c.exited = make(chan struct{})
	go func() {
		err := run(c.cmd, func(err error) { started <- err })
		stdout.flush()
		stderr.flush()
		if c.cmd.ProcessState != nil {
			err = fmt.Errorf("the process ended with %v", c.cmd.ProcessState)
		} else {
			err = userfile.WithoutPath(err)
		}
		c.status = c.output.explain(err)
		c.end(c.status)
		_ = w.Close()
		close(c.exited)
	}()
	return <-started
}

// wait returns once there is no process.
func (c *child) wait() {
	if c.exited != nil {
		<-c.exited
	}
}

func (c *child) Wait(context.Context) error {
	c.wait()
	return c.status
}

func (c *child) Kill(context.Context) error {
	c.end(nil)
	return nil
}

func (c *child) ID() string {
	if c.cmd.Process == nil {
		return ""
	}
	return strconv.Itoa(c.cmd.Process.Pid)
}

func (c *child) Name() string                    { return c.cmd.Args[0] }
func (c *child) Stdout() io.ReadCloser           { return c.handshake }
func (c *child) Stderr() io.ReadCloser           { return io.NopCloser(strings.NewReader("")) }
func (c *child) Diagnose(context.Context) string { return "" }

func (c *child) PluginToHost(network, address string) (string, string, error) {
	if network != "unix" {
		return "", "", fmt.Errorf("the plugin listens on %s, not on a Unix socket", network)
	}
	return network, address, nil
}

func (c *child) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}
