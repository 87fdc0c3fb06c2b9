package command

import (
	"cmp"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/cmd/esb/internal/templates"
	"github.com/esb/esb/sdk"
)

func (p *program) newCommand() *cli.Command {
	kind := func(kind sdk.Kind, usage, example string) *cli.Command {
		return &cli.Command{
			Name:      string(kind),
			Usage:     usage,
			ArgsUsage: "NAME",
			Description: describe("Writes the folder NAME: a Go module with source, a test, a sample configuration and a README.",
				"esb new "+string(kind)+" "+example+" --sdk ~/src/esb"),
			Flags: []cli.Flag{&cli.StringFlag{
				Name: "sdk", Usage: "the `DIR` of a checkout of esb; inside one it can be left out",
			}},
			Action: func(c *cli.Context) error { return p.newPlugin(c, kind) },
		}
	}
	return &cli.Command{
		Name:        "new",
		Usage:       "write a first mediator, processor or store of your own",
		Description: describe("", "esb new mediator stamp", "esb plugin install ./stamp"),
		Subcommands: []*cli.Command{
			kind(sdk.KindMediator, "write a mediator that sets a header", "stamp"),
			kind(sdk.KindProcessor, "write a processor that retries with a growing wait", "backoff"),
			kind(sdk.KindStore, "write a store that keeps each message in a file", "files"),
		},
	}
}

func (p *program) newPlugin(c *cli.Context, kind sdk.Kind) error {
	name := c.Args().First()
	checkout, err := templates.OpenCheckout(cmp.Or(c.String("sdk"), "."))
	if err != nil {
		return usagef("%w; a plugin builds against esb's source, so give its folder with --sdk DIR", err)
	}
	files, err := templates.Files(kind, name, checkout)
	if err != nil {
		return usageError{err}
	}
	if err := templates.Write(name, files); err != nil {
		return err
	}
	return p.result(c, nil, func(r *report) {
		r.line("wrote the %s %s. Next:", kind, name)
		r.line("  go test -C %s", name)
		r.line("  esb plugin install ./%s", name)
		r.line("  esb start --config %s/esb.xml", name)
	})
}
