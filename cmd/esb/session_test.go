package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/esb/esb/test/build"
)

var update = flag.Bool("update", false, "rewrite the transcripts in testdata")

// patience is only ever used up by a failure.
const patience = time.Minute

// programs is the folder of esb and of the plugin in testdata.
var programs string

func TestMain(m *testing.M) {
	var err error
	if programs, err = os.MkdirTemp("", "esb-commands"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(programs)
	m.Run()
}

var buildPrograms = sync.OnceValue(func() error {
	_, err := build.Program(programs, "cmd/esb", "-buildvcs=false")
	if err != nil {
		return err
	}
	_, err = build.Program(programs, "cmd/esb/testdata/discard", "-buildvcs=false")
	return err
})

// session runs commands in a folder of its own, and compares what they print with a transcript.
type session struct {
	*testing.T
	dir        string
	env        []string
	transcript strings.Builder
}

func newSession(t *testing.T, files map[string]string) *session {
	t.Parallel()
	s := &session{T: t, dir: t.TempDir()}
	s.must(buildPrograms())
	s.env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "ESB_") })
	// Port 0 keeps every command away from a real server on the default ports.
	s.env = append(s.env, "GORACE=atexit_sleep_ms=0", "ESB_HTTP=127.0.0.1:0", "ESB_ADMIN=127.0.0.1:0")
	for name, content := range files {
		s.must(os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o600))
	}
	return s
}

func (s *session) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// command makes the command of a line such as "NAME=value esb store ls".
func (s *session) command(line string) *exec.Cmd {
	words := strings.Fields(line)
	at := slices.Index(words, "esb")
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	s.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, filepath.Join(programs, "esb"), words[at+1:]...)
	cmd.Dir, cmd.Env = s.dir, slices.Concat(s.env, words[:at])
	return cmd
}

// try runs a line without recording it.
func (s *session) try(line string) (stdout, stderr string, exit int) {
	s.Helper()
	var out, diagnostics strings.Builder
	cmd := s.command(line)
	cmd.Stdout, cmd.Stderr = &out, &diagnostics
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		s.must(err)
	}
	return out.String(), diagnostics.String(), cmd.ProcessState.ExitCode()
}

// run records each line, its standard output, its standard error after "! ", and an exit code other than 0.
func (s *session) run(lines ...string) {
	s.Helper()
	for _, line := range lines {
		stdout, stderr, exit := s.try(line)
		fmt.Fprintf(&s.transcript, "$ %s\n%s", line, stdout)
		for diagnostic := range strings.Lines(stderr) {
			s.transcript.WriteString("! " + diagnostic)
		}
		if exit != 0 {
			fmt.Fprintf(&s.transcript, "exit %d\n", exit)
		}
		s.transcript.WriteString("\n")
	}
}

// await repeats a line until it prints a text.
func (s *session) await(line, text string) {
	s.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		stdout, stderr, _ := s.try(line)
		if strings.Contains(stdout, text) {
			return
		} else if time.Now().After(deadline) {
			s.Fatalf("%s never printed %q:\n%s%s", line, text, stdout, stderr)
		}
	}
}

// varying is what differs from run to run. Stand-ins in tables keep their width.
var varying = map[*regexp.Regexp]string{
	regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`): "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx",
	regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`):                  "YYYY-MM-DDThh:mm:ssZ",
	regexp.MustCompile(`127\.0\.0\.1:\d{5}`):                        "127.0.0.1:PORT",
	regexp.MustCompile(`\.install-\w+`):                             ".install-COPY",
	regexp.MustCompile(`add --after \S+`):                           "add --after PLACE",
}

func (s *session) compare(name string) {
	s.Helper()
	got := strings.ReplaceAll(s.transcript.String(), s.dir+"/", "")
	for pattern, standIn := range varying {
		got = pattern.ReplaceAllString(got, standIn)
	}
	path := filepath.Join("testdata", name+".txt")
	if *update {
		s.must(os.WriteFile(path, []byte(got), 0o644))
	}
	want, err := os.ReadFile(path)
	s.must(err)
	if got != string(want) {
		s.Errorf("the transcript differs from %s; if this one is right, run go test -update\n%s", path, got)
	}
}

type server struct {
	*session
	cmd         *exec.Cmd
	log         chan string
	http, admin string
}

func (s *session) launch(line string) *server {
	s.Helper()
	e := &server{session: s, cmd: s.command(line), log: make(chan string, 10000)}
	stderr, err := e.cmd.StderrPipe()
	s.must(err)
	s.must(e.cmd.Start())
	s.Cleanup(func() { e.end(os.Interrupt) })
	go func() {
		defer close(e.log)
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			e.log <- lines.Text()
		}
	}()
	return e
}

// start runs a server until it is ready, and points the session's commands at it.
func (s *session) start(line string) *server {
	s.Helper()
	e := s.launch(line)
	for field := range strings.FieldsSeq(e.logged("msg=ready")) {
		if addr, ok := strings.CutPrefix(field, "http="); ok {
			e.http = addr
		} else if addr, ok := strings.CutPrefix(field, "admin="); ok {
			e.admin = addr
		}
	}
	s.env = append(s.env, "TZ=UTC", "ESB_ADMIN="+cmp.Or(e.admin, "127.0.0.1:0"))
	return e
}

// logged returns the next line of the log that holds a text.
func (e *server) logged(text string) string {
	e.Helper()
	for line := range e.log {
		if e.Log(line); strings.Contains(line, text) {
			return line
		}
	}
	e.Fatalf("the server ended without logging %q", text)
	return ""
}

// end sends signals, and returns the exit code. The server may have ended already.
func (e *server) end(signals ...os.Signal) int {
	for _, signal := range signals {
		_ = e.cmd.Process.Signal(signal)
	}
	for line := range e.log {
		e.Log(line)
	}
	_ = e.cmd.Wait()
	return e.cmd.ProcessState.ExitCode()
}
