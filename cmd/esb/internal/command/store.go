package command

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/internal/units"
)

// shownBody is how much of a body goes below a message's headers.
const shownBody = 64 << 10

func (p *program) storeCommand() *cli.Command {
	return &cli.Command{
		Name:        "store",
		Usage:       "look into the message stores of a running server, and move, replay or discard messages",
		Description: describe("Looking consumes nothing.", "esb store ls", "esb store browse orders", "esb store replay orders.failed"),
		Subcommands: []*cli.Command{{
			Name:        "ls",
			Usage:       "list the stores and how many messages each holds",
			Description: describe("", "esb store ls --json"),
			Flags:       clientFlags(),
			Action:      remote(p.listStores),
		}, p.browseCommand(), p.failuresCommand(), {
			Name:      "show",
			Usage:     "print a message with its headers, properties and body",
			ArgsUsage: "NAME ID",
			Description: describe("The ID is one that esb store browse lists.",
				"esb store show orders ID",
				"esb store show orders ID --body > order.xml"),
			Flags: clientFlags(
				switchFlag("body", "print the body alone, byte for byte unless to a terminal"),
				switchFlag("original", "print a corrected message as it was before its first correction")),
			Action: remote(p.showMessage),
		}, p.moveCommand(), p.replayCommand(), p.removeCommand(), p.purgeCommand(), p.forgetCommand()},
	}
}

func (p *program) listStores(c *cli.Context, server *client) error {
	var stores []adminapi.Store
	if err := server.call(http.MethodGet, route("stores"), &stores); err != nil {
		return err
	}
	err := p.result(c, stores, func(r *report) {
		var rows [][]string
		for _, s := range stores {
			rows = append(rows, []string{s.Name, s.Class, depthOf(s), unlessZero(s.Deferred), noteOn(s), errorOf(s)})
		}
		r.table([]string{"NAME", "CLASS", "DEPTH", "DEFERRED", "NOTE", "ERROR"}, rows)
	})
	isUnconfigured := func(s adminapi.Store) bool { return s.Unconfigured && s.Error == "" }
	if err == nil && !c.Bool("json") && slices.ContainsFunc(stores, isUnconfigured) {
		p.note("Nothing delivers from a store that is not configured; take its messages with esb store move NAME --to NAME")
	}
	return err
}

func noteOn(s adminapi.Store) string {
	if s.Health.Level == "ok" || s.Health.Label == "" {
		return s.Warning
	}
	return strings.TrimSuffix(strings.ToLower(s.Health.Label)+"; "+s.Warning, "; ")
}

func errorOf(s adminapi.Store) string {
	if s.Error == "" && (s.Health.Level == "bad" || s.Health.Condition == "refusing") {
		return s.Health.Detail
	}
	return s.Error
}

func depthOf(s adminapi.Store) string {
	switch {
	case s.Depth == nil:
		return "-"
	case s.DepthAtLeast:
		return fmt.Sprint("at least ", *s.Depth)
	}
	return strconv.FormatInt(*s.Depth, 10)
}

// wholeMessage has a body that is UTF-8 as text, and any other in base64.
type wholeMessage struct {
	adminapi.Message
	Body       *string `json:"body,omitempty"`
	BodyBase64 []byte  `json:"bodyBase64,omitempty"`
}

func (p *program) showMessage(c *cli.Context, server *client) error {
	if c.Bool("body") && c.Bool("json") {
		return usagef("use either --body or --json")
	}
	path := route("stores", c.Args().Get(0), "messages", c.Args().Get(1))
	if c.Bool("original") {
		path += "/original"
	}
	body, err := server.fetch(http.MethodGet, path+"/body", nil)
	if err != nil {
		return err
	}
	if c.Bool("body") {
		if isTerminal(p.stdout) {
			return p.result(c, nil, func(r *report) { r.block(string(body)) })
		}
		_, err := p.stdout.Write(body)
		return err
	}

	var m wholeMessage
	if err := server.call(http.MethodGet, path, &m.Message); err != nil {
		return err
	}
	if utf8.Valid(body) {
		m.Body = new(string(body))
	} else {
		m.BodyBase64 = body
	}
	return p.result(c, m, func(r *report) {
		r.message(m.Message)
		r.body(body)
	})
}

func (r *report) message(m adminapi.Message) {
	r.fields("", []string{"ID:", m.ID}, []string{"Key:", m.Key}, []string{"Stored:", when(m.StoredAt)}, []string{"Corrected:", when(m.CorrectedAt)},
		[]string{"Method:", m.Method}, []string{"To:", m.To}, []string{"Next attempt:", when(m.NextAttempt)})
	if len(m.Headers) > 0 {
		r.line("Headers:")
	}
	for _, h := range m.Headers {
		r.line("  %s: %s", h.Name, h.Value)
	}
	if len(m.Properties) > 0 {
		r.line("Properties:")
	}
	for _, p := range m.Properties {
		r.line("  %s (%s, %s): %s", p.Name, p.Scope, p.Type, p.Value)
	}
	if len(m.Attempts) > 0 {
		r.line("Failed attempts:")
		var rows [][]string
		for _, a := range m.Attempts {
			rows = append(rows, []string{when(a.At), cmp.Or(unlessZero(a.Status), "-"), a.Error})
		}
		r.align("  ", rows)
	}
	r.fields("", []string{"Last reply:", m.LastReply})
	if f := m.Failure; f != nil {
		r.line("Failure:")
		r.fields("  ", []string{"Store:", f.Store}, []string{"Processor:", f.Processor}, []string{"At:", when(f.At)},
			[]string{"Attempts:", unlessZero(f.Attempts)}, []string{"Status:", unlessZero(f.Status)},
			[]string{"Code:", f.Code}, []string{"Error:", f.Error}, []string{"Reply:", f.Reply})
	}
}

func (r *report) body(body []byte) {
	size := units.Size(int64(len(body)))
	switch {
	case len(body) == 0:
		r.line("Body: none")
	case bytes.IndexByte(body, 0) >= 0:
		r.line("Body (%s): binary; save it with --body > FILE", size)
	case len(body) > shownBody:
		r.line("Body (the first %s of %s; --body prints it all):", units.Size(shownBody), size)
		r.block(string(body[:shownBody]))
	default:
		r.line("Body (%s):", size)
		r.block(string(body))
	}
}
