package harness

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// Process is a running program whose output goes to a file.
type Process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Start runs cmd, with its output in a new file in logDir. On Linux it dies with the caller.
func Start(cmd *exec.Cmd, logDir string) (*Process, error) {
	// A file rather than a pipe: a child that inherits a pipe would hold up Wait.
	log, err := os.CreateTemp(logDir, "*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, dieWithParent()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, log: log.Name(), exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // Stop reads the outcome from ProcessState.
		close(p.exited)
	}()
	return p, nil
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited says whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Log returns the whole lines written so far.
func (p *Process) Log() string {
	data, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	text := string(data)
	return text[:strings.LastIndexByte(text, '\n')+1]
}

// Ready waits for the line with msg=ready and returns it. If none comes, it kills the process.
func (p *Process) Ready() (string, error) {
	var ready string
	Until(func() bool {
		exited := p.Exited()
		for line := range strings.Lines(p.Log()) {
			if Field(line, "msg") == "ready" {
				ready = line
			}
		}
		return exited || ready != ""
	})
	if ready == "" {
		p.Kill()
		return "", fmt.Errorf("%s did not get ready (%v):\n%s", p.cmd.Path, p.cmd.ProcessState, p.Log())
	}
	return ready, nil
}

// Field returns a value without spaces from a line of slog's text format, or "".
func Field(line, key string) string {
	for word := range strings.FieldsSeq(line) {
		if value, found := strings.CutPrefix(word, key+"="); found {
			return value
		}
	}
	return ""
}

// Kill sends SIGKILL, to this process alone, and waits for its end.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It fails only if the process has ended.
	<-p.exited
}

// Wait returns when the process has ended by itself, and fails unless it exited with 0.
func (p *Process) Wait() error {
	<-p.exited
	if !p.cmd.ProcessState.Success() {
		return fmt.Errorf("%s: %v\n%s", p.cmd, p.cmd.ProcessState, p.Log())
	}
	return nil
}

// Stop sends SIGTERM, and fails unless the process then exits with 0.
func (p *Process) Stop() error {
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return fmt.Errorf("stop %s: %w", p.cmd.Path, err)
	}
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.Kill()
	}
	if !p.cmd.ProcessState.Success() {
		return fmt.Errorf("stop %s: %v", p.cmd.Path, p.cmd.ProcessState)
	}
	return nil
}
