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
		}, {
			Name:        "show",
			Usage:       "show a processor's health, its cause, and what becomes of a message that keeps failing",
			ArgsUsage:   "NAME",
			Description: describe("", "esb processor show deliver"),
			Flags:       clientFlags(),
			Action:      remote(p.showProcessor),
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
			rows = append(rows, append(row, retryingOf(p), when(p.NextAttempt), healthBesideState(p), noteOnProcessor(p)))
		}
		r.table([]string{"NAME", "CLASS", "STORE", "STATE", "IN-FLIGHT", "DELIVERED", "RETRIED", "PARKED", "DROPPED", "RETRYING", "NEXT-ATTEMPT", "HEALTH", "NOTE"}, rows)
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

func (p *program) showProcessor(c *cli.Context, server *client) error {
	var shown adminapi.Processor
	if err := server.call(http.MethodGet, route("processors", c.Args().First()), &shown); err != nil {
		return err
	}
	sending := ""
	if s := shown.Sending; s != nil {
		sending = fmt.Sprintf("%s, since %s", s.ID, when(s.Since))
	}
	counts := fmt.Sprintf("%d delivered, %d retried, %d parked, %d dropped", shown.Delivered, shown.Retried, shown.Parked, shown.Dropped)
	return p.result(c, shown, func(r *report) {
		r.fields("",
			[]string{"Name:", shown.Name},
			[]string{"Class:", shown.Class},
			[]string{"Store:", shown.Store},
			[]string{"State:", shown.State},
			[]string{"Since:", when(shown.Since)},
			[]string{"Health:", shown.Health.Label},
			[]string{"Why:", shown.Health.Detail},
			[]string{"Next step:", shown.Health.Advice},
			[]string{"On failure:", shown.OnFailure},
			[]string{"Blocked by:", shown.BlockedBy},
			[]string{"Sending:", sending},
			[]string{"In flight:", unlessZero(shown.InFlight)},
			[]string{"Retrying:", retryingOf(shown)},
			[]string{"Next attempt:", when(shown.NextAttempt)},
			[]string{"Counts:", counts},
		)
	})
}

// healthBesideState is empty where the state has said it all.
func healthBesideState(p adminapi.Processor) string {
	if strings.EqualFold(p.Health.Label, p.State) {
		return ""
	}
	return strings.ToLower(p.Health.Label)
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
	// The health of a processor that is only paused or deactivated repeats its reason.
	if p.Health.Detail != "" && (p.Reason == "" || healthBesideState(p) != "") {
		parts = append(parts, strings.TrimSuffix(p.Health.Detail, "."))
	}
	if w := p.Waiting; w != nil {
		until := ""
		if !w.Until.IsZero() {
			until = " until " + when(w.Until)
		}
		waiting := fmt.Sprintf("waiting (%s)%s", w.Cause, until)
		if !strings.Contains(strings.ToLower(p.Health.Detail), strings.ToLower(w.Detail)) {
			waiting += ": " + w.Detail
		}
		parts = append(parts, waiting)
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
