package command

import (
	"fmt"
	"net/http"
	"strconv"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/internal/units"
)

func (p *program) browseCommand() *cli.Command {
	return &cli.Command{
		Name:      "browse",
		Usage:     "list or search a store's messages, oldest first",
		ArgsUsage: "NAME",
		Description: describe("A message has to meet all the filters that are given.",
			"esb store browse orders --limit 10",
			"esb store browse orders.failed --text 4711",
			"esb store browse orders.failed --status 503 --since 2h"),
		Flags: clientFlags(append(filterFlags(),
			&cli.StringFlag{Name: "limit", Usage: fmt.Sprintf("list at most `N` messages, up to %d (default: %d)", adminapi.MaxLimit, adminapi.DefaultLimit)},
			&cli.StringFlag{Name: "after", Usage: "go on from the `PLACE` where an earlier page ended"})...),
		Action: remote(p.browseStore),
	}
}

func (p *program) browseStore(c *cli.Context, server *client) error {
	where, err := filter(c)
	if err != nil {
		return err
	}
	page, err := p.fillPage(c, server, where)
	if err != nil {
		return err
	}
	err = p.result(c, page, func(r *report) {
		if where == nil || len(page.Messages) > 0 {
			r.messages(page.Messages)
		}
	})
	if err != nil || c.Bool("json") {
		return err
	}
	if where != nil {
		p.note("Found %d in %s", len(page.Messages), count(page.Scanned, "message"))
	}
	switch {
	case page.Next != "" && where != nil:
		p.note("There are more to look at; add --after %s", shellWord(page.Next))
	case page.Next != "":
		p.note("There are more; add --after %s", shellWord(page.Next))
	case page.Partial != "":
		p.note("The store may hold others: %s", inert(page.Partial))
	}
	return nil
}

// fillPage joins the server's pages, which may be short, until it has the limit or the store ends.
func (p *program) fillPage(c *cli.Context, server *client, where *adminapi.Filter) (adminapi.Page, error) {
	defer p.status("")
	query := filterQuery(where)
	query.Set("limit", c.String("limit"))
	// The server refuses the first request if the limit is no good.
	limit, err := strconv.Atoi(c.String("limit"))
	if err != nil {
		limit = adminapi.DefaultLimit
	}
	all := adminapi.Page{Messages: []adminapi.Message{}, Next: c.String("after")}
	for {
		query.Set("after", all.Next)
		var page adminapi.Page
		err := server.call(http.MethodGet, route("stores", c.Args().First(), "messages")+"?"+query.Encode(), &page)
		if err != nil {
			return all, err
		}
		all.Messages = append(all.Messages, page.Messages...)
		all.Scanned += page.Scanned
		all.Next = page.Next
		all.Partial = page.Partial
		if all.Next == "" || len(all.Messages) >= limit {
			return all, nil
		}
		query.Set("limit", strconv.Itoa(limit-len(all.Messages)))
		p.status(fmt.Sprintf("found %d in %s so far", len(all.Messages), count(all.Scanned, "message")))
	}
}

func (r *report) messages(list []adminapi.Message) {
	var rows [][]string
	for _, m := range list {
		var failure string
		if m.Failure != nil {
			failure = m.Failure.Error
		} else if len(m.Attempts) > 0 {
			failure = m.Attempts[len(m.Attempts)-1].Error
		}
		rows = append(rows, []string{
			m.ID, brief(m.Key), when(m.StoredAt), m.Method, brief(m.To), units.Size(int64(m.BodySize)), brief(failure), brief(m.Preview),
		})
	}
	r.table([]string{"ID", "KEY", "STORED", "METHOD", "TO", "BODY", "FAILURE", "PREVIEW"}, rows)
}
