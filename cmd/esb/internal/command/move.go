package command

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/internal/units"
)

func allFlag() cli.Flag { return switchFlag("all", "take every message, as giving no ID does") }
func yesFlag() cli.Flag { return switchFlag("yes", "do not ask first") }

func (p *program) moveCommand() *cli.Command {
	return &cli.Command{
		Name:      "move",
		Usage:     "move messages to another store",
		ArgsUsage: "NAME [ID…]",
		Description: describe("With no ID, all the messages move. The store NAME.failed is made if it is needed; any other must exist.\n"+
			"esb store replay brings them back.",
			"esb store move orders --to orders.failed ID",
			"esb store move orders --to archive"),
		Flags: clientFlags(&cli.StringFlag{Name: "to", Usage: "the `NAME` of the store to move them to"}, allFlag()),
		Action: remote(func(c *cli.Context, server *client) error {
			which, err := selection(c)
			if err != nil {
				return err
			}
			if which.To = c.String("to"); which.To == "" {
				return usagef("esb store move needs a store to move to; add --to NAME")
			}
			return p.bulk(c, server, "move", "moved", which)
		}),
	}
}

func (p *program) replayCommand() *cli.Command {
	return &cli.Command{
		Name:      "replay",
		Usage:     "return parked messages to where they failed",
		ArgsUsage: "NAME [ID…]",
		Description: describe("With no ID, all the messages are replayed. Those that cannot be stay, and the exit code is 1.\n"+
			"With --body, a message that is not parked goes to the end of its own store.",
			"esb store replay orders.failed",
			"esb store replay orders.failed ID --body order.xml"),
		Flags: clientFlags(append(correctionFlags(), allFlag())...),
		Action: remote(func(c *cli.Context, server *client) error {
			which, err := selection(c)
			if err != nil {
				return err
			}
			if which.Correction, err = correction(c, which.IDs); err != nil {
				return err
			}
			return p.bulk(c, server, "replay", "replayed", which)
		}),
	}
}

func (p *program) removeCommand() *cli.Command {
	return &cli.Command{
		Name:        "rm",
		Usage:       "discard messages for good",
		ArgsUsage:   "NAME ID…",
		Description: describe("It asks first. Without a terminal it needs --yes.", "esb store rm orders ID"),
		Flags:       clientFlags(yesFlag()),
		Action:      remote(p.discard),
	}
}

func (p *program) purgeCommand() *cli.Command {
	return &cli.Command{
		Name:        "purge",
		Usage:       "discard all of a store's messages for good",
		ArgsUsage:   "NAME",
		Description: describe("It asks first. Without a terminal it needs --yes.", "esb store purge orders.failed --yes"),
		Flags:       clientFlags(yesFlag()),
		Action:      remote(p.discard),
	}
}

func selection(c *cli.Context) (adminapi.Selection, error) {
	ids := c.Args().Tail()
	switch {
	case len(ids) > 0 && c.Bool("all"):
		return adminapi.Selection{}, usagef("give either IDs or --all")
	case len(ids) == 0 && c.IsSet("all") && !c.Bool("all"):
		return adminapi.Selection{}, usagef("--all is false, and no ID is given")
	}
	return adminapi.Selection{IDs: ids, All: len(ids) == 0}, nil
}

func (p *program) discard(c *cli.Context, server *client) error {
	which, err := selection(c)
	if err == nil && !c.Bool("yes") {
		err = p.confirm(server, c.Args().First(), which)
	}
	if err != nil {
		return err
	}
	return p.bulk(c, server, "remove", "removed", which)
}

func (p *program) confirm(server *client, name string, which adminapi.Selection) error {
	if !p.canAsk() {
		return usagef("this discards messages for good, and there is no terminal to ask on; add --yes")
	}
	var store adminapi.Store
	if err := server.call(http.MethodGet, route("stores", name), &store); err != nil {
		return err
	}
	what := count(len(which.IDs), "message")
	switch {
	case which.All && store.Depth != nil && !store.DepthAtLeast:
		what = fmt.Sprintf("every message (%d now)", *store.Depth)
	case which.All:
		what = "every message"
	}
	return p.ask(fmt.Sprintf("Discard %s from %s for good?", what, inert(store.Name)), "nothing was removed")
}

func (p *program) canAsk() bool { return isTerminal(os.Stdin) && isTerminal(p.stderr) }

// ask returns an error that says declined, unless the answer is yes.
func (p *program) ask(question, declined string) error {
	if _, err := fmt.Fprintf(p.stderr, "%s [y/N] ", question); err != nil {
		return err
	}
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // No answer is a no.
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New(declined)
	}
	return nil
}

// readInput reads a file, or standard input for "-".
func readInput(path string, limit int64) ([]byte, error) {
	f := os.Stdin
	if path != "-" {
		var err error
		if f, err = os.Open(path); err != nil {
			return nil, usageError{err}
		}
		defer f.Close()
	}
	content, err := io.ReadAll(io.LimitReader(f, limit+1))
	if err != nil {
		return nil, usageError{err}
	}
	if int64(len(content)) > limit {
		return nil, usagef("%s is larger than the limit of %s", f.Name(), units.Size(limit))
	}
	return content, nil
}
