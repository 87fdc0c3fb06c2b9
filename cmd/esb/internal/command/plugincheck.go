package command

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/core"
	"github.com/esb/esb/plugins/host"
)

// checkFlags are those of the commands that change the plugins directory. Their --config is not the
// setting: its default and its variable say what a server would run, not what one does.
func checkFlags(own ...cli.Flag) []cli.Flag {
	return slices.Concat(own, []cli.Flag{
		&cli.StringSliceFlag{Name: configPaths.name, Usage: "check against the configuration at `PATH` (default: the one that last ran with the plugins directory)"},
		switchFlag("force", "skip the check"),
	}, flags(secretsDir, envFile, usersFile, pluginsDir, wasmTimeout, wasmMemory))
}

// installer returns one that refuses a change with which a configuration would not load.
func (p *program) installer(c *cli.Context, s settings) (host.Installer, error) {
	options, _ := s.pluginOptions()
	options.Bundled = p.bundled
	options.Logger = p.logger(slog.LevelError)
	installer := host.Installer{Options: options}
	if c.Bool("force") {
		return installer, nil
	}
	runs, err := runsToCheck(options.Dir, trimmed(c.StringSlice(configPaths.name)))
	if err != nil {
		return installer, err
	}
	for i := range runs {
		runs[i].SecretPaths = secretsToCheck(c, s, runs[i].SecretPaths)
	}
	// A module is judged by the server's limits, unless the flags give others.
	if len(runs) > 0 && runs[0].WasmTimeout > 0 && !c.IsSet(wasmTimeout.name) {
		installer.WasmTimeout = runs[0].WasmTimeout
	}
	if len(runs) > 0 && runs[0].WasmMemory > 0 && !c.IsSet(wasmMemory.name) {
		installer.WasmMemory = runs[0].WasmMemory
	}
	installer.Check = func(change host.Change) error { return p.checkChange(c.Context, runs, change) }
	return installer, nil
}

// secretsToCheck returns the secrets that a server ran with, unless a flag names others. A variable or
// the settings file only fills a gap.
func secretsToCheck(c *cli.Context, s settings, ran host.SecretPaths) host.SecretPaths {
	choose := func(flag *setting, recorded string) string {
		if s.text(flag) == "" || recorded != "" && !c.IsSet(flag.name) {
			return recorded
		}
		// The check runs in the server's working directory.
		path, err := filepath.Abs(s.text(flag))
		if err != nil {
			return s.text(flag)
		}
		return path
	}
	return host.SecretPaths{Dir: choose(secretsDir, ran.Dir), EnvFile: choose(envFile, ran.EnvFile), Users: choose(usersFile, ran.Users)}
}

// runsToCheck returns the configuration that was named, or else those that the plugins directory knows.
func runsToCheck(dir string, named []string) ([]host.Run, error) {
	runs, err := host.Runs(dir)
	if len(named) == 0 && err != nil {
		return nil, usagef("the configuration to check against is not known: %w; pass it with --config, or --force to skip the check", err)
	}
	if len(named) == 0 {
		return runs, nil
	}
	for i, path := range named {
		_, err = os.Stat(path)
		if err == nil {
			named[i], err = filepath.Abs(path)
		}
		if err != nil {
			return nil, usagef("--config: %w", err)
		}
	}
	// If a server has run it, its deployments belong to it.
	i := slices.IndexFunc(runs, func(run host.Run) bool { return slices.Equal(run.Config, named) })
	if i >= 0 {
		return runs[i : i+1], nil
	}
	return []host.Run{{Config: named}}, nil
}

func (p *program) checkChange(ctx context.Context, runs []host.Run, change host.Change) error {
	for _, run := range runs {
		err := p.checkRun(run, change)
		if err != nil {
			return err
		}
	}
	if change.Old == nil || change.New == nil {
		return nil
	}
	// Loading need not start a store. If neither version starts, this shell may be the cause.
	err := change.New.Start(ctx)
	if err != nil && change.Old.Start(ctx) == nil {
		return usagef("nothing was changed, since that version does not start: %w; --force skips this check", err)
	}
	if len(runs) == 0 {
		p.note("warning: no configuration has run with %s, so none was checked; --config names one", change.After.Dir())
	}
	return nil
}

func (p *program) checkRun(run host.Run, change host.Change) error {
	defer enterDir(run.WorkDir)()
	paths := inert(strings.Join(run.Config, ", "))
	found := core.Compare(run.Config, run.Data, core.SecretPaths(run.SecretPaths), change.Before, change.After)
	if len(found.Caused) > 0 {
		p.noteFindings(found.Caused)
		return usagef("nothing was changed, since %s would have %s; change the configuration first, or pass --force", paths, count(len(found.Caused), "new error"))
	}
	if len(found.Already) > 0 {
		p.note("warning: %s has %s with or without this change, which may hide others; the first: %s", paths, count(len(found.Already), "error"), found.Already[0])
	}
	if len(found.Unset) > 0 {
		p.note("warning: what needs %s was not fully checked, since that has no value here", inert(strings.Join(found.Unset, ", ")))
	}
	return nil
}

// enterDir makes relative paths in a configuration lead where they do for its server, until leave is
// called. If the directory is gone, the files that are then not found are missing for both versions.
func enterDir(dir string) (leave func()) {
	here, err := os.Getwd()
	if err != nil || dir == "" || os.Chdir(dir) != nil {
		return func() {}
	}
	return func() { _ = os.Chdir(here) }
}

// label names a version of a plugin, as in "stamp 1.2".
func label(p *host.Plugin) string { return strings.TrimSpace(p.Name + " " + p.Version) }
