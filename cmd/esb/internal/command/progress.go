package command

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/internal/adminapi"
)

// bulk has the server move, replay or remove messages, for as long as that takes. done is the verb's past.
func (p *program) bulk(c *cli.Context, server *client, verb, done string, which adminapi.Selection) error {
	if c.Bool("dry-run") {
		return p.dryRun(c, server, verb, done, which)
	}
	ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
	defer stop()
	store := c.Args().First()
	last, err := server.follow(ctx, route("stores", store, verb), which, func(now adminapi.Progress) { p.status(bar(done, now)) })
	p.status("")
	switch {
	case err == nil:
	case ctx.Err() != nil:
		last.Error = "interrupted"
	case errors.Is(err, errCut):
		last.Error = err.Error()
	default:
		return err
	}
	if !last.Finished {
		// A second Ctrl-C ends the command at once.
		stop()
		last = server.outcome(c.Context, store, cmp.Or(last.Set, which.Set), last)
	}

	err = p.result(c, last, func(r *report) {
		// The server may have gone on after the last line that arrived.
		summary := done + " at least "
		if last.Finished {
			summary = done + " "
		}
		if last.Error != "" && last.Total > last.Done {
			summary += fmt.Sprintf("%d of %s", last.Done, count(last.Total, "message"))
		} else {
			summary += count(last.Done, "message")
		}
		r.line("%s %s", summary, fromTo(store, which))
		if last.Gone > 0 {
			r.line("%s had left the store already", count(last.Gone, "message"))
		}
		for _, id := range last.MayHaveArrived {
			r.line("%s may have arrived at its backend: an attempt had got no answer", id)
		}
	})
	for _, reason := range last.Reasons {
		p.note("skipped: %s", inert(reason))
	}
	switch {
	case last.Error != "" && len(which.IDs) > 1:
		return fmt.Errorf("%s; nothing is lost, and it is safe to run the command again with the IDs that are left", inert(last.Error))
	case last.Error != "":
		return fmt.Errorf("%s; nothing is lost, and it is safe to run the command again", inert(last.Error))
	case last.Skipped > 0:
		return fmt.Errorf("%s skipped, and left in %s", count(last.Skipped, "message"), inert(store))
	case last.Partial != "" && which.Set == "":
		return fmt.Errorf("%s may hold more that match: %s", inert(store), inert(last.Partial))
	case last.Partial != "":
		p.note("%s may hold more: %s", inert(store), inert(last.Partial))
	}
	return err
}

func fromTo(store string, which adminapi.Selection) string {
	if which.To == "" {
		return "from " + store
	}
	return "from " + store + " to " + which.To
}

// outcome asks how the work on a set ended after its stream was cut. It returns last if the server does not tell.
func (c *client) outcome(ctx context.Context, store, set string, last adminapi.Progress) adminapi.Progress {
	const (
		patience = 5 * time.Second
		pause    = 100 * time.Millisecond
	)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for set != "" {
		answer, err := c.open(ctx, http.MethodGet, route("stores", store, "sets", set), http.Header{}, nil)
		if err != nil {
			break
		}
		var now adminapi.Progress
		err = json.NewDecoder(answer).Decode(&now)
		_ = answer.Close()
		// Only a dry run's own result has a time: the request has then not arrived, or not yet.
		if err != nil || !now.ExpiresAt.IsZero() {
			break
		}
		// Work that came to its end has no error, although this command did not see that.
		if now.Error != "" || !now.Finished {
			now.Error = last.Error
		}
		last = now
		if last.Finished {
			break
		}
		time.Sleep(pause)
	}
	return last
}

// follow posts a selection and returns the last progress that arrived.
func (c *client) follow(ctx context.Context, path string, which adminapi.Selection, each func(adminapi.Progress)) (last adminapi.Progress, err error) {
	body, err := json.Marshal(which)
	if err != nil {
		return last, err
	}
	stream, err := c.open(ctx, http.MethodPost, path, http.Header{"Accept": {adminapi.Stream}, "Content-Type": {"application/json"}}, body)
	if err != nil {
		return last, err
	}
	defer stream.Close()
	for lines := json.NewDecoder(stream); !last.Finished; {
		var next adminapi.Progress
		if err := lines.Decode(&next); err != nil {
			return last, fmt.Errorf("the server at %s %w to the end: %w", c.addr, errCut, err)
		}
		last = next
		each(last)
	}
	return last, nil
}

// status replaces the last line of a terminal. Anything else gets no progress.
func (p *program) status(line string) {
	if isTerminal(p.stderr) {
		_, _ = fmt.Fprint(p.stderr, "\r\x1b[K"+line)
	}
}

func bar(done string, now adminapi.Progress) string {
	const width = 24
	if now.Done == 0 && now.Total == 0 && now.Scanned > 0 {
		return fmt.Sprintf("looked at %d", now.Scanned)
	}
	line := fmt.Sprintf("%s %d", done, now.Done)
	// A total can be a floor, and is passed then.
	if seen := now.Done + now.Skipped; now.Total > 0 && 0 <= seen && seen <= now.Total {
		full := int(float64(seen) / float64(now.Total) * width)
		line = fmt.Sprintf("[%s%s] %s of %d", strings.Repeat("#", full), strings.Repeat("-", width-full), line, now.Total)
	}
	if now.Skipped > 0 {
		line += fmt.Sprintf(", skipped %d", now.Skipped)
	}
	return line
}
