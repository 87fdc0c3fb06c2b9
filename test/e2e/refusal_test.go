package e2e

import (
	"encoding/json"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// takenPort is an address that this test listens on.
func takenPort(t *testing.T) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l.Addr().String()
}

type finding struct {
	File, Severity, Code, Message string
	Line, Column                  int
}

func (b *bus) validate(exit int) []finding {
	b.t.Helper()
	var findings []finding
	check(b.t, json.Unmarshal([]byte(b.run(exit, "validate", "--json").Stdout), &findings))
	return findings
}

func TestBadConfigurationExits2BeforeAnyPortOrStoreIsOpened(t *testing.T) {
	t.Parallel()
	forwarding := func(param string) string {
		return processor("deliver", "forwarding", "orders", "target.endpoint=shop", param)
	}
	for name, c := range map[string]struct {
		artifact, code string
		says           []string
	}{
		"broken XML":       {`<sequence name="s"><log></sequence>`, "invalid", []string{"log"}},
		"unknown element":  {`<sequence name="s"><stor messageStore="orders"/></sequence>`, "", []string{"stor", "did you mean"}},
		"unknown class":    {store("spare", "badgr"), "", []string{"badgr", `"badger"`}},
		"unknown store":    {`<sequence name="s"><store messageStore="order"/></sequence>`, "unresolved", []string{`"order"`, `"orders"`}},
		"unknown endpoint": {forwarding("target.endpoint=shopp"), "unresolved", []string{"shopp", `"shop"`}},
		"bad number":       {forwarding("max.delivery.attempts=many"), "invalid", []string{"max.delivery.attempts", "many"}},
		"bad cron":         {forwarding("cronExpression=0 61 * * * ?"), "invalid", []string{"cron", "61"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBus(t, badgerStore, endpoint("shop", downBackend(t).URL()), c.artifact)
			// Opening either port would fail with exit 1.
			taken := takenPort(t)
			stderr := b.run(2, "start", "--http", taken, "--admin", taken).Stderr
			contains(t, stderr, c.says...)
			if !regexp.MustCompile(`esb\.xml:4:\d+`).MatchString(stderr) || strings.Contains(stderr, taken) {
				t.Errorf("want the fault's position, on line 4, and no word of the port:\n%s", stderr)
			}
			f := b.validate(2)
			if len(f) != 1 || f[0].Severity != "error" || f[0].Line != 4 || f[0].Column < 1 || !strings.Contains(f[0].Code, c.code) {
				t.Errorf("validate found %+v, want one error on line 4 with the code %q", f, c.code)
			}
			if _, err := os.Stat(filepath.Join(b.Dir, ".esb/data")); !os.IsNotExist(err) {
				t.Errorf("the data directory was made (%v)", err)
			}
		})
	}
}

func TestAllErrorsOfAConfigurationComeTogether(t *testing.T) {
	t.Parallel()
	b := newBus(t, store("a", "badgr"), store("b", "badger", "max.messages=lots"), `<sequence name="s"><stor/></sequence>`)
	contains(t, b.run(2, "start").Stderr, "esb.xml:2:", "esb.xml:3:", "esb.xml:4:")
}

func TestUnknownParameterIsAWarningWithTheNearestName(t *testing.T) {
	t.Parallel()
	shop := upBackend(t, nil)
	b := startBus(t, badgerStore, intake, forwarder(shop, "max.delivery.atempts=2"))
	contains(t, b.Log(), "max.delivery.atempts", "max.delivery.attempts")
	if f := b.validate(0); len(f) != 1 || f[0].Severity != "warning" || f[0].Code != "ignored" || !strings.Contains(f[0].Message, "max.delivery.attempts") {
		t.Errorf("validate found %+v", f)
	}
	b.post("A")
	shop.awaitBodies("A")
}

func TestPortInUseIsNamed(t *testing.T) {
	t.Parallel()
	b, taken := newBus(t, badgerStore, intake), takenPort(t)
	for _, flag := range []string{"--http", "--admin"} {
		contains(t, b.run(1, "start", flag, taken).Stderr, taken, "in use", flag)
	}
	// The failed starts have left nothing locked.
	b.start()
	b.post("A")
}

func TestDataDirectoryInUseIsNamedAndLeftAlone(t *testing.T) {
	t.Parallel()
	shop := downBackend(t)
	b := startBus(t, badgerStore, intake, forwarder(shop, unlimited))
	b.post("A")
	contains(t, b.run(1, "start").Stderr, ".esb/data", "in use")
	b.post("B")
	shop.up(nil)
	shop.awaitBodies("A", "B")
}

func TestFileThatIsNoPluginIsNamedWithItsCause(t *testing.T) {
	t.Parallel()
	b := newBus(t, badgerStore, intake)
	files := []struct {
		name, content string
		mode          os.FileMode
		cause         string
	}{
		{"notes.txt", "some notes\n", 0o644, "not executable"},
		{"esb-store-garbage", "\x00\x01\x02\x03", 0o755, "not a program"},
		{"esb-store-script", "#!/bin/sh\necho hello\n", 0o755, "no description"},
	}
	for _, f := range files {
		b.write(".esb/plugins/"+f.name, f.content, f.mode)
	}
	listing := b.run(0, "plugin", "ls").Stderr
	b.start()
	b.post("A")
	for _, f := range files {
		for _, text := range []string{listing, b.Log()} {
			if !regexp.MustCompile(f.name + ".*" + f.cause).MatchString(text) {
				t.Errorf("no line says that %s is %q:\n%s", f.name, f.cause, text)
			}
		}
	}
	contains(t, b.run(1, "plugin", "install", ".esb/plugins/esb-store-script", "--plugins", "other").Stderr, "no description")
}

func TestAdminRoutesNeedTheTokenAndHealthDoesNot(t *testing.T) {
	t.Parallel()
	b := startBus(t, badgerStore, intake)
	for path, want := range map[string]int{"/healthz": 200, "/readyz": 200, "/api/v1/stores": 401, "/api/v1/processors": 401} {
		if r, err := b.try(http.MethodGet, "http://"+b.Admin+path, ""); err != nil || r.status != want {
			t.Errorf("GET %s without a token: %d, %v; want %d", path, r.status, err, want)
		}
	}
}
