package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/internal/harness"
	"github.com/esb/esb/test/need"
)

// shownCommand is a command of a README, and the output that is shown below it.
type shownCommand struct {
	line   string
	output string
}

var (
	commandBlock = regexp.MustCompile("(?s)```(sh|console)\n(.*?)```")
	echoCommand  = regexp.MustCompile(`^echo (\S+) > (\S+)$`)
	shownID      = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	shownTime    = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:]{8}\S*`)
)

func shownCommands(readme string) []shownCommand {
	var commands []shownCommand
	for _, block := range commandBlock.FindAllStringSubmatch(readme, -1) {
		for line := range strings.Lines(block[2]) {
			if command, prompted := strings.CutPrefix(line, "$ "); prompted || block[1] == "sh" {
				commands = append(commands, shownCommand{line: strings.TrimSpace(command)})
			} else {
				commands[len(commands)-1].output += line
			}
		}
	}
	return commands
}

// webhooksDemo carries out the README of examples/webhooks, on free ports.
type webhooksDemo struct {
	*bus
	listen, erpAddress string
	partners           string
	erp                *harness.Process
	// realIDs has this run's ID for each one in the README.
	realIDs map[string]string
}

// do fails the test if a command is unknown, or does not print what the README shows.
func (d *webhooksDemo) do(c shownCommand) {
	t := d.t
	t.Helper()
	words := strings.Fields(strings.TrimSuffix(c.line, " &"))
	switch echo := echoCommand.FindStringSubmatch(c.line); {
	case c.line == "go build -o . ./cmd/esb ./examples/webhooks/partners":
		var err error
		d.partners, err = build.Program(t.TempDir(), "examples/webhooks/partners")
		check(t, err)
	case strings.Contains(c.line, "ESB_DATA"):
		// The test has a data directory of its own.
	case strings.HasPrefix(c.line, "mkdir -p "):
		check(t, os.MkdirAll(filepath.Join(d.Dir, words[2]), 0o700))
	case echo != nil:
		check(t, os.WriteFile(filepath.Join(d.Dir, echo[2]), []byte(echo[1]+"\n"), 0o600))
	case c.line == "./partners serve &":
		var err error
		d.erp, err = harness.Start(d.partnersCommand("serve"), d.Dir)
		check(t, err)
		t.Cleanup(d.erp.Kill)
		await(t, "the ERP to listen", func() bool { return strings.Contains(d.erp.Log(), "listening") })
	case words[0] == "./partners":
		out, err := d.partnersCommand(words[1:]...).CombinedOutput()
		if err != nil || !d.matches(c.output, string(out)) {
			t.Fatalf("%s printed %q (error: %v), and the README shows %q", c.line, out, err, c.output)
		}
	case strings.HasPrefix(c.line, "./esb start "):
		same(t, "validate", strings.Fields(d.run(0, append([]string{"validate", "--json"}, words[2:]...)...).Stdout), []string{"[]"})
		d.start(append(words[2:], "--http", d.listen)...)
	case words[0] == "./esb":
		d.askAsShown(c, words[1:])
	case strings.HasPrefix(c.line, "kill "):
		d.stop()
		d.erp.Kill()
	default:
		t.Fatalf("the README has a command that this test cannot run: %s", c.line)
	}
}

func (d *webhooksDemo) partnersCommand(args ...string) *exec.Cmd {
	command := exec.Command(d.partners, append([]string{"-esb", d.listen, "-erp", d.erpAddress}, args...)...)
	command.Dir = d.Dir
	return command
}

// askAsShown repeats a command that only looks, since the test is faster than a reader.
func (d *webhooksDemo) askAsShown(c shownCommand, args []string) {
	d.t.Helper()
	onlyLooks := args[0] == "track" || c.line == "./esb store ls"
	var got harness.Result
	var asShown bool
	harness.Until(func() bool {
		var err error
		got, err = d.Run(append(args, "--admin", d.Admin)...)
		check(d.t, err)
		asShown = got.Exit == 0 && d.matches(c.output, got.Stdout)
		return asShown || !onlyLooks
	})
	if !asShown {
		d.t.Fatalf("%s gave %v, and the README shows\n%s", c.line, got, c.output)
	}
}

// matches passes over times. An ID of the README must stand for the same message throughout.
func (d *webhooksDemo) matches(shown, got string) bool {
	if id := shownID.FindString(shown); id != "" {
		if d.realIDs[id] == "" {
			d.realIDs[id] = shownID.FindString(got)
		}
		shown = strings.ReplaceAll(shown, id, d.realIDs[id])
	}
	return shownTime.ReplaceAllString(shown, "TIME") == shownTime.ReplaceAllString(got, "TIME")
}

func TestWebhooksRunsAsItsREADMESays(t *testing.T) {
	need.Slow(t, "builds the example's partners, and waits for a retry")
	t.Parallel()
	d := &webhooksDemo{bus: newBus(t), listen: reservePort(t), erpAddress: reservePort(t), realIDs: map[string]string{}}
	read := func(name string) string {
		return replace(t, readFile(t, checkout(t, "examples/webhooks/"+name)), "127.0.0.1:9000", d.erpAddress)
	}
	d.write("examples/webhooks/esb.xml", read("esb.xml"), 0o600)
	readme := read("README.md")
	noToken := "no access token from " + d.erpAddress + ": it answered 401 Unauthorized (invalid_client)"

	for _, command := range shownCommands(readme) {
		if command.line == "./esb reload" {
			// Only then is it certain that the old secret holds the payments up.
			d.awaitLog(noToken)
		}
		d.do(command)
	}

	same(t, "the ERP's log", strings.Split(strings.TrimSpace(d.erp.Log()), "\n"), []string{
		"erp: listening on " + d.erpAddress,
		"issuer: gave a token",
		`erp: booked "pay-1", 1250 EUR`,
		`erp: refused "pay-3"`,
		`erp: booked "pay-3", 1250 CHF`,
		"issuer: gave a token",
		`erp: booked "pay-4", 1250 EUR`,
		`erp: booked "pay-5", 1250 EUR`,
	})
	for _, text := range []string{readme, d.Log()} {
		contains(t, text, "no signature matches the body", noToken)
	}
	if secret := regexp.MustCompile(`DemoOnly|demo-only`).FindString(d.Log()); secret != "" {
		t.Errorf("esb's log has the secret that starts with %q", secret)
	}
}
