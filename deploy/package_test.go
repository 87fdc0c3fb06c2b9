// Package deploy_test installs esb in the ways that docs/installing.md gives, and uses what it got.
package deploy_test

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/need"
)

// patience is only ever used up by a failure.
const patience = time.Minute

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// needClone is for a test that builds esb as a user would, with its commit in its version.
func needClone(t *testing.T) {
	t.Helper()
	need.Tool(t, "to read the checkout's commit", "git", "--version")
	info, err := os.Stat("../.git")
	if err != nil || !info.IsDir() {
		need.Missing(t, "this test needs a git clone")
	}
	check(t, build.WatchSources())
}

func command(ctx context.Context, dir string, line ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, line[0], line[1:]...)
	cmd.Dir = dir
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(v string) bool { return strings.HasPrefix(v, "ESB_") })
	return cmd
}

func run(t *testing.T, dir string, line ...string) string {
	t.Helper()
	out, err := command(t.Context(), dir, line...).CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", line, err, out)
	}
	return strings.TrimSpace(string(out))
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func only(t *testing.T, pattern string) string {
	t.Helper()
	found, err := filepath.Glob(pattern)
	if err != nil || len(found) != 1 {
		t.Fatalf("%s matches %q, %v", pattern, found, err)
	}
	return found[0]
}

func TestThePackagesRunTheQuickstartAndInstallAPlugin(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the Debian package runs on Linux only")
	}
	need.Tool(t, "to build the package", "dpkg-deb", "--version")
	needClone(t)
	t.Parallel()
	dist, root, unpacked := filepath.Join(t.TempDir(), "a new folder"), t.TempDir(), t.TempDir()
	// -trimpath would compile every dependency again.
	run(t, ".", "env", "GOFLAGS=-trimpath=false", "./package", dist, "linux/"+runtime.GOARCH)
	deb, archive := only(t, dist+"/*.deb"), only(t, dist+"/*.tar.gz")
	contains(t, run(t, dist, "sha256sum", "-c", "SHA256SUMS"), ".deb: OK", ".tar.gz: OK")

	run(t, ".", "dpkg-deb", "-x", deb, root)
	useAsANewcomer(t, root+"/usr/bin/esb", root+"/usr/share/doc/esb", "..")
	contains(t, run(t, root, "cat", "usr/lib/systemd/system/esb.service"), "\nExecStart=/usr/bin/esb start\n")
	contains(t, run(t, ".", "dpkg-deb", "-f", deb), "Package: esb\n", "Architecture: "+runtime.GOARCH+"\n")
	contents := run(t, ".", "dpkg-deb", "-c", deb)
	contains(t, contents, "/zsh/vendor-completions/_esb", "/fish/vendor_completions.d/esb.fish")
	if strings.Contains(contents, "./var") || strings.Contains(contents, "./etc") {
		t.Errorf("dpkg would own, and so remove, the data or the configuration:\n%s", contents)
	}
	const tab = `. usr/share/bash-completion/completions/esb; COMP_WORDS=(usr/bin/esb store br); COMP_CWORD=2; _esb; echo "${COMPREPLY[*]}"`
	if got := run(t, root, "bash", "-c", tab); got != "browse" {
		t.Errorf("bash completes esb store br to %q", got)
	}

	run(t, unpacked, "tar", "-xzf", archive, "--strip-components=1")
	for _, program := range []string{"esb", "esb-store-jms", "esb-store-kafka", "esb-store-rabbitmq"} {
		run(t, unpacked, "cmp", program, root+"/usr/bin/"+program)
	}
	for _, file := range []string{"LICENSE", "README.md", "docs/installing.md", "deploy/esb.service", "examples/quickstart/esb.xml"} {
		run(t, unpacked, "cmp", file, root+"/usr/share/doc/esb/"+file)
	}
	contains(t, run(t, unpacked, "go", "version", "-m", "esb"), "CGO_ENABLED=0")
	contains(t, run(t, unpacked, "./esb", "version"), "esb v")
}

