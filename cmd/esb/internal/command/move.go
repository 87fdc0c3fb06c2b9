package command

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/internal/units"
)

func allFlag() cli.Flag { return switchFlag("all", "take every message, as giving no ID does") }
func yesFlag() cli.Flag { return switchFlag("yes", "do not ask first") }
func toFlag() cli.Flag {
	return &cli.StringFlag{Name: "to", Usage: "the `NAME` of the store to move them to"}
}

// selectionFlags adds those that [selection] reads to a command's own.
func selectionFlags(own ...cli.Flag) []cli.Flag {
	return clientFlags(slices.Concat(own, filterFlags(), []cli.Flag{
		switchFlag("dry-run", "count the messages and take none"),
		&cli.StringFlag{Name: "set", Usage: "take just the messages that a dry run counted as `SET`"},
	})...)
}

func (p *program) moveCommand() *cli.Command {
	return &cli.Command{
		Name:      "move",
		Usage:     "move messages to another store",
		ArgsUsage: "NAME [ID…]",
		Description: describe("With no ID and no filter, all the messages move. The store NAME.failed is made if it is needed; any other must exist.\n"+
			"esb store replay brings them back.",
			"esb store move orders --to orders.failed ID",
			"esb store move orders --to archive",
			"esb store move orders.failed --to archive --until 720h --dry-run"),
		Flags: selectionFlags(toFlag(), allFlag()),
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
		Description: describe("With no ID and no filter, all the messages are replayed. Those that cannot be stay, and the exit code is 1.\n"+
			"With --body, a message that is not parked goes to the end of its own store.",
			"esb store replay orders.failed",
			"esb store replay orders.failed --status 503 --dry-run",
			"esb store replay orders.failed ID --body order.xml"),
		Flags: selectionFlags(append(correctionFlags(), allFlag())...),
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
		Name:      "rm",
		Usage:     "discard messages for good",
		ArgsUsage: "NAME [ID…]",
		Description: describe("It needs IDs, a filter or a set. It asks first, and takes only the messages that it asked about.\n"+
			"Without a terminal it needs --yes.",
			"esb store rm orders ID",
			"esb store rm orders.failed --status 410"),
		Flags: selectionFlags(yesFlag()),
		Action: remote(func(c *cli.Context, server *client) error {
			which, err := selection(c)
			if err != nil {
				return err
			}
			if which.All {
				return usagef("esb store rm needs IDs, a filter such as --status, or --set; esb store purge discards all")
			}
			return p.discard(c, server, which)
		}),
	}
}

func (p *program) purgeCommand() *cli.Command {
	return &cli.Command{
		Name:      "purge",
		Usage:     "discard all of a store's messages for good",
		ArgsUsage: "NAME",
		Description: describe("With a filter, it discards all that match. It asks first, and takes only the messages that it asked about.\n"+
			"Without a terminal it needs --yes.",
			"esb store purge orders.failed --yes",
			"esb store purge orders.failed --until 720h"),
		Flags: selectionFlags(yesFlag()),
		Action: remote(func(c *cli.Context, server *client) error {
			which, err := selection(c)
			if err != nil {
				return err
			}
			return p.discard(c, server, which)
		}),
	}
}

// selection is all of the store's messages if the command line picks none.
func selection(c *cli.Context) (adminapi.Selection, error) {
	where, err := filter(c)
	which := adminapi.Selection{IDs: c.Args().Tail(), Where: where, Set: c.String("set")}
	if err != nil {
		return which, err
	}
	var ways []string
	if len(which.IDs) > 0 {
		ways = append(ways, "IDs")
	}
	if which.Where != nil {
		ways = append(ways, "a filter")
	}
	if c.IsSet("set") {
		ways = append(ways, "--set")
	}
	which.All = len(ways) == 0
	if c.Bool("all") {
		ways = append(ways, "--all")
	}
	switch {
	case len(ways) > 1:
		return which, usagef("give either %s or %s", ways[0], ways[1])
	case len(ways) == 0 && c.IsSet("all"):
		return which, usagef("--all is false, and no ID is given")
	case c.IsSet("set") && c.Bool("dry-run"):
		return which, usagef("a set has had its dry run; give either --set or --dry-run")
	}
	return which, nil
}

func (p *program) discard(c *cli.Context, server *client, which adminapi.Selection) error {
	if !c.Bool("yes") && !c.Bool("dry-run") {
		var err error
		which, err = p.confirm(c, server, which)
		if err != nil {
			return err
		}
	}
	return p.bulk(c, server, "remove", "removed", which)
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
