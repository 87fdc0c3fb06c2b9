package command

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/internal/adminapi"
)

func (p *program) failuresCommand() *cli.Command {
	return &cli.Command{
		Name:      "failures",
		Usage:     "count a store's failed messages by cause",
		ArgsUsage: "NAME",
		Description: describe("It counts those that are parked, and those that are being retried. Other commands take a cause with --cause.",
			"esb store failures orders.failed",
			"esb store failures orders.failed --since 2h"),
		Flags:  clientFlags(append(filterFlags(), &cli.StringFlag{Name: "limit", Usage: "look at no more than `N` messages"})...),
		Action: remote(p.listFailures),
	}
}

func (p *program) listFailures(c *cli.Context, server *client) error {
	where, err := filter(c)
	if err != nil {
		return err
	}
	query := filterQuery(where)
	query.Set("limit", c.String("limit"))
	groups, header, err := server.failures(route("stores", c.Args().First(), "failures") + "?" + query.Encode())
	if err != nil {
		return err
	}
	err = p.result(c, groups, func(r *report) {
		var rows [][]string
		for _, g := range groups {
			rows = append(rows, []string{strconv.FormatInt(g.Count, 10), cmp.Or(unlessZero(g.Status), "-"), g.Cause, when(g.Last), g.Error})
		}
		if len(rows) > 0 {
			r.table([]string{"COUNT", "STATUS", "CAUSE", "LAST", "ERROR"}, rows)
		}
	})
	if err != nil {
		return err
	}
	var failed int64
	for _, g := range groups {
		failed += g.Count
	}
	partial := header.Get(adminapi.PartialHeader)
	// The JSON is a bare list, so this is said beside it too.
	if partial != "" || !c.Bool("json") {
		scanned, _ := strconv.ParseInt(header.Get(adminapi.ScannedHeader), 10, 64)
		p.note("Found %s in %s", count(failed, "failure"), count(scanned, "message"))
	}
	if partial != "" {
		p.note("There may be others: %s", inert(partial))
	}
	if len(groups) > 0 && !c.Bool("json") {
		p.suggestFor(c, server, where, groups[0].Cause)
	}
	return nil
}

func (c *client) failures(path string) ([]adminapi.FailureGroup, http.Header, error) {
	ctx, cancel := context.WithTimeout(context.Background(), answerTimeout)
	defer cancel()
	response, err := c.request(ctx, http.MethodGet, path, http.Header{}, nil)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	var groups []adminapi.FailureGroup
	err = json.NewDecoder(response.Body).Decode(&groups)
	if err != nil {
		return nil, nil, c.stranger(response.Status)
	}
	return groups, response.Header, nil
}

// suggestFor prints the command for the messages of a cause. It has the same filter, so it takes no others than were counted.
func (p *program) suggestFor(c *cli.Context, server *client, where *adminapi.Filter, cause string) {
	name := c.Args().First()
	query := filterQuery(where)
	query.Set("cause", cause)
	arguments := []string{shellWord(name)}
	for _, field := range slices.Sorted(maps.Keys(query)) {
		arguments = append(arguments, flagWith(field, query.Get(field)))
	}
	for _, setting := range []*setting{adminAddr, dataDir, adminCert, caFile} {
		if c.IsSet(setting.name) {
			arguments = append(arguments, flagWith(setting.name, c.String(setting.name)))
		}
	}

	// Only a parked message can be replayed. If this look fails, the replay says so itself.
	var page adminapi.Page
	query.Set("limit", "1")
	_ = server.call(http.MethodGet, route("stores", name, "messages")+"?"+query.Encode(), &page)
	if len(page.Messages) > 0 && page.Messages[0].Failure == nil {
		p.note("To list those of the first cause: esb store browse %s", strings.Join(arguments, " "))
		return
	}
	p.note("To replay those of the first cause: esb store replay %s", strings.Join(arguments, " "))
}

func flagWith(name, value string) string {
	if strings.HasPrefix(value, "-") {
		return "--" + name + "=" + shellWord(value)
	}
	return "--" + name + " " + shellWord(value)
}
