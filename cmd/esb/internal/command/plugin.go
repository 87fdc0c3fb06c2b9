package command

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/internal/near"
	"github.com/esb/esb/plugins/host"
	"github.com/esb/esb/sdk"
)

// plugin is a plugin as the commands print it.
type plugin struct {
	sdk.Description
	Origin   string `json:"origin"`
	Path     string `json:"path"`
	Shadowed bool   `json:"shadowed"`
	// Running has an entry for each server that runs now and has a plugin of this name.
	Running []running `json:"running,omitempty"`
}

// running is the version of a plugin that a server has loaded.
type running struct {
	Version string `json:"version"`
	// Current says that it is the listed file, so a reload would not change it.
	Current bool `json:"current"`
	// Data is the server's data directory.
	Data string `json:"data"`
}

func (p *program) pluginCommand() *cli.Command {
	return &cli.Command{
		Name:  "plugin",
		Usage: "install and list the plugins that provide mediators, processors and stores",
		Description: describe("A class is looked up in the plugins directory, then beside esb, then among the bundled plugins.",
			"esb plugin ls", "esb plugin show forwarding"),
		Subcommands: []*cli.Command{{
			Name:      "install",
			Usage:     "put a plugin in the plugins directory, from its source or a built file",
			ArgsUsage: "SOURCE",
			Description: describe("SOURCE is the folder of a Go package, a .wasm file or a binary. A folder is built with go:\n"+
				"a mediator as Wasm, a store as a binary, and a processor as a binary unless --wasm is given.\n"+
				"The plugin is run, to ask what it is. It replaces an installed plugin of the same name,\n"+
				"unless the configuration would not load with it: then nothing changes, and the exit code is 2.",
				"esb plugin install ./stamp", "esb plugin install --wasm ./examples/failed-queue"),
			Flags:  checkFlags(switchFlag("wasm", "build a processor as Wasm")),
			Action: action(p.installPlugin),
		}, {
			Name:      "rollback",
			Usage:     "put back the version that the last install replaced",
			ArgsUsage: "NAME",
			Description: describe("It also undoes rm. The earlier version is checked as at an install, and runs from the next reload.",
				"esb plugin rollback stamp"),
			Flags:  checkFlags(),
			Action: action(p.rollBackPlugin),
		}, {
			Name:        "ls",
			Usage:       "list the plugins, where each comes from, and the version that is running",
			Description: describe("RUNNING appears while a server uses the plugins directory.", "esb plugin ls --json"),
			Flags:       withJSON(flags(pluginsDir)...),
			Action:      action(p.listPlugins),
		}, {
			Name:      "show",
			Usage:     "describe a plugin and its parameters",
			ArgsUsage: "NAME",
			Description: describe("NAME may also be a Java class name that the plugin answers to.\n"+
				"The manual has the parameters that all stores or processors take, such as message.ttl and ack.window.", "esb plugin show forwarding"),
			Flags:  withJSON(flags(pluginsDir)...),
			Action: action(p.showPlugin),
		}, {
			Name:        "rm",
			Usage:       "remove an installed plugin; a store's messages are kept",
			ArgsUsage:   "NAME",
			Description: describe("If the configuration needs the plugin, nothing changes, and the exit code is 2.", "esb plugin rm my-store"),
			Flags:       checkFlags(),
			Action:      action(p.removePlugin),
		}},
	}
}

func (p *program) removePlugin(c *cli.Context, s settings) error {
	installer, err := p.installer(c, s)
	if err != nil {
		return err
	}
	err = installer.Remove(c.Args().First())
	if err != nil {
		return err
	}
	return p.result(c, nil, func(r *report) { r.line("removed %s from %s", c.Args().First(), installer.Dir) })
}

func (p *program) rollBackPlugin(c *cli.Context, s settings) error {
	installer, err := p.installer(c, s)
	if err != nil {
		return err
	}
	change, err := installer.Rollback(c.Args().First())
	if err != nil {
		return err
	}
	return p.result(c, nil, func(r *report) {
		if change.New == nil {
			r.line("removed %s from %s", c.Args().First(), installer.Dir)
		} else {
			r.line("went back to the %s %s (%s)", change.New.Kind, label(change.New), change.New.Origin)
		}
	})
}

// originRemoved is the origin of a plugin that a server has loaded, and whose file is gone.
const originRemoved = "removed"

