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
			rows = append(rows, append(row, retryingOf(p), when(p.NextAttempt), noteOnProcessor(p)))
		}
		r.table([]string{"NAME", "CLASS", "STORE", "STATE", "IN-FLIGHT", "DELIVERED", "RETRIED", "PARKED", "DROPPED", "RETRYING", "NEXT-ATTEMPT", "NOTE"}, rows)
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

func retryingOf(p adminapi.Processor) string {
	switch {
	case p.Deferred == nil && p.Retrying == 0:
		return "unknown"
	case p.Deferred == nil:
		return fmt.Sprint("at least ", p.Retrying)
	}
	return unlessZero(p.Retrying)
}

func noteOnProcessor(p adminapi.Processor) string {
	var parts []string
	if p.Reason != "" {
		parts = append(parts, p.Reason)
	}
	if w := p.Waiting; w != nil {
		until := ""
		if !w.Until.IsZero() {
			until = " until " + when(w.Until)
		}
		parts = append(parts, fmt.Sprintf("waiting (%s)%s: %s", w.Cause, until, w.Detail))
	}
	// A reason tells of its own error, and so may a wait.
	told := p.Reason != "" || p.Waiting != nil && strings.Contains(p.Waiting.Detail, p.LastError)
	if p.LastError != "" && !told {
		parts = append(parts, "last error: "+p.LastError)
	}
	return strings.Join(parts, "; ")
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
