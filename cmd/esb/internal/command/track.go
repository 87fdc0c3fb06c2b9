package command

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/core"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/internal/units"
)

func (p *program) trackCommand() *cli.Command {
	return &cli.Command{
		Name:      "track",
		Usage:     "tell what has happened to a message, also after it was delivered",
		ArgsUsage: "ID_OR_KEY",
		Description: describe("The key is the value of a store's track.key, such as an order number.\n"+
			"It exits 1 if the server knows of no such message.",
			"esb track 4711",
			"esb track 4711 --json"),
		Flags:  clientFlags(),
		Action: remote(p.track),
	}
}

func (p *program) track(c *cli.Context, server *client) error {
	text := strings.TrimSpace(c.Args().First())
	if text == "" {
		return usagef("give a message's ID or its business key")
	}
	var found adminapi.Tracking
	if err := server.call(http.MethodGet, route("track")+"?"+url.Values{"q": {text}}.Encode(), &found); err != nil {
		return err
	}
	err := p.result(c, found, func(r *report) {
		for i, m := range found.Messages {
			if i > 0 {
				r.line("")
			}
			r.story(m)
		}
	})
	switch {
	case err != nil:
		return err
	case len(found.Messages) == 0:
		return notTracked(text, found)
	case found.Partial != "" && !c.Bool("json"):
		p.note("%s", found.Partial)
	}
	return nil
}

func notTracked(text string, found adminapi.Tracking) error {
	reach := "it has no events at all."
	if !found.Since.IsZero() {
		reach = "its events go back to " + when(found.Since) + "."
	}
	return errors.New(strings.TrimSpace(fmt.Sprintf("this server knows no message with the ID or key %q; %s %s", text, reach, found.Partial)))
}

func (r *report) story(m adminapi.Tracked) {
	state := m.State
	if m.Store != "" {
		state += " in " + m.Store
	}
	r.fields("", []string{"ID:", m.ID}, []string{"Key:", m.Key}, []string{"State:", state})
	var rows [][]string
	for _, e := range m.Events {
		rows = append(rows, []string{when(e.At), e.Kind, e.Store, e.Processor, unlessZero(e.Attempt), unlessZero(e.Status), e.Error})
	}
	r.table([]string{"AT", "EVENT", "STORE", "PROCESSOR", "ATTEMPT", "STATUS", "ERROR"}, rows)
}

// trackingLimits reads --track-for and --track-size.
func (s settings) trackingLimits() (time.Duration, int64, error) {
	keep, err := parseDays(s.text(trackFor))
	// A bare number is milliseconds, and whoever writes 7 means days.
	if err != nil || keep > 0 && keep < time.Second {
		return 0, 0, s.bad(trackFor, "write a time of a second or more, such as 7d or 12h, or 0 for no tracking")
	}
	size, err := units.ParseSize(s.text(trackSize))
	if err != nil || size < core.MinTrackSize {
		return 0, 0, s.bad(trackSize, "write a size of at least "+units.Size(core.MinTrackSize)+", such as 1GiB; --track-for 0 turns tracking off")
	}
	return keep, size, nil
}

// parseDays is [units.ParseDuration] that also reads whole days, such as 7d.
func parseDays(text string) (time.Duration, error) {
	const day = 24 * time.Hour
	for _, unit := range []string{"d", "day", "days"} {
		number, hasUnit := strings.CutSuffix(strings.ToLower(text), unit)
		days, err := strconv.ParseUint(strings.TrimSpace(number), 10, 64)
		if hasUnit && err == nil {
			return time.Duration(min(days, uint64(math.MaxInt64/day))) * day, nil
		}
	}
	return units.ParseDuration(text)
}
