package command

import (
	"bytes"
	"context"
	"crypto/tls"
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
	http *http.Client
	// scheme is http or https.
	scheme string
	addr   string
	token  string
	// refused is what to tell the user if the server does not take the token.
	refused string
}

func clientFlags(own ...cli.Flag) []cli.Flag {
	return append(withJSON(own...), flags(adminAddr, dataDir, adminCert, caFile)...)
}

// remote gives a command its client.
func remote(run func(*cli.Context, *client) error) cli.ActionFunc {
	return action(func(c *cli.Context, s settings) error {
		scheme, addr, named := strings.Cut(strings.TrimSuffix(s.text(adminAddr), "/"), "://")
		switch {
		case named:
			scheme = strings.ToLower(scheme)
		case s.text(adminCert) != "":
			scheme, addr = "https", scheme
		default:
			scheme, addr = "http", scheme
		}
		host, port, err := net.SplitHostPort(addr)
		if _, badPort := net.LookupPort("tcp", port); err != nil || badPort != nil || port == "" || scheme != "http" && scheme != "https" {
			return s.bad(adminAddr, "write a host and a port, such as "+adminAddr.fallback)
		}
		// The setting is shared with the server, to which these mean every interface.
		if host == "" || net.ParseIP(host).IsUnspecified() {
			host = "127.0.0.1"
		}
		transport := &http.Transport{DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, TLSHandshakeTimeout: answerTimeout}
		if scheme == "https" {
			if transport.TLSClientConfig, err = s.clientTLS(host); err != nil {
				return err
			}
		}
		server := &client{
			// The token goes to the address that was named, and to no proxy or redirect.
			http: &http.Client{
				Transport:     transport,
				CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			},
			scheme: scheme,
			addr:   net.JoinHostPort(host, port),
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
func (c *client) call(method, path string, out any) error { return c.send(method, path, nil, out) }

// send is call with a body.
func (c *client) send(method, path string, body []byte, out any) error {
	answer, err := c.fetch(method, path, body)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(answer, out); err != nil {
		return c.stranger("200 OK")
	}
	return nil
}

func (c *client) fetch(method, path string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), answerTimeout)
	defer cancel()
	answer, err := c.open(ctx, method, path, http.Header{}, body)
	if err != nil {
		return nil, err
	}
	defer answer.Close()
	all, err := io.ReadAll(answer)
	if err != nil {
		return nil, fmt.Errorf("read the answer from %s: %w", c.addr, err)
	}
	return all, nil
}

// errCut is wrapped when a request may have been carried out, though no answer came.
var errCut = errors.New("did not answer")

// refusal is an error that the server explained.
type refusal struct{ answer adminapi.Error }

func (r refusal) Error() string { return r.answer.Message }

// open returns the body of an answer that is a success. Only ctx limits its time.
func (c *client) open(ctx context.Context, method, path string, header http.Header, body []byte) (io.ReadCloser, error) {
	response, err := c.request(ctx, method, path, header, body)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// request is open for a caller that needs the answer's headers too.
func (c *client) request(ctx context.Context, method, path string, header http.Header, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.scheme+"://"+c.addr+path, bytes.NewReader(body))
	if err != nil {
		return nil, usagef("%q is no admin address; write a host and a port, such as %s", c.addr, adminAddr.fallback)
	}
	request.Header = header
	request.Header.Set("Authorization", "Bearer "+c.token)
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.unanswered(errors.Unwrap(err))
	}
	if response.StatusCode/100 == 2 {
		return response, nil
	}
	defer response.Body.Close()

	var problem adminapi.Error
	switch err := json.NewDecoder(response.Body).Decode(&problem); {
	case err != nil && response.StatusCode == http.StatusBadRequest && c.scheme == "http":
		return nil, fmt.Errorf("%s answered %s, as a server with TLS does; pass --admin https://%[1]s, or its certificate with --admin-tls-cert", c.addr, response.Status)
	case err != nil || problem.Message == "":
		return nil, c.stranger(response.Status)
	case response.StatusCode == http.StatusUnauthorized:
		return nil, fmt.Errorf("the server at %s %s", c.addr, c.refused)
	case response.StatusCode == http.StatusBadRequest, response.StatusCode == http.StatusRequestEntityTooLarge, len(problem.Findings) > 0:
		return nil, usageError{refusal{problem}}
	}
	return nil, refusal{problem}
}

func (c *client) unanswered(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return fmt.Errorf("no server answers at %s (%w); run esb start, or pass its admin address with --admin", c.addr, op.Err)
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the server at %s is not trusted (%w); pass its certificate with --admin-tls-cert, or its authority with --ca-file", c.addr, untrusted.Err)
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return fmt.Errorf("the server at %s does not use TLS; pass --admin http://%[1]s", c.addr)
	}
	return fmt.Errorf("the server at %s %w: %w", c.addr, errCut, err)
}

func (c *client) stranger(status string) error {
	return fmt.Errorf("%s answered %s, but not as the admin API does; pass the server's admin address with --admin", c.addr, status)
}
