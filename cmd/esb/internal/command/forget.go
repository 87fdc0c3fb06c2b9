package command

import (
	"fmt"
	"net/http"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/internal/adminapi"
)

func (p *program) forgetCommand() *cli.Command {
	return &cli.Command{
		Name:      "forget",
		Usage:     "stop listing a store that is no longer configured",
		ArgsUsage: "NAME",
		Description: describe("It is for a store that is on a broker, or cannot be opened. Its messages stay where they are.\n"+
			"It asks first. Without a terminal it needs --yes.",
			"esb store forget old-orders"),
		Flags:  clientFlags(yesFlag()),
		Action: remote(p.forgetStore),
	}
}

func (p *program) forgetStore(c *cli.Context, server *client) error {
	name := c.Args().First()
	var store adminapi.Store
	if err := server.call(http.MethodGet, route("stores", name), &store); err != nil {
		return err
	}
	// The server refuses a configured store, so there is nothing to ask about one.
	if store.Unconfigured && !c.Bool("yes") {
		if !p.canAsk() {
			return usagef("esb then no longer tells of any messages in it, and there is no terminal to ask on; add --yes")
		}
		question := fmt.Sprintf("Forget %s? Any messages stay in it, and esb no longer tells of them.", inert(store.Name))
		if err := p.ask(question, "nothing was forgotten"); err != nil {
			return err
		}
	}
	if err := server.call(http.MethodPost, route("stores", name, "forget"), &store); err != nil {
		return err
	}
	return p.result(c, store, func(r *report) { r.line("forgot %s; no message was removed", store.Name) })
}