// plugins returns all that can be found or is running, and warns of the files that are no plugin.
func (p *program) plugins(s settings) []plugin {
	plugins := p.host(s, p.logger(slog.LevelWarn))
	defer plugins.Close()
	for _, problem := range plugins.Problems() {
		p.note("warning: %s", inert(problem.Error()))
	}
	list := []plugin{}
	for _, found := range plugins.List() {
		list = append(list, plugin{Description: found.Description, Origin: found.Origin, Path: found.Path, Shadowed: found.Shadowed})
	}
	runs, err := host.Runs(plugins.Dir())
	if err != nil {
		p.note("warning: what is running is not known: %s", inert(err.Error()))
	}
	for _, run := range runs {
		if run.Live {
			list = withRunning(list, run, plugins)
		}
	}
	return list
}

func withRunning(list []plugin, run host.Run, plugins *host.Plugins) []plugin {
	for _, loaded := range run.Plugins {
		i := slices.IndexFunc(list, func(p plugin) bool { return p.Kind == loaded.Kind && p.Name == loaded.Name && !p.Shadowed })
		if i < 0 {
			i = len(list)
			list = append(list, plugin{Description: sdk.Description{Name: loaded.Name, Kind: loaded.Kind}, Origin: originRemoved})
		}
		found, isThere := plugins.Find(loaded.Kind, loaded.Name)
		list[i].Running = append(list[i].Running, running{Version: loaded.Version, Current: isThere && loaded.Is(found), Data: run.Data})
	}
	return list
}

// runningText marks a version whose number alone would pass for the listed one.
func (p plugin) runningText() string {
	var versions []string
	for _, r := range p.Running {
		text := cmp.Or(r.Version, "yes")
		if !r.Current && r.Version == p.Version {
			text += " (another build)"
		}
		if !slices.Contains(versions, text) {
			versions = append(versions, text)
		}
	}
	return strings.Join(versions, ", ")
}

func (p *program) listPlugins(c *cli.Context, s settings) error {
	list := p.plugins(s)
	return p.result(c, list, func(r *report) {
		var rows [][]string
		for _, found := range list {
			origin := found.Origin
			if found.Shadowed {
				origin += ", shadowed"
			}
			rows = append(rows, []string{found.Name, string(found.Kind), found.Version, found.runningText(), origin, found.Summary})
		}
		r.table([]string{"NAME", "KIND", "VERSION", "RUNNING", "ORIGIN", "SUMMARY"}, rows)
	})
}

func (p *program) showPlugin(c *cli.Context, s settings) error {
	name := c.Args().First()
	var known []string
	for _, found := range p.plugins(s) {
		names := append([]string{found.Name}, found.Classes...)
		if !found.Shadowed && slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) }) {
			return p.result(c, found, found.write)
		}
		known = append(known, names...)
	}
	return fmt.Errorf("no plugin %q%s", name, cmp.Or(near.Hint(name, known), "; see esb plugin ls"))
}

func (p plugin) write(r *report) {
	var capabilities []string
	for _, c := range p.Capabilities {
		capabilities = append(capabilities, string(c))
	}
	fields := [][]string{
		{"Name:", p.Name}, {"Kind:", string(p.Kind)}, {"Version:", p.Version}, {"Running:", p.runningText()}, {"Summary:", p.Summary},
		{"Origin:", p.Origin}, {"Path:", p.Path}, {"Capabilities:", strings.Join(capabilities, ", ")},
	}
	for _, class := range p.Classes {
		fields = append(fields, []string{"Class:", class})
	}
	r.fields("", fields...)
	if len(p.Params) > 0 {
		r.line("Parameters:")
	}
	for _, param := range p.Params {
		r.line("  %s (%s)", param.Name, strings.Join(traits(param), ", "))
		if param.Help != "" {
			r.line("      %s", param.Help)
		}
		if len(param.Aliases) > 0 {
			r.line("      Also written: %s", strings.Join(param.Aliases, ", "))
		}
	}
}

func traits(p sdk.Param) []string {
	if p.Ignored {
		return []string{"has no effect"}
	}
	out := []string{string(cmp.Or(p.Type, sdk.String))}
	if p.Required {
		out = append(out, "required")
	}
	if p.Secret {
		out = append(out, "secret")
	}
	if p.Default != "" {
		out = append(out, "default "+p.Default)
	}
	return out
}
