package launch

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
)

// javaClient is how to run a program on a broker's own Java client.
type javaClient struct {
	jars, jmsPackage string
	config           ActiveMQConfig
}

// JVM is a Java program that answers each line of its input with one line, and ends with that input.
type JVM struct {
	cmd *exec.Cmd
	in  io.Writer
	out *bufio.Reader
	log string
}

// StartClient runs a class with this ActiveMQ's Java client, and with the broker's choice of JIT.
// The source imports javax.jms, which is changed to jakarta.jms for version 6. Its arguments are the
// broker's URL, the user and the password.
func (b *Broker) StartClient(ctx context.Context, class, source string) (*JVM, error) {
	c := b.client
	if c == nil {
		return nil, errors.New("only ActiveMQ has a JMS client")
	}
	jars, err := compile(ctx, c.jars, class, strings.ReplaceAll(source, "import javax.jms.", "import "+c.jmsPackage+"."))
	if err != nil {
		return nil, err
	}
	args := JavaArgs(jars, class, "tcp://"+b.Addr, c.config.User, c.config.Password)
	if c.config.FullJIT {
		args = FullJIT(args)
	}
	log, err := os.CreateTemp(b.dir, class+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command("java", args...)
	cmd.Dir, cmd.Stderr = b.dir, log
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &JVM{cmd: cmd, in: in, out: bufio.NewReader(out), log: log.Name()}, cmd.Start()
}

// Call sends a line and returns the answer. If ctx ends first, it kills the program.
func (j *JVM) Call(ctx context.Context, line []byte) (answer []byte, err error) {
	defer context.AfterFunc(ctx, func() { _ = j.cmd.Process.Kill() })()
	if _, err = fmt.Fprintf(j.in, "%s\n", line); err == nil {
		answer, err = j.out.ReadBytes('\n')
	}
	if err != nil {
		return nil, fmt.Errorf("the Java client did not answer: %w\n%s", errors.Join(context.Cause(ctx), err), j.Log())
	}
	return answer, nil
}

// Log returns what the program has written to its standard error.
func (j *JVM) Log() string {
	text, err := os.ReadFile(j.log)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// Close kills the program and waits for its end.
func (j *JVM) Close() {
	_ = j.cmd.Process.Kill() // It fails only if the process has ended.
	_ = j.cmd.Wait()
}
