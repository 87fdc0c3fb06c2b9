package command

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/internal/near"
	"github.com/esb/esb/plugins"
	"github.com/esb/esb/sdk"
)

// plugin is a plugin as the commands print it.
type plugin struct {
	sdk.Description
	Origin   string `json:"origin"`
	Path     string `json:"path"`
	Shadowed bool   `json:"shadowed"`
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
				"The plugin is run, to ask what it is. It replaces an installed plugin of the same name.",
				"esb plugin install ./stamp", "esb plugin install --wasm ./examples/failed-queue"),
			Flags:  append([]cli.Flag{switchFlag("wasm", "build a processor as Wasm")}, flags(pluginsDir)...),
			Action: action(p.installPlugin),
		}, {
			Name:        "ls",
			Usage:       "list the plugins and where each comes from",
			Description: describe("", "esb plugin ls --json"),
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
			Description: describe("", "esb plugin rm my-store"),
			Flags:       flags(pluginsDir),
			Action:      action(p.removePlugin),
		}},
	}
}

func (p *program) removePlugin(c *cli.Context, s settings) error {
	if err := plugins.Remove(s.text(pluginsDir), c.Args().First()); err != nil {
		return err
	}
	return p.result(c, nil, func(r *report) { r.line("removed %s from %s", c.Args().First(), s.text(pluginsDir)) })
}

// plugins returns all that can be found, and warns of the files that are no plugin.
func (p *program) plugins(s settings) []plugin {
	host := p.host(s, p.logger(slog.LevelWarn))
	defer host.Close()
	list := []plugin{}
	for _, found := range host.List() {
		list = append(list, plugin{found.Description, found.Origin, found.Path, found.Shadowed})
	}
	for _, problem := range host.Problems() {
		p.note("warning: %s", inert(problem.Error()))
	}
	return list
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
			rows = append(rows, []string{found.Name, string(found.Kind), found.Version, origin, found.Summary})
		}
		r.table([]string{"NAME", "KIND", "VERSION", "ORIGIN", "SUMMARY"}, rows)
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
		{"Name:", p.Name}, {"Kind:", string(p.Kind)}, {"Version:", p.Version}, {"Summary:", p.Summary},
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
