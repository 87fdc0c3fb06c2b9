package e2e

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/internal/harness"
	"github.com/esb/esb/test/need"
)

// walkthrough carries out the commands of an example's README, on a copy with free ports. A command
// that it does not know fails the test, so a README cannot drift from what is run.
type walkthrough struct {
	*bus
	commands []string
	example  string
	listen   string
	backend  *harness.Process
}

const installExample = "./esb plugin install --wasm ./examples/"

var (
	shellBlock     = regexp.MustCompile("(?s)```sh\n(.*?)\n```")
	esbCommand     = regexp.MustCompile(`^(?:go run \./cmd/esb|\./esb) (.*?)(?: &)?$`)
	curlCommand    = regexp.MustCompile(`^curl -i -H '(.*): (.*)' -d '(.*)' (\S+)$`)
	backendCommand = regexp.MustCompile(`^go run \./(examples/\S+) (.*)$`)
)

// newWalkthrough takes further pairs of an address in the example and the one to use.
func newWalkthrough(t *testing.T, example string, addresses ...string) *walkthrough {
	w := &walkthrough{bus: newBus(t), example: example, listen: reservePort(t)}
	ports := strings.NewReplacer(append(addresses, "127.0.0.1:8280", w.listen, "127.0.0.1:9000", reservePort(t))...)
	read := func(name string) string { return ports.Replace(readFile(t, checkout(t, filepath.Join(example, name)))) }
	w.write(filepath.Join(example, "esb.xml"), read("esb.xml"), 0o600)
	if len(addresses) > 0 {
		w.installStore("jms")
		w.write(filepath.Join(example, "conf/jndi.properties"), read("conf/jndi.properties"), 0o600)
	}
	for _, block := range shellBlock.FindAllStringSubmatch(read("README.md"), -1) {
		w.commands = append(w.commands, strings.Split(block[1], "\n")...)
	}
	return w
}

// through carries out the commands up to the next that contains text, and returns that one's output.
func (w *walkthrough) through(text string) string {
	w.t.Helper()
	for len(w.commands) > 0 {
		command := w.commands[0]
		w.commands = w.commands[1:]
		if out := w.do(command); strings.Contains(command, text) {
			return out
		}
	}
	w.t.Fatalf("the README has no further command with %q", text)
	return ""
}

func (w *walkthrough) do(command string) string {
	t := w.t
	t.Helper()
	esb, curl, backend := esbCommand.FindStringSubmatch(command), curlCommand.FindStringSubmatch(command), backendCommand.FindStringSubmatch(command)
	switch {
	case command == "go build -o esb ./cmd/esb":
	case strings.HasPrefix(command, "go run ./test/broker "), strings.HasPrefix(command, "./esb plugin install ./cmd/"):
		// The test has its own broker, and has installed the plugin.
	case strings.HasPrefix(command, installExample):
		w.installSource(0, "--wasm", checkout(t, "examples/"+strings.TrimPrefix(command, installExample)))
	case command == "kill -9 $!":
		w.kill()
	case command == "kill $!":
		w.stop()
	case esb != nil && strings.HasPrefix(esb[1], "start "):
		same(t, "validate", strings.Fields(w.run(0, "validate", "--json", "--config", w.example).Stdout), []string{"[]"})
		w.start(append(strings.Fields(esb[1])[1:], "--http", w.listen)...)
	case esb != nil:
		return w.ask(strings.Fields(esb[1])...)
	case curl != nil:
		w.request(http.StatusAccepted, http.MethodPost, replace(t, curl[4], "http://"+w.listen, ""), curl[3], curl[1], curl[2])
	case backend != nil:
		program, err := build.Program(w.Dir, backend[1])
		check(t, err)
		w.backend, err = harness.Start(exec.Command(program, strings.Fields(backend[2])...), w.Dir)
		check(t, err)
		t.Cleanup(w.backend.Kill)
	default:
		t.Fatalf("the README has a command that this test cannot run: %s", command)
	}
	return ""
}

func TestQuickstartRunsAsItsREADMESays(t *testing.T) {
	t.Parallel()
	w := newWalkthrough(t, "examples/quickstart")
	// As for a newcomer, the commands find the token in the data directory.
	w.Env = []string{"ESB_ADMIN_TOKEN="}
	w.through("curl")
	w.awaitLog("teapot")
	await(t, "the store to empty", func() bool { return regexp.MustCompile(`orders +badger +0`).MatchString(w.ask("store", "ls")) })
	if out := w.through("processor ls"); !regexp.MustCompile(`deliver +forwarding +orders +active +0 +1 +0`).MatchString(out) {
		t.Errorf("one delivery without a retry is not shown:\n%s", out)
	}
	contains(t, w.through("store ls"), "orders")
	same(t, "the README's rest", w.commands, nil)
}

func TestGuaranteedDeliveryRunsAsItsREADMESays(t *testing.T) {
	t.Parallel()
	w := newWalkthrough(t, "examples/guaranteed-delivery")
	w.through("kill -9")
	listing := w.through("store browse")
	stored := w.awaitStored("payments", `{"payment":1}`, `{"payment":2}`, `{"payment":3}`)
	w.through("backend")
	w.awaitDepth("payments", 0)

	printed := strings.Split(strings.TrimSpace(w.backend.Log()), "\n")
	if len(printed) != len(stored) {
		t.Fatalf("the backend printed %q", printed)
	}
	for i, m := range stored {
		contains(t, listing, m.ID)
		contains(t, printed[i], "`"+m.Body+"` id=\""+m.ID+`" attempt="`)
	}
	w.through("kill")
	same(t, "the README's rest", w.commands, nil)
}

func TestRouteByReplyRunsAsItsREADMESays(t *testing.T) {
	need.Slow(t, "builds the example as Wasm")
	t.Parallel()
	w := newWalkthrough(t, "examples/route-by-reply")
	w.Program = newWasmBus(t).Program
	w.through("May")
	parked := w.awaitStored("rejected", `{"period":"April","amount":-20}`)[0]
	if f := parked.Failure; f == nil || f.Attempts != 1 || f.Status != http.StatusUnprocessableEntity {
		t.Errorf("parked with %+v", f)
	}
	w.awaitDepth("entries", 0)
	var booked []string
	for _, line := range regexp.MustCompile(`booked\W+(\w+)`).FindAllStringSubmatch(w.Log(), -1) {
		booked = append(booked, line[1])
	}
	same(t, "the order of booking", booked, []string{"May", "March"})
	contains(t, w.through("store browse"), parked.ID)
	w.through("kill")
	same(t, "the README's rest", w.commands, nil)
}
