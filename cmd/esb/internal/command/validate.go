package command

import (
	"context"
	"log/slog"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/core"
)

func (p *program) validateCommand() *cli.Command {
	return &cli.Command{
		Name:  "validate",
		Usage: "check a configuration as start does, and open no port or store",
		Description: describe("Exits with 2 if there is an error, and with 0 if there are only warnings.",
			"esb validate --config examples/quickstart",
			"esb validate --config esb.xml --json"),
		Flags:  withJSON(flags(configPaths, pluginsDir, wasmTimeout, wasmMemory)...),
		Action: action(p.validate),
	}
}

func (p *program) validate(c *cli.Context, s settings) error {
	host := p.host(s, p.logger(slog.LevelWarn))
	defer host.Close()
	config, findings := core.Load(s.list(configPaths), host)
	err := p.result(c, append([]core.Finding{}, findings...), func(r *report) {
		p.noteFindings(findings)
		if config != nil {
			r.line("valid: %s", config.Summary())
		}
	})
	if config == nil {
		return invalid(findings)
	}
	return err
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
	errs := 0
	for _, f := range findings {
		if f.Severity == "error" {
			errs++
		}
	}
	return usagef("the configuration has %s", count(errs, "error"))
}