// It tests what is committed.
func TestAnInstallFromACloneRunsTheQuickstartAndInstallsAPlugin(t *testing.T) {
	needClone(t)
	t.Parallel()
	checkout, err := filepath.Abs("..")
	check(t, err)
	clone, bin := t.TempDir(), t.TempDir()
	run(t, ".", "git", "clone", "--quiet", "--depth=1", "file://"+checkout, clone)
	run(t, clone, "env", "GOBIN="+bin, "CGO_ENABLED=0", "go", "install", "-buildvcs=true", "./cmd/...")
	useAsANewcomer(t, bin+"/esb", clone, clone)
}

func TestThePackageScriptRefusesBadUsageBeforeItWrites(t *testing.T) {
	need.Tool(t, "to run the script", "bash", "--version")
	check(t, build.WatchSources())
	script, err := filepath.Abs("package")
	check(t, err)
	for _, args := range [][]string{{}, {"--help"}, {"linux/amd64"}, {"dist", "windows/amd64"}, {"dist", "linux/amd64 linux/arm64"}} {
		cmd := command(t.Context(), t.TempDir(), append([]string{script}, args...)...)
		out, _ := cmd.CombinedOutput()
		contains(t, string(out), "the targets are linux/amd64")
		if left, _ := os.ReadDir(cmd.Dir); cmd.ProcessState.ExitCode() != 2 || len(left) > 0 {
			t.Errorf("%q: %v, and it left %v", args, cmd.ProcessState, left)
		}
	}
}

// useAsANewcomer works in an empty folder with an esb that was built from the checkout in source.
func useAsANewcomer(t *testing.T, esb, documents, source string) {
	home := t.TempDir()
	source, err := filepath.Abs(source)
	check(t, err)
	_, commit, _ := strings.Cut(run(t, home, esb, "version"), ", commit ")
	commit = commit[:strings.IndexAny(commit, " ,")]
	run(t, source, "git", "merge-base", "--is-ancestor", commit, "HEAD")

	run(t, home, esb, "new", "mediator", "stamp", "--sdk", source)
	contains(t, run(t, home, esb, "plugin", "install", "./stamp"), "installed the mediator stamp")
	contains(t, run(t, home, esb, "plugin", "ls"), "stamp", "jms", "kafka", "rabbitmq")
	quickstart(t, home, esb, documents)
}

// quickstart runs the example on a free port, which is all that it changes.
func quickstart(t *testing.T, home, esb, documents string) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	address := free.Addr().String()
	example := run(t, documents, "cat", "examples/quickstart/esb.xml")
	contains(t, example, "127.0.0.1:8280")
	check(t, os.WriteFile(filepath.Join(home, "esb.xml"), []byte(strings.ReplaceAll(example, "127.0.0.1:8280", address)), 0o600))

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	server := command(ctx, home, esb, "start", "--http", address, "--admin", "127.0.0.1:0")
	log, err := server.StderrPipe()
	check(t, err)
	check(t, free.Close())
	check(t, server.Start())
	lines := bufio.NewScanner(log)
	await := func(text string) {
		t.Helper()
		for lines.Scan() {
			if t.Log(lines.Text()); strings.Contains(lines.Text(), text) {
				return
			}
		}
		t.Fatalf("esb never logged %s: %v", text, server.Wait())
	}
	await("msg=ready")
	answer, err := (&http.Client{Timeout: patience}).Post("http://"+address+"/services/Orders", "application/json", strings.NewReader(`{"item":"teapot"}`))
	check(t, err)
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusAccepted {
		t.Fatal(answer.Status)
	}
	await("teapot")
	check(t, server.Process.Signal(syscall.SIGTERM))
	for lines.Scan() {
		t.Log(lines.Text())
	}
	check(t, server.Wait())
}
