// Package command is the command line of esb.
//
// Results go to standard output and diagnostics to standard error. Text that comes from a message,
// a configuration or a plugin reaches a terminal with its control characters spelled out. Start at [Run].
package command

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/core"
	"github.com/esb/esb/internal/logging"
	"github.com/esb/esb/plugins/host"
	"github.com/esb/esb/sdk"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// usageError is bad usage or configuration: trying again will not help.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// program is what every command works with.
type program struct {
	stdout, stderr io.Writer
	bundled        []sdk.Description
	// jsonLog makes all that goes to standard error lines of JSON.
	jsonLog bool
	// log is set once a server starts, and is then stderr too.
	log *logging.Writer
}

// Run carries out the command that args name, and returns the exit code.
func Run(args []string, stdout, stderr io.Writer, bundled []sdk.Plugin) int {
	p := &program{stdout: stdout, stderr: stderr}
	for _, b := range bundled {
		p.bundled = append(p.bundled, b.Description)
	}
	defer p.closeLog()
	app := p.app()
	if len(args) > 0 && args[0] == completeWord {
		for _, word := range candidates(app.Commands, args[1:]) {
			fmt.Fprintln(stdout, word)
		}
		return 0
	}
	args, err := arrange(app.Commands, args)
	if err == nil {
		err = app.Run(args)
	}
	if err == nil {
		return 0
	}
	if p.jsonLog {
		p.logger(slog.LevelError).Error("exiting", "error", err)
	} else {
		p.note("error: %v", err)
	}
	if _, usage := errors.AsType[usageError](err); usage {
		return exitUsage
	}
	return exitFailure
}

func (p *program) app() *cli.App {
	app := &cli.App{
		Name:  "esb",
		Usage: "a service bus for guaranteed delivery that runs Synapse XML",
		Description: describe("",
			"esb start --config examples/quickstart",
			"esb store ls",
			"esb help store browse"),
		Commands: []*cli.Command{
			p.startCommand(), p.validateCommand(), p.storeCommand(), p.trackCommand(), p.processorCommand(), p.dataCommand(),
			p.reloadCommand(), p.deployCommand(), p.undeployCommand(), p.consoleCommand(), p.newCommand(), p.pluginCommand(),
			p.completionCommand(), p.versionCommand(),
		},
		Writer:                    p.stdout,
		ErrWriter:                 p.stderr,
		HideHelpCommand:           true,
		DisableSliceFlagSeparator: true,
		OnUsageError:              onUsageError,
		// Left to itself the library exits, with a failed plugin's own code.
		ExitErrHandler: func(*cli.Context, error) {},
	}
	var finish func([]*cli.Command)
	finish = func(commands []*cli.Command) {
		for _, c := range commands {
			c.HideHelpCommand, c.OnUsageError = true, onUsageError
			finish(c.Subcommands)
		}
	}
	finish(app.Commands)
	return app
}

func onUsageError(_ *cli.Context, err error, _ bool) error { return usageError{err} }

// describe makes the body of a help page.
func describe(text string, example string, more ...string) string {
	return strings.TrimSpace(text + "\n\nExample:\n  " + strings.Join(append([]string{example}, more...), "\n  "))
}

func (p *program) logger(level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: core.MaskLogAttr}
	if p.jsonLog {
		return slog.New(slog.NewJSONHandler(inertJSON{p.stderr}, options))
	}
	return slog.New(slog.NewTextHandler(p.stderr, options))
}

func (p *program) host(s settings, logger *slog.Logger) *host.Plugins {
	return host.Scan(p.pluginOptions(s, logger))
}

func (p *program) pluginOptions(s settings, logger *slog.Logger) host.Options {
	options, _ := s.pluginOptions()
	options.Bundled = p.bundled
	options.Logger = logger
	return options
}
