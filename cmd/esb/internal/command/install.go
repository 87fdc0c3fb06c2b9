package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/internal/userfile"
	"github.com/esb/esb/plugins/host"
	"github.com/esb/esb/sdk"
)

func (p *program) installPlugin(c *cli.Context, s settings) error {
	installer, err := p.installer(c, s)
	if err != nil {
		return err
	}
	source := c.Args().First()
	wasm := c.Bool("wasm")
	var change host.Change
	info, err := os.Stat(source)
	switch {
	case err == nil && info.IsDir():
		change, err = installPackage(c.Context, installer, source, wasm)
		if err != nil {
			err = fmt.Errorf("install %s: %w", source, err)
		}
	case err == nil && info.Mode().IsRegular() && wasm && !userfile.IsWasm(source):
		err = usagef("%s is not Wasm; give the folder of its source, or leave out --wasm", source)
	default:
		change, err = installer.Install(source)
	}
	if err != nil {
		return err
	}
	return p.result(c, nil, func(r *report) {
		r.line("installed the %s %s in %s", change.New.Kind, label(change.New), installer.Dir)
	})
}

func installPackage(ctx context.Context, installer host.Installer, source string, wasm bool) (host.Change, error) {
	// An interrupted build still removes its folder.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	out, err := os.MkdirTemp("", "esb-build-")
	if err != nil {
		return host.Change{}, err
	}
	defer os.RemoveAll(out)
	if out, err = filepath.Abs(out); err != nil {
		return host.Change{}, err
	}
	built, err := build(ctx, source, out, wasm)
	if err != nil {
		return host.Change{}, err
	}
	if ctx.Err() != nil {
		return host.Change{}, context.Cause(ctx)
	}
	// From here a signal ends esb, since the check may be slow and an install is whole or absent.
	stop()
	change, err := installer.Install(built)
	return change, withoutFile(err)
}

// build compiles a package into the folder out, in the form that its kind calls for. Only the
// program knows its kind, and Wasm comes first since a mediator then needs just one build.
func build(ctx context.Context, source, out string, wasm bool) (string, error) {
	switch name, err := goTool(ctx, source, runtime.GOOS, runtime.GOARCH, "list", "-find", "-f", "{{.Name}}"); {
	case errors.Is(err, exec.ErrNotFound):
		return "", errors.New("building a folder needs Go, and there is no go in PATH; install Go, or give a built binary or .wasm file")
	case err != nil:
		return "", fmt.Errorf("it is no Go package: %w", err)
	case name != "main":
		return "", fmt.Errorf("it is the package %s; a plugin is a package main that calls sdk.Serve", name)
	}

	module, binary := filepath.Join(out, "plugin.wasm"), filepath.Join(out, "plugin")
	var kind sdk.Kind
	_, notWasm := goTool(ctx, source, "wasip1", "wasm", "build", "-buildmode=c-shared", "-o", module)
	if notWasm == nil {
		kind, notWasm = kindOf(module)
	}
	if kind == sdk.KindMediator || kind == sdk.KindProcessor && wasm {
		return module, nil
	}

	if _, err := goTool(ctx, source, runtime.GOOS, runtime.GOARCH, "build", "-o", binary); err != nil {
		return "", err
	}
	switch kind, err := kindOf(binary); {
	case kind == sdk.KindStore && wasm:
		return "", usagef("a store cannot run as Wasm, which has no files or network; leave out --wasm")
	case notWasm != nil && (wasm || err != nil && strings.Contains(err.Error(), "is a mediator")):
		return "", fmt.Errorf("as Wasm: %w", notWasm)
	case err != nil:
		return "", err
	}
	return binary, nil
}

// goTool runs go in a folder and returns its output. It adds no flag, so that the user's build cache serves.
func goTool(ctx context.Context, dir, goos, goarch string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil && stderr.Len() > 0 {
		err = fmt.Errorf("go %s failed:\n%s", args[0], strings.TrimSpace(stderr.String()))
	}
	return strings.TrimSpace(string(stdout)), err
}

func kindOf(path string) (sdk.Kind, error) {
	p, err := host.Open(path, slog.New(slog.DiscardHandler))
	if err != nil {
		return "", withoutFile(err)
	}
	return p.Kind, p.Close()
}

// withoutFile returns the cause in an error of package host, since the file it names is temporary.
func withoutFile(err error) error { return cmp.Or(errors.Unwrap(err), err) }
