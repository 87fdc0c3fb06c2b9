package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const discarding = `<definitions>
  <messageStore name="orders" class="badger"/>
  <messageProcessor name="drop" class="discard" messageStore="orders">
    <parameter name="pin">$SYSTEM:PIN</parameter>%s
  </messageProcessor>
</definitions>`

const reason = `<parameter name="reason">as asked</parameter>`

// withVersions adds a file for each version of the plugin in testdata.
func withVersions(s *session) *session {
	for _, version := range []string{"first", "needy", "picky", "reworded", "stillborn"} {
		script := fmt.Sprintf("#!/bin/sh\nVERSION=%s exec '%s' \"$@\"\n", version, filepath.Join(programs, "discard"))
		s.write(version, script)
	}
	return s
}

func (s *session) write(name, content string) {
	s.Helper()
	s.must(os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o600))
}

// list records the head of esb plugin ls, and the row of discard.
func (s *session) list() {
	stdout, _, _ := s.try("esb plugin ls")
	s.transcript.WriteString("$ esb plugin ls\n")
	for line := range strings.Lines(stdout) {
		if strings.HasPrefix(line, "NAME") || strings.HasPrefix(line, "discard") {
			s.transcript.WriteString(strings.Join(strings.Fields(line), " ") + "\n")
		}
	}
	s.transcript.WriteString("\n")
}

func TestUpgradeThatWouldNotLoadIsRefusedAndAnyOtherCanBeUndone(t *testing.T) {
	s := withVersions(newSession(t, map[string]string{"esb.xml": fmt.Sprintf(discarding, "")}))
	s.run("esb plugin install first")
	e := s.start("PIN=1234 esb start")
	s.run("esb plugin install needy", "PIN=1234 esb plugin install picky", "esb plugin rm discard", "esb plugin rollback discard")
	s.list()

	s.run("esb plugin install needy --force")
	s.list()
	s.run("PIN=1234 esb plugin rollback discard")
	s.list()

	s.write("esb.xml", fmt.Sprintf(discarding, reason))
	s.run("esb plugin install needy")
	s.must(e.cmd.Process.Signal(syscall.SIGHUP))
	e.logged("msg=reloaded")
	s.list()
	s.run("esb plugin rm discard --force")
	s.list()

	// The configuration is still known once its server has gone, however that went.
	e.end(os.Kill)
	s.run("PIN=1234 esb plugin rollback discard", "PIN=1234 esb plugin install picky")
	s.list()
	s.compare("upgrade")
}

func TestUpgradeIsCheckedAgainstDeploymentsFromAnyDirectory(t *testing.T) {
	s := withVersions(newSession(t, map[string]string{"esb.xml": "<definitions/>", "more.xml": fmt.Sprintf(discarding, "")}))
	s.run("esb plugin install first")
	s.start("PIN=1234 esb start")
	s.run("esb deploy more.xml")
	for _, flags := range []string{"", "--config ../../esb.xml"} {
		cmd := s.command("esb plugin install ../../needy --plugins . " + flags)
		cmd.Dir = filepath.Join(s.dir, ".esb", "plugins")
		out, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != 2 || !strings.Contains(string(out), `more.xml:3:3: error: discard needs the parameter "reason"`) {
			t.Errorf("with %q: exit %d\n%s", flags, cmd.ProcessState.ExitCode(), out)
		}
	}
}

func TestOnlyErrorsThatAnUpgradeCausesBlockIt(t *testing.T) {
	s := withVersions(newSession(t, map[string]string{
		"esb.xml":    fmt.Sprintf(discarding, ""),
		"broken.xml": strings.Replace(fmt.Sprintf(discarding, ""), "badger", "absent", 1),
	}))
	s.run(
		"esb plugin install needy --config esb.xml",
		"esb plugin install first --config esb.xlm",
		"PIN=1 esb plugin install first --config broken.xml",
		"esb plugin install needy --config broken.xml",
		"esb plugin install stillborn",
		"esb plugin install picky",
		"PIN=1 esb plugin install reworded --config esb.xml",
		"PIN=1 esb plugin install needy --config esb.xml",
	)
	s.compare("check")
}

func TestASignalEndsAnInstallDuringItsCheck(t *testing.T) {
	s := newSession(t, map[string]string{"esb.xml": fmt.Sprintf(discarding, "")})
	// The check waits for this version, which tells the test so and never gets ready.
	s.write("slow", fmt.Sprintf("#!/bin/sh\n[ $1 = plugin-serve ] || exec '%s' \"$@\"\n: > checking\nread never\n", filepath.Join(programs, "discard")))
	// This go builds it at once, and not as Wasm.
	const goTool = "#!/bin/sh\ncase $1$GOOS in list*) echo main;; buildwasip1) exit 1;; *) install slow \"$3\";; esac\n"
	s.must(os.WriteFile(filepath.Join(s.dir, "go"), []byte(goTool), 0o700))
	s.env = append(s.env, "PATH="+s.dir+":"+os.Getenv("PATH"), "TMPDIR="+t.TempDir())

	e := s.launch("PIN=1 esb plugin install . --config esb.xml")
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		_, err := os.Stat(filepath.Join(s.dir, "checking"))
		if err == nil {
			break
		}
		if time.Now().After(deadline) {
			t.Fatal("the check did not begin")
		}
	}
	if exit := e.end(syscall.SIGTERM); exit != -1 {
		t.Errorf("the install went on, and exited with %d", exit)
	}
	if stdout, _, _ := s.try("esb plugin ls"); strings.Contains(stdout, "discard") {
		t.Errorf("it was installed:\n%s", stdout)
	}
}

func TestServerStartsThoughItCannotWriteToThePluginsDirectory(t *testing.T) {
	s := newSession(t, map[string]string{"esb.xml": "<definitions/>"})
	// A file in the folder's place stops root too, as permissions would not.
	s.must(os.Mkdir(filepath.Join(s.dir, "plugins"), 0o755))
	s.write("plugins/.runs", "")
	e := s.launch("esb start --plugins plugins")
	e.logged("--config")
	e.logged("msg=ready")
}

func TestValidateCanBeStrictAndDoWithoutSecrets(t *testing.T) {
	s := withVersions(newSession(t, map[string]string{
		"warned.xml": `<definitions><messageStore name="orders" class="memory"/></definitions>`,
		"secret.xml": `<definitions>
  <messageStore name="orders" class="badger"/>
  <messageProcessor name="drop" class="discard" messageStore="orders"><parameter name="pin">$SYSTEM:PIN</parameter></messageProcessor>
  <endpoint name="shop"><address uri="$SYSTEM:SHOP"/></endpoint>
  <endpoint name="bank"><http uri-template="$FILE:bank"/></endpoint>
  <sequence name="main"><header name="Authorization" scope="transport" expression="$sys:TOKEN"/></sequence>
  <task name="tick"><trigger interval="$SYSTEM:EVERY" count="5"/><property name="message" value="$SYSTEM:TEXT"/></task>
</definitions>`,
		"misspelt.xml": `<messageStore name="orders"><parameter name="mesage.ttl">$SYSTEM:TTL</parameter></messageStore>`,
	}))
	s.run(
		"esb validate --config warned.xml", "esb validate --config warned.xml --strict",
		"esb plugin install first", "esb validate --config secret.xml", "esb validate --config secret.xml --no-secrets --strict",
		"esb plugin install needy --force", "esb validate --config secret.xml --no-secrets",
		"esb validate --config misspelt.xml --no-secrets --strict",
	)
	s.compare("strict")
}
