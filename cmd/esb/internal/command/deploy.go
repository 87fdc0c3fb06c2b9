package command

import (
	"errors"
	"net/http"
	"net/url"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/core"
	"github.com/esb/esb/internal/adminapi"
)

// maxDeployment is the server's limit, kept here too so that a wrong file is not read whole.
const maxDeployment = 64 << 20

func (p *program) deployCommand() *cli.Command {
	return &cli.Command{
		Name:      "deploy",
		Usage:     "add or replace artifacts in a running server",
		ArgsUsage: "FILE",
		Description: describe("FILE is XML or a .car, or - for standard input. Its artifacts take effect at once and survive a restart.\n"+
			"If there is an error, nothing changes and the exit code is 2.",
			"esb deploy orders.xml",
			"esb deploy orders_1.0.0.car"),
		Flags: clientFlags(),
		Action: remote(func(c *cli.Context, server *client) error {
			file := c.Args().First()
			content, err := readInput(file, maxDeployment)
			if err != nil {
				return err
			}
			if file == "-" {
				file = "stdin"
			}
			return p.deployment(c, server, http.MethodPost, route("artifacts")+"?name="+url.QueryEscape(filepath.Base(file)), content, "deployed")
		}),
	}
}

func (p *program) undeployCommand() *cli.Command {
	return &cli.Command{
		Name:      "undeploy",
		Usage:     "take an artifact out of a running server",
		ArgsUsage: "KIND NAME",
		Description: describe("KIND is the artifact's element, such as proxy or endpoint, or store, processor, inbound or entry.\n"+
			"A store keeps its messages, and a processor forgets its state. An artifact that others need stays.",
			"esb undeploy processor deliver"),
		Flags: clientFlags(),
		Action: remote(func(c *cli.Context, server *client) error {
			return p.deployment(c, server, http.MethodDelete, route("artifacts", c.Args().Get(0), c.Args().Get(1)), nil, "undeployed")
		}),
	}
}

// deployment makes a request that changes the configuration, and prints what came of it.
func (p *program) deployment(c *cli.Context, server *client, method, path string, body []byte, done string) error {
	var changed adminapi.Deployment
	err := server.send(method, path, body, &changed)
	if refused, ok := errors.AsType[refusal](err); ok && len(refused.answer.Findings) > 0 {
		return errors.Join(err, p.result(c, refused.answer, func(*report) { p.noteAPIFindings(refused.answer.Findings) }))
	} else if err != nil {
		return err
	}
	return p.result(c, changed, func(r *report) {
		p.noteAPIFindings(changed.Findings)
		for _, a := range changed.Artifacts {
			r.line("%s %s %s", done, a.Kind, a.Name)
		}
	})
}

func (p *program) noteAPIFindings(findings []adminapi.Finding) {
	for _, f := range findings {
		p.noteFindings([]core.Finding{{File: f.File, Line: f.Line, Column: f.Column, Severity: f.Severity, Code: f.Code, Message: f.Message}})
	}
}
