package endpoint

import (
	"bytes"
	"net/url"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/refusal"
)

// minEcho keeps a short secret from being found by chance.
const minEcho = 8

// hideEchoes takes a request's secrets out of its reply, which may go to a caller or another backend,
// or be parked with the message. A header that holds one is removed, and in the body it becomes stars.
func hideEchoes(reply *flow.Reply, secrets ...string) {
	for _, secret := range secrets {
		if len(secret) < minEcho {
			continue
		}
		// These are the forms that it has as it is, in a URL, and in the JSON of PHP, Gson and .NET.
		forms := []string{
			secret, strings.ReplaceAll(secret, "/", `\/`), strings.ReplaceAll(secret, "=", `\u003d`), strings.ReplaceAll(secret, "+", `\u002B`),
			url.QueryEscape(secret),
		}
		slices.Sort(forms)
		for _, form := range slices.Compact(forms) {
			hideInHeader(reply, form)
			hideInBody(reply, []byte(form))
		}
	}
}

func hideInHeader(reply *flow.Reply, secret string) {
	for name, values := range reply.Header {
		if slices.ContainsFunc(values, func(value string) bool { return strings.Contains(value, secret) }) {
			delete(reply.Header, name)
		}
	}
}

func hideInBody(reply *flow.Reply, secret []byte) {
	encoding := reply.Header.Get("Content-Encoding")
	if encoding != "" && !flow.IsSuccess(reply.Status) {
		// This much of a refusal is unpacked when it is parked.
		start := refusal.Body(reply.Body, encoding)
		if bytes.Contains(start, secret) {
			reply.Body = start
			reply.Header.Del("Content-Encoding")
			reply.Header.Del("Content-Length")
		}
	}
	rest := reply.Body
	for {
		at := bytes.Index(rest, secret)
		if at < 0 {
			return
		}
		for i := range secret {
			rest[at+i] = '*'
		}
		rest = rest[at+len(secret):]
		message.RemoveDigests(reply.Header)
	}
}
