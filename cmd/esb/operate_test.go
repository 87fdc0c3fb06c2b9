package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strings"
	"testing"
)

// streaming is a server whose answer depends on the store's name, since a real one cannot be made to fail on cue.
func streaming(s *session, waiting chan<- struct{}) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // Only then is a closed connection noticed.
		fmt.Fprintln(w, `{"done":40,"total":100}`)
		switch path.Base(path.Dir(r.URL.Path)) {
		case "whole":
			fmt.Fprintln(w, `{"done":100,"total":100,"finished":true}`)
		case "skipping":
			fmt.Fprintln(w, `{"done":98,"total":100,"skipped":2,"reasons":["a: \u001b[2Jnot\nparked"],"finished":true}`)
		case "failing":
			fmt.Fprintln(w, `{"done":41,"total":100,"finished":true,"error":"store is full"}`)
		case "cut":
			fmt.Fprint(w, `{"done":5`)
		case "slow":
			w.(http.Flusher).Flush()
			close(waiting)
			<-r.Context().Done()
		}
	}))
	s.Cleanup(server.Close)
	s.env = append(s.env, "ESB_ADMIN="+server.URL)
}

func TestBulkWorkSaysHowFarItCame(t *testing.T) {
	s := newSession(t, nil)
	streaming(s, nil)
	s.run("esb store move whole --to other --all", "esb store purge whole --yes --json", "esb store replay skipping", "esb store replay skipping --json",
		"esb store move failing --to other", "esb store replay cut", "esb store rm cut a b --yes --json")
	s.compare("bulk")
}

func TestCtrlCEndsBulkWorkAndSaysThatItCanBeRunAgain(t *testing.T) {
	s, waiting := newSession(t, nil), make(chan struct{})
	streaming(s, waiting)
	var out strings.Builder
	cmd := s.command("esb store replay slow")
	cmd.Stdout, cmd.Stderr = &out, &out
	s.must(cmd.Start())
	<-waiting
	s.must(cmd.Process.Signal(os.Interrupt))
	_ = cmd.Wait()
	if got := out.String(); cmd.ProcessState.ExitCode() != 1 || !strings.HasPrefix(got, "replayed at least ") ||
		!strings.HasSuffix(got, "error: interrupted; nothing is lost, and it is safe to run the command again\n") {
		t.Errorf("%v:\n%s", cmd.ProcessState, got)
	}
}

func TestEveryLineOfAJSONLogIsJSON(t *testing.T) {
	s := newSession(t, map[string]string{
		"esb.xml":   `<messageStore name="fast&#x9b;" class="memory"/>`,
		"wrong.xml": `<messageStore name="orders" class="bager"/>`,
		"esb.toml":  "log-format = 'JSON'\nhtp = 'a'",
	})
	// messages returns the lines by their msg.
	messages := func(lines ...string) map[string]map[string]any {
		all := map[string]map[string]any{}
		for _, line := range lines {
			var fields map[string]any
			if err := json.Unmarshal([]byte(line), &fields); err != nil || strings.Contains(line, "\u009b") {
				t.Errorf("%q: %v", line, err)
			}
			all[fmt.Sprint(fields["msg"])] = fields
		}
		return all
	}
	for line, want := range map[string]string{
		"esb start --log-format json --config wrong.xml --log-level error": "finding",
		"esb start --log-format json --max-body 0":                         "exiting",
		"esb start --settings esb.toml":                                    "exiting",
	} {
		_, stderr, exit := s.try(line)
		if got := messages(strings.Split(strings.TrimSpace(stderr), "\n")...); exit != 2 || got[want]["level"] != "ERROR" {
			t.Errorf("%s: exit %d\n%s", line, exit, stderr)
		}
	}

	e := s.launch("ESB_LOG_FORMAT=json esb start --log-level debug")
	var lines []string
	for line := range e.log {
		if lines = append(lines, line); strings.Contains(line, `"msg":"ready"`) {
			s.must(e.cmd.Process.Signal(os.Interrupt))
		}
	}
	got := messages(lines...)
	if f := got["finding"]; got["ready"] == nil || f["level"] != "WARN" || f["code"] != "risk" || f["line"] != 1.0 {
		t.Errorf("the log is\n%s", strings.Join(lines, "\n"))
	}
}
