package command

import (
	"net/http"
	"net/url"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/internal/adminapi"
)

func (p *program) consoleCommand() *cli.Command {
	return &cli.Command{
		Name:        "console",
		Usage:       "print a link that signs in to the web console of a running server",
		Description: describe("Whoever has the link can operate the server, for 12 hours or until it is signed out.", "esb console"),
		Flags:       clientFlags(),
		Action: remote(func(c *cli.Context, server *client) error {
			var session adminapi.Session
			if err := server.call(http.MethodPost, route("sessions"), &session); err != nil {
				return err
			}
			// A browser sends no fragment, so the token stays out of logs.
			link := struct {
				URL       string    `json:"url"`
				ExpiresAt time.Time `json:"expiresAt"`
			}{server.scheme + "://" + server.addr + "/console/#token=" + url.QueryEscape(session.Token), session.ExpiresAt}
			return p.result(c, link, func(r *report) { r.line("%s", link.URL) })
		}),
	}
}
