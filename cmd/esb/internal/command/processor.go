package command

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/internal/adminapi"
)

func (p *program) processorCommand() *cli.Command {
	return &cli.Command{
		Name:        "processor",
		Usage:       "see and switch the message processors of a running server",
		Description: describe("A processor's state survives a restart. An inbound endpoint that reads from a broker counts as one.", "esb processor ls", "esb processor activate deliver"),
		Subcommands: []*cli.Command{{
			Name:        "ls",
			Usage:       "list the processors, their states, and their counts since the server started",
			Description: describe("", "esb processor ls --json"),
			Flags:       clientFlags(),
			Action:      remote(p.listProcessors),
		},
			p.stateCommand("activate", "let a processor deliver"),
			p.stateCommand("pause", "let a processor finish the messages that it has tried, and take no others"),
			p.stateCommand("deactivate", "stop a processor, and leave all its messages in the store"),
		},
	}
}

func (p *program) listProcessors(c *cli.Context, server *client) error {
	var processors []adminapi.Processor
	if err := server.call(http.MethodGet, route("processors"), &processors); err != nil {
		return err
	}
	err := p.result(c, processors, func(r *report) {
		var rows [][]string
		for _, p := range processors {
			row := []string{p.Name, p.Class, p.Store, p.State}
			for _, n := range []int64{p.InFlight, p.Delivered, p.Retried, p.Parked, p.Dropped} {
				row = append(row, fmt.Sprint(n))
			}
			note := p.Reason
			if note == "" && p.LastError != "" {
				note = "last error: " + p.LastError
			}
			rows = append(rows, append(row, note))
		}
		r.table([]string{"NAME", "CLASS", "STORE", "STATE", "IN-FLIGHT", "DELIVERED", "RETRIED", "PARKED", "DROPPED", "NOTE"}, rows)
	})
	for _, blocked := range processors {
		if blocked.BlockedBy != "" && !blocked.Inbound && !c.Bool("json") {
			show := "esb store show"
			if strings.HasPrefix(blocked.Store, "-") || strings.HasPrefix(blocked.BlockedBy, "-") {
				show += " --"
			}
			p.note("%s stopped at a message; see it with: %s %s %s", inert(blocked.Name), show, shellWord(blocked.Store), shellWord(blocked.BlockedBy))
		}
	}
	return err
}

// stateCommand makes the command for a verb that is also a route.
func (p *program) stateCommand(verb, usage string) *cli.Command {
	return &cli.Command{
		Name:        verb,
		Usage:       usage,
		ArgsUsage:   "NAME",
		Description: describe("", "esb processor "+verb+" deliver"),
		Flags:       clientFlags(),
		Action: remote(func(c *cli.Context, server *client) error {
			var processor adminapi.Processor
			if err := server.call(http.MethodPost, route("processors", c.Args().First(), verb), &processor); err != nil {
				return err
			}
			return p.result(c, processor, func(r *report) { r.line("%s is %s", processor.Name, processor.State) })
		}),
	}
}
