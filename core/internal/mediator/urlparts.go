package mediator

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/esb/esb/core/internal/endpoint"
	"github.com/esb/esb/core/internal/message"
)

var urlFragments = []string{"full", "protocol", "user", "host", "port", "path", "query", "ref"}

// urlParts is a URL in its escaped form, cut where rewrite can change it.
type urlParts struct{ protocol, user, host, port, path, query, ref string }

var urlShape = regexp.MustCompile(`(?s)^(?:([a-zA-Z][\w+.-]*)://(?:([^/?#]*)@)?(\[[^\]/]*\]|[^:/?#]*)(?::([^/?#]*))?)?([^?#]*)(?:\?([^#]*))?(?:#(.*))?$`)

func splitURL(text string) urlParts {
	m := urlShape.FindStringSubmatch(text)
	return urlParts{m[1], m[2], m[3], m[4], m[5], m[6], m[7]}
}

func (u urlParts) String() string {
	with := func(before, text, after string) string {
		if text == "" {
			return ""
		}
		return before + text + after
	}
	text := u.path
	if u.host != "" {
		text = with("", u.protocol, ":") + "//" + with("", u.user, "@") + u.host + with(":", u.port, "") + with("/", strings.TrimPrefix(u.path, "/"), "")
		if u.path == "/" {
			text += "/"
		}
	}
	return text + with("?", u.query, "") + with("#", u.ref, "")
}

func (u *urlParts) field(fragment string) *string {
	return map[string]*string{"protocol": &u.protocol, "user": &u.user, "host": &u.host, "port": &u.port, "path": &u.path, "query": &u.query, "ref": &u.ref}[fragment]
}

func (u urlParts) get(fragment string) string {
	if fragment == "full" {
		return u.String()
	}
	return *u.field(fragment)
}

// set keeps a value inside its fragment, so that one from a message cannot change another.
func (u *urlParts) set(fragment, value string) error {
	_, notPort := strconv.ParseUint(value, 10, 16)
	switch {
	case fragment == "full":
		*u = splitURL(strings.TrimSpace(value))
		return checkPath(u.path)
	case fragment == "port" && value != "" && notPort != nil,
		fragment == "protocol" && strings.ContainsAny(value, `:/\?#@`),
		fragment == "host" && (strings.ContainsAny(value, `/\?#@`) || strings.Contains(value, ":") && !strings.HasPrefix(value, "[")):
		return fmt.Errorf("%.40q is no %s", value, fragment)
	case fragment == "user":
		value = strings.NewReplacer("/", "%2F", "?", "%3F", "#", "%23", "@", "%40", `\`, "%5C").Replace(value)
	case fragment == "path":
		value = strings.NewReplacer("?", "%3F", "#", "%23").Replace(value)
	case fragment == "query":
		value = strings.ReplaceAll(value, "#", "%23")
	}
	*u.field(fragment) = value
	return checkPath(u.path)
}

// checkPath refuses an escaped path that could lead a backend elsewhere than it seems to.
func checkPath(escaped string) error {
	if endpoint.HasDotSegment(dotEscapes.Replace(escaped)) {
		return endpoint.ErrDotSegment
	}
	return nil
}

// dotEscapes decodes what can make up a dot segment. Unlike url.PathUnescape it passes over a stray %.
var dotEscapes = strings.NewReplacer("%2e", ".", "%2E", ".", "%2f", "/", "%2F", "/", "%5c", `\`, "%5C", `\`, "%3b", ";", "%3B", ";")

// lastFragment names the fragment that a value goes into when it is appended to the whole URL.
func (u urlParts) lastFragment() string {
	switch {
	case u.ref != "":
		return "ref"
	case u.query != "":
		return "query"
	}
	return "path"
}

// escapeBetween escapes a value for its place between two parts of a fragment. The value may bring
// the separator that those lack, as /orders or &id=7 does, and no other.
func escapeBetween(fragment, before, value, after string) string {
	switch fragment {
	case "query":
		if rest, ok := strings.CutPrefix(value, "&"); ok && !strings.HasSuffix(before, "=") {
			return "&" + message.EscapeParameter(rest)
		}
		if rest, ok := strings.CutSuffix(value, "&"); ok && before == "" && after != "" {
			return message.EscapeParameter(rest) + "&"
		}
		return message.EscapeParameter(value)
	case "path":
		if rest, ok := strings.CutPrefix(value, "/"); ok && !strings.HasSuffix(before, "/") {
			return "/" + message.EscapeSegment(rest)
		}
		return message.EscapeSegment(value)
	case "full":
		// At the very start, a value is a base URL.
		if before != "" {
			return strings.ReplaceAll(message.EscapeParameter(message.EscapeSegment(value)), "@", "%40")
		}
	}
	return value
}
