package command

import (
	"errors"
	"net/http"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/internal/adminapi"
)

func (p *program) reloadCommand() *cli.Command {
	return &cli.Command{
		Name:  "reload",
		Usage: "have a running server load its configuration, plugins and certificates again",
		Description: describe("It does what SIGHUP does, and prints the findings. If the reload is refused, nothing changes and the exit code is 2.",
			"esb reload"),
		Flags:  clientFlags(),
		Action: remote(p.reload),
	}
}

func (p *program) reload(c *cli.Context, server *client) error {
	var reloaded adminapi.Reload
	err := server.call(http.MethodPost, route("reload"), &reloaded)
	if refused, isRefusal := errors.AsType[refusal](err); isRefusal {
		return errors.Join(usageError{refused}, p.result(c, refused.answer, func(*report) { p.noteAPIFindings(refused.answer.Findings) }))
	}
	if err != nil {
		return err
	}
	return p.result(c, reloaded, func(r *report) {
		p.noteAPIFindings(reloaded.Findings)
		r.line("reloaded: %s", reloaded.Summary)
	})
}
