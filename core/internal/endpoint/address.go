package endpoint

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/payload"
)

func (b Builder) buildAddress(name string, e *config.Element) flow.Endpoint {
	l := b.buildLeaf(name, e)
	l.identity = b.buildIdentity(e)
	return b.address(l, e.Need("uri"), e)
}

// Address builds the endpoint that an attribute gives by its URL alone.
func (b Builder) Address(uri config.Value, e *config.Element) flow.Endpoint {
	b.Names.SendsTo(label(uri))
	l := &leaf{label: "endpoint", timeout: defaultTimeout, suspension: defaultSuspension()}
	return b.counted(b.address(l, uri, e), "", e)
}

func (b Builder) buildDefault(name string, e *config.Element) flow.Endpoint {
	l := b.buildLeaf(name, e)
	l.locate, l.whole = locateTo, true
	return l
}

func (b Builder) address(l *leaf, written config.Value, e *config.Element) flow.Endpoint {
	uri, ok := written.Injected()
	if !ok || !written.Set {
		return l
	}
	text := uri.Trimmed()
	if queueAddress.MatchString(text) {
		return b.buildQueue(l, uri, e)
	}
	if !placeholder.MatchString(text) {
		fixed := l.checkURL(uri, text)
		l.locate = func(*flow.Context) (*url.URL, error) { return fixed, nil }
		return l
	}
	if !strings.HasPrefix(text, "${") {
		l.checkURL(uri, placeholder.ReplaceAllString(text, "1"))
	}
	l.locate = func(mc *flow.Context) (*url.URL, error) { return fillAddress(text, mc) }
	return l
}

// errScheme is kept apart because another transport is unsupported, where other faults are invalid.
type errScheme string

func (e errScheme) Error() string {
	return fmt.Sprintf("the transport %q is not supported here; use http or https, or for a broker a fixed <address>", string(e))
}

// parseURL never quotes the text, which may hold a password.
func parseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil:
		return nil, errors.New("the address is no valid URL; write one such as http://host:9000/path")
	case u.Scheme != "http" && u.Scheme != "https" && u.Scheme != "" && !startsWithPort(u.Opaque):
		return nil, errScheme(u.Scheme)
	case u.Hostname() == "" || u.Scheme == "":
		return nil, errors.New("the address must start with http:// or https:// and a host")
	}
	// net/url encodes a path anew if one character of it is left to escape, which would turn %2F into /.
	u.RawPath = escapeUnsafe(u.RawPath, unsafeInPath)
	u.RawQuery = strings.ReplaceAll(u.RawQuery, " ", "%20")
	return u, nil
}

// startsWithPort recognises host:9000/path, which parses as a scheme.
func startsWithPort(opaque string) bool { return opaque != "" && opaque[0] >= '0' && opaque[0] <= '9' }

// parseFilled parses a URL that holds values from a message.
func parseFilled(text string) (*url.URL, error) {
	u, err := parseURL(text)
	if err == nil && HasDotSegment(u.Path) {
		return nil, ErrDotSegment
	}
	return u, err
}

func checkURL(at config.Value, text string) *url.URL {
	u, err := parseURL(text)
	if _, other := errors.AsType[errScheme](err); other {
		at.Unsupported("%v", err)
	} else if err != nil {
		at.Invalid("%v", err)
	}
	return u
}

// ErrDotSegment refuses a path that [HasDotSegment].
var ErrDotSegment = errors.New(`the path has a "." or ".." segment`)

// HasDotSegment reports whether a decoded path could lead a backend out of its endpoint's path.
func HasDotSegment(path string) bool {
	if !strings.Contains(path, ".") {
		return false
	}
	return slices.ContainsFunc(strings.FieldsFunc(path, func(r rune) bool { return r == '/' || r == '\\' }), func(segment string) bool {
		segment, _, _ = strings.Cut(segment, ";")
		return segment == "." || segment == ".."
	})
}

// withPostfix appends REST_URL_POSTFIX, keeping the escapes that it came with.
func withPostfix(base *url.URL, postfix string) (*url.URL, error) {
	if postfix == "" {
		return base, nil
	}
	u := *base
	path, query, _ := strings.Cut(postfix, "?")
	if path != "" {
		u.RawPath = strings.TrimSuffix(base.EscapedPath(), "/") + "/" + escapeUnsafe(strings.TrimPrefix(path, "/"), unsafeInPath)
		var err error
		if u.Path, err = url.PathUnescape(u.RawPath); err != nil {
			return nil, fmt.Errorf("%s: %w", message.Postfix, err)
		}
		if HasDotSegment(u.Path) {
			return nil, ErrDotSegment
		}
	}
	query = withoutParametersOf(u.RawQuery, query)
	if query != "" && u.RawQuery != "" {
		u.RawQuery += "&"
	}
	u.RawQuery += escapeUnsafe(query, "")
	return &u, nil
}

// withoutParametersOf returns a query less the parameters that an address's own query sets. Many
// backends take the last of two, which would let a caller overrule the address.
func withoutParametersOf(own, query string) string {
	if own == "" || query == "" {
		return query
	}
	set := map[string]bool{}
	payload.EachPair(own, func(name, _ string) { set[name] = true })
	pairs := slices.DeleteFunc(strings.Split(query, "&"), func(pair string) (isSet bool) {
		payload.EachPair(pair, func(name, _ string) { isSet = set[name] })
		return isSet
	})
	return strings.Join(pairs, "&")
}

const unsafeInPath = "\"<>\\^`{|}"

// escapeUnsafe escapes what would end or break a request line, and the bytes in also.
func escapeUnsafe(text, also string) string {
	var out strings.Builder
	for _, c := range []byte(text) {
		if c <= ' ' || c >= 0x7f || c == '#' || strings.IndexByte(also, c) >= 0 {
			fmt.Fprintf(&out, "%%%02X", c)
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}

// To is the endpoint of a send or call that names none: the message's To address.
var To flow.Endpoint = &leaf{label: "To address", timeout: defaultTimeout, locate: locateTo, whole: true, suspension: defaultSuspension()}

func locateTo(mc *flow.Context) (*url.URL, error) {
	to := mc.Address("To")
	if to == "" || to[0] == '/' {
		return nil, errors.New(`the message has none; give the mediator an endpoint, set <header name="To">, or answer with <respond/>`)
	}
	u, err := parseFilled(to)
	if err != nil || !mc.CallerChoseTo() || isAllowedDestination(mc.Env, u) {
		return u, err
	}
	return nil, fmt.Errorf("the caller chose the host %q, which --allow-destination does not name", u.Host)
}

// isAllowedDestination reports whether --allow-destination names a URL's host.
func isAllowedDestination(env *flow.Env, u *url.URL) bool {
	return slices.ContainsFunc(env.AllowedDestinations, func(allowed string) bool {
		return strings.EqualFold(allowed, u.Host) || strings.EqualFold(allowed, u.Hostname())
	})
}
