package endpoint

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
)

var placeholder = regexp.MustCompile(`\$\{([^}]+)\}`)

// A place is the part of a URL that a value fills. The text around the value decides it, and never
// the value itself, which may come from a caller.
type place int

const (
	// inBase is the start of an address, where a value is a whole URL.
	inBase place = iota
	inScheme
	inUser
	inHost
	// inPath is all of the path, as in http://shop:9000${path}.
	inPath
	inSegment
	inQuery
)

// placeBetween returns the place after the part of a URL that is filled, and before the rest.
func placeBetween(before, after string) place {
	_, afterScheme, _ := strings.Cut(before, "://")
	restOfAuthority, _, _ := strings.Cut(after, "/")
	restOfAuthority, _, _ = strings.Cut(restOfAuthority, "?")
	switch {
	case strings.HasPrefix(after, "://") && afterScheme == "":
		return inScheme
	case before == "":
		return inBase
	case strings.Contains(afterScheme, "?"):
		return inQuery
	case strings.Contains(afterScheme, "/"):
		return inSegment
	case strings.Contains(restOfAuthority, "@"):
		return inUser
	case endsHost(before) && endsPath(after):
		return inPath
	}
	return inHost
}

// endsHost reports whether a host or a port can be complete at the end of a text.
func endsHost(before string) bool { return !strings.ContainsAny(before[len(before)-1:], "/@:.-_") }

// endsPath reports whether the rest of an address adds nothing to its path.
func endsPath(after string) bool { return after == "" || after[0] == '?' }

// fill returns what a property adds to a URL.
func (p place) fill(property message.Value) (string, error) {
	if p != inBase {
		return p.escape(strings.TrimSpace(property.Text))
	}
	base, err := property.InURL("")
	if err != nil {
		return "", fmt.Errorf("is no URL: %w", err)
	}
	return strings.TrimSpace(base), nil
}

// escape returns a value in the form that keeps it in its place.
func (p place) escape(value string) (string, error) {
	switch p {
	case inScheme:
		if strings.ContainsAny(value, `:/\?#@`) {
			return "", errors.New("is no scheme")
		}
	case inHost:
		if strings.ContainsAny(value, `/\?#@`) {
			return "", errors.New("is no host or port")
		}
	case inPath:
		if value != "" && value[0] != '/' {
			return "", errNoPath
		}
		return (&url.URL{Path: value}).EscapedPath(), nil
	case inSegment:
		return url.PathEscape(value), nil
	case inUser:
		return url.User(value).String(), nil
	case inQuery:
		return url.QueryEscape(value), nil
	}
	return value, nil
}

var errNoPath = errors.New("stands where the path begins, and does not start with /")

// fillAddress replaces each ${name} by that property, escaped for its place.
func fillAddress(text string, mc *flow.Context) (*url.URL, error) {
	var filled string
	done := 0
	for i, at := range placeholder.FindAllStringSubmatchIndex(text, -1) {
		filled += text[done:at[0]]
		name := text[at[2]:at[3]]
		after := text[at[1]:]
		property, set := mc.Property(message.Default, name)
		if !set {
			return nil, fmt.Errorf("the property %q, which the address needs, is not set", name)
		}
		p := placeBetween(filled, after)
		// ${base}${path} takes a path whether or not the base has begun one.
		followsBase := i == 1 && at[0] == done && strings.HasPrefix(text, "${")
		if p == inSegment && followsBase && endsPath(after) && !strings.HasSuffix(filled, "/") {
			p = inPath
		}
		value, err := p.fill(property)
		if err != nil {
			return nil, fmt.Errorf("the property %q %w", name, err)
		}
		if message.EmptiesSegment(filled, value, after) {
			return nil, fmt.Errorf("the property %q: %w", name, message.ErrEmptySegment)
		}
		filled += value
		done = at[1]
	}
	return parseFilled(filled + text[done:])
}

// confineReserved checks what a uri-template's {+name} has expanded to. That may hold several
// segments or parameters, but may not undo what the template says before or after it.
func confineReserved(before, value, after string) (string, error) {
	p := placeBetween(before, after)
	endsAuthority := after == "" || strings.ContainsAny(after[:1], "/?{")
	switch {
	case p == inBase:
		return value, nil
	case p == inUser:
		return strings.NewReplacer("/", "%2F", "?", "%3F", "#", "%23", "@", "%40").Replace(value), nil
	case p == inQuery && strings.HasSuffix(before, "="):
		value = strings.ReplaceAll(value, "&", "%26")
	case p == inQuery, p == inSegment:
	case p == inHost && endsAuthority && strings.HasSuffix(before, "://"):
		// The value names the server, as a base does.
	case p == inPath, p == inHost && endsAuthority && endsHost(before):
		if value != "" && value[0] != '/' && value[0] != '?' {
			return "", errNoPath
		}
	default:
		return p.escape(value)
	}
	if p != inQuery && after != "" && !strings.HasPrefix(after, "&") && !strings.HasPrefix(after, "{&") {
		value = strings.ReplaceAll(value, "?", "%3F")
	}
	return strings.ReplaceAll(value, "#", "%23"), nil
}
