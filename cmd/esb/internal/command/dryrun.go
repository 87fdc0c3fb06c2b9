package command

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/internal/adminapi"
)

// countFirst makes a dry run, which fixes the set of messages.
func (p *program) countFirst(c *cli.Context, server *client, verb string, which adminapi.Selection) (adminapi.Progress, error) {
	which.DryRun = true
	counted, err := server.follow(c.Context, route("stores", c.Args().First(), verb), which, func(now adminapi.Progress) {
		p.status(fmt.Sprintf("looked at %d", now.Scanned))
	})
	p.status("")
	if err == nil && counted.Error != "" {
		err = errors.New(inert(counted.Error))
	}
	return counted, err
}

// dryRun prints what a command would take. done is the verb's past.
func (p *program) dryRun(c *cli.Context, server *client, verb, done string, which adminapi.Selection) error {
	counted, err := p.countFirst(c, server, verb, which)
	if err != nil {
		return err
	}
	return p.result(c, counted, func(r *report) {
		r.line("%s would be %s %s", count(counted.Total, "message"), done, fromTo(c.Args().First(), which))
		for _, id := range counted.Sample {
			r.line("  %s", id)
		}
		if more := counted.Total - int64(len(counted.Sample)); more > 0 && len(counted.Sample) > 0 {
			r.line("  and %d more", more)
		}
		if counted.Partial != "" {
			r.line("The count is partial: %s", counted.Partial)
		}
		if counted.Total > 0 && counted.Set != "" {
			r.line("To take just these, until %s:", when(counted.ExpiresAt))
			r.line("  %s", commandFor(c, counted.Set))
		}
	})
}

// commandFor returns the command line that takes a set from the same server.
func commandFor(c *cli.Context, set string) string {
	words := []string{"esb", "store", c.Command.Name, shellWord(c.Args().First())}
	for _, flag := range clientFlags(toFlag()) {
		if name := flag.Names()[0]; name != "json" && c.IsSet(name) {
			words = append(words, "--"+name, shellWord(c.String(name)))
		}
	}
	return strings.Join(append(words, "--set", shellWord(set)), " ")
}

// confirm counts the messages, asks whether to discard them, and returns the set that was asked about.
func (p *program) confirm(c *cli.Context, server *client, which adminapi.Selection) (adminapi.Selection, error) {
	if !p.canAsk() {
		return which, usagef("this discards messages for good, and there is no terminal to ask on; add --yes")
	}
	store := c.Args().First()
	var counted adminapi.Progress
	var err error
	if which.Set != "" {
		err = server.call(http.MethodGet, route("stores", store, "sets", which.Set), &counted)
	} else {
		counted, err = p.countFirst(c, server, "remove", which)
	}
	if err != nil {
		return which, err
	}
	if counted.Partial != "" {
		p.note("The count is partial: %s", inert(counted.Partial))
	}
	set := adminapi.Selection{Set: counted.Set}
	left := counted.Total - counted.Done
	what := count(left, "message")
	switch {
	case left == 0:
		return set, nil
	case left == 1 && len(counted.Sample) == 1:
		what = "the message " + inert(counted.Sample[0])
	case which.All && counted.Partial == "":
		what = "all " + what
	}
	return set, p.ask(fmt.Sprintf("Discard %s from %s for good?", what, inert(store)), "nothing was removed")
}
