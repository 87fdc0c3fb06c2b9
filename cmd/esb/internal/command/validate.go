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
)

func (p *program) validateCommand() *cli.Command {
	return &cli.Command{
		Name:  "validate",
		Usage: "check a configuration as start does, and open no port or store",
		Description: describe("Exits with 2 if there is an error, and with 0 if there are only warnings. For a folder or a .car it ends with\na migration report: what runs, what blocks the rest, and what could lose messages.",
			"esb validate --config examples/quickstart",
			"esb validate --strict --no-secrets --json"),
		Flags: withJSON(append([]cli.Flag{
			switchFlag("strict", "exit with 2 on a warning too"),
			switchFlag("no-secrets", "do not report a missing secret or variable, as in CI"),
		}, flags(configPaths, secretsDir, envFile, usersFile, pluginsDir, wasmTimeout, wasmMemory)...)...),
		Action: action(p.validate),
	}
}

func (p *program) validate(c *cli.Context, s settings) error {
	plugins := p.host(s, p.logger(slog.LevelWarn))
	defer plugins.Close()
	config, findings, migration := core.Survey(s.list(configPaths), s.secretPaths(), plugins, c.Bool("no-secrets"))
	refused := c.Bool("strict") && len(findings) > 0
	err := p.result(c, append([]core.Finding{}, findings...), func(r *report) {
		p.noteFindings(findings)
		if config != nil && !refused {
			r.line("valid: %s", config.Summary())
		}
		if slices.ContainsFunc(s.list(configPaths), isProject) || migration.Artifacts > 1 && migration.Blockers != nil {
			r.migration(migration)
		}
	})
	if config == nil {
		return invalid(findings)
	}
	if refused {
		return usagef("the configuration has %s, and --strict allows none", count(len(findings), "warning"))
	}
	return err
}

func isProject(path string) bool {
	info, err := os.Stat(path)
	return err == nil && (info.IsDir() || strings.EqualFold(filepath.Ext(path), ".car"))
}

func (r *report) migration(m core.Migration) {
	if m.Artifacts == 0 {
		return
	}
	r.line("Artifacts that run as they are: %d of %d", m.Artifacts-m.Blocked-m.Waiting, m.Artifacts)
	if m.Waiting > 0 {
		r.line("Artifacts that only use one that is blocked: %d", m.Waiting)
	}
	causes := func(title string, all []core.Cause) {
		if all != nil {
			r.line("%s, by the number of artifacts:", title)
		}
		for _, c := range all {
			r.line("%6d  %s", c.Artifacts, c.Message)
		}
	}
	causes("What blocks the others", m.Blockers)
	causes("What could lose messages", m.Risks)
}

func (p *program) noteFindings(findings []core.Finding) {
	for _, f := range findings {
		if !p.jsonLog {
			p.note("%s", inert(f.String()))
			continue
		}
		// Findings are printed at any --log-level, as they are in text.
		p.logger(slog.LevelDebug).Log(context.Background(), logLevels[f.Severity], "finding",
			"file", f.File, "line", f.Line, "column", f.Column, "severity", f.Severity, "code", f.Code, "message", f.Message)
	}
}

func invalid(findings []core.Finding) error {
	return usageError{core.InvalidError{Findings: findings}}
}
