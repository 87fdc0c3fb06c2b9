package command

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/core"
	"github.com/esb/esb/internal/adminapi"
)

const (
	dialTimeout = 5 * time.Second
	// answerTimeout is above the server's own limits, so that its explanation arrives first.
	answerTimeout = 2 * time.Minute
)

// client calls the admin API of a running server.
type client struct {
	http  *http.Client
	addr  string
	token string
	// refused is what to tell the user if the server does not take the token.
	refused string
}

func clientFlags(own ...cli.Flag) []cli.Flag {
	return append(withJSON(own...), flags(adminAddr, dataDir)...)
}

// remote gives a command its client.
func remote(run func(*cli.Context, *client) error) cli.ActionFunc {
	return action(func(c *cli.Context, s settings) error {
		host, port, err := net.SplitHostPort(strings.TrimSuffix(strings.TrimPrefix(s.text(adminAddr), "http://"), "/"))
		if _, badPort := net.LookupPort("tcp", port); err != nil || badPort != nil || port == "" {
			return s.bad(adminAddr, "write a host and a port, such as "+adminAddr.fallback)
		}
		// The setting is shared with the server, to which these mean every interface.
		if host == "" || net.ParseIP(host).IsUnspecified() {
			host = "127.0.0.1"
		}
		server := &client{
			// The token goes to the address that was named, and to no proxy or redirect.
			http: &http.Client{
				Transport:     &http.Transport{DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext},
				CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
				Timeout:       answerTimeout,
			},
			addr: net.JoinHostPort(host, port),
		}
		defer server.http.CloseIdleConnections()
		server.token, server.refused = findToken(s.text(dataDir))
		return run(c, server)
	})
}

// findToken does not fail, because "no server is running" is the better news if that is so too.
func findToken(data string) (token, refused string) {
	if token := tokenFromEnvironment(); token != "" {
		return token, fmt.Sprintf("refused the token in %s; set it to the server's, or unset it to use the one in the data directory", tokenVariable)
	}
	advice := "pass the server's data directory with --data, or set " + tokenVariable + " to its token"
	token, err := core.AdminToken(data)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", fmt.Sprintf("needs a token, and there is none in %s; %s", data, advice)
	case err != nil:
		return "", fmt.Sprintf("needs a token: %v; %s", err, advice)
	}
	return token, fmt.Sprintf("refused the token in %s; %s", data, advice)
}

// route joins the parts of a path, each of which may be any text.
func route(parts ...string) string {
	path := adminapi.Prefix
	for _, part := range parts {
		if part == "." || part == ".." {
			path += "/" + strings.Repeat("%2E", len(part))
		} else {
			path += "/" + url.PathEscape(part)
		}
	}
	return path
}

// call decodes a route's answer into out.
func (c *client) call(method, path string, out any) error {
	body, err := c.fetch(method, path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(body, out); err != nil {
		return c.stranger("200 OK")
	}
	return nil
}

func (c *client) fetch(method, path string) ([]byte, error) {
	request, err := http.NewRequest(method, "http://"+c.addr+path, nil)
	if err != nil {
		return nil, usagef("%q is no admin address; write a host and a port, such as %s", c.addr, adminAddr.fallback)
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	response, err := c.http.Do(request)
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return nil, fmt.Errorf("no server answers at %s (%w); run esb start, or pass its admin address with --admin", c.addr, op.Err)
	} else if err != nil {
		return nil, fmt.Errorf("call the server at %s: %w", c.addr, errors.Unwrap(err))
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, fmt.Errorf("read the answer from %s: %w", c.addr, err)
	}

	var problem adminapi.Error
	switch {
	case response.StatusCode == http.StatusOK:
		return body, nil
	case json.Unmarshal(body, &problem) != nil || problem.Message == "":
		return nil, c.stranger(response.Status)
	case response.StatusCode == http.StatusUnauthorized:
		return nil, fmt.Errorf("the server at %s %s", c.addr, c.refused)
	case response.StatusCode == http.StatusBadRequest:
		return nil, usagef("%s", problem.Message)
	}
	return nil, errors.New(problem.Message)
}

func (c *client) stranger(status string) error {
	return fmt.Errorf("%s answered %s, but not as the admin API does; pass the server's admin address with --admin", c.addr, status)
}
