package message

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// EscapeSegment keeps text within one segment of a URL's path, and out of that segment's parameters.
func EscapeSegment(text string) string { return escapeDelimiters(text, `/\?#;`) }

// EscapeParameter keeps text within one parameter of a URL's query.
func EscapeParameter(text string) string { return escapeDelimiters(text, "&#") }

// escapeDelimiters also escapes what would make the URL invalid, but nothing else, so that a value
// that is encoded already stays as it is.
func escapeDelimiters(text, delimiters string) string {
	var out strings.Builder
	for i, c := range []byte(text) {
		isStray := c == '%' && !startsWithEscape(text[i:])
		if isStray || c < ' ' || c == 0x7f || strings.IndexByte(delimiters, c) >= 0 {
			fmt.Fprintf(&out, "%%%02X", c)
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}

func startsWithEscape(text string) bool {
	_, err := url.PathUnescape(text[:min(len(text), 3)])
	return err == nil
}

// ErrEmptySegment refuses a value that [EmptiesSegment].
var ErrEmptySegment = errors.New("an empty value leaves // in the URL's path")

// EmptiesSegment reports whether a value leaves nothing between two slashes of a path. Many servers
// merge those, and so would take /orders//notes for the order "notes".
func EmptiesSegment(before, value, after string) bool {
	inPath := !strings.Contains(before, "?") && !strings.HasSuffix(before, "://")
	return value == "" && inPath && strings.HasSuffix(before, "/") && strings.HasPrefix(after, "/")
}

// shapesURL reports whether a piece is syntax that gives the others their places in a URL.
func (v Value) shapesURL() bool { return v.isSyntax() && strings.ContainsAny(v.Text, "/?&=") }

// HasWrittenText reports whether the configuration wrote the value, or pieces of it with [Concat].
func (v Value) HasWrittenText() bool { return v.written || v.content != nil && v.content.pieces != nil }

// InURL returns the value as a URL, or as the part of one that follows before. If [Concat] made it,
// what the configuration wrote stays as it is, and each other piece fills its own place.
func (v Value) InURL(before string) (string, error) {
	if v.content == nil || v.content.pieces == nil {
		return v.Text, nil
	}
	url := before
	pieces := flatten(nil, v.content.pieces)
	for i, p := range pieces {
		text := p.Text
		// A piece at the very start is a base URL.
		if !p.written && url != "" {
			var err error
			text, err = fillURL(url, text, pieces[i+1:])
			if err != nil {
				return "", err
			}
		}
		url += text
	}
	return url[len(before):], nil
}

var errLeavesHost = errors.New("a value beside the URL's host would lead to another host or path")

// fillURL returns a value in the form that keeps it in its place, after some of a URL.
func fillURL(before, value string, after []Value) (string, error) {
	isLast := len(after) == 0
	if !isLast && after[0].written && EmptiesSegment(before, value, after[0].Text) {
		return "", ErrEmptySegment
	}
	if strings.Contains(before, "?") {
		// concat('/orders?', $ctx:query) takes a whole query.
		if isLast && strings.HasSuffix(before, "?") {
			return value, nil
		}
		return EscapeParameter(value), nil
	}
	// concat('http://shop/api', $axis2:REST_URL_POSTFIX) takes the rest of the URL.
	endsPath := isLast || after[0].written && strings.HasPrefix(after[0].Text, "?")
	takesRest := endsPath && !strings.ContainsAny(before[len(before)-1:], "/@:.-_")
	if takesRest && (value == "" || value[0] == '/' || value[0] == '?') {
		return value, nil
	}
	scheme, afterScheme, hasHost := strings.Cut(before, "://")
	switch {
	case !hasHost || strings.Contains(scheme+afterScheme, "/"):
		return EscapeSegment(value), nil
	case isLast && afterScheme == "":
		// concat('http://', $ctx:target) leaves all to the value.
		return value, nil
	case takesRest || strings.ContainsAny(value, `/\?#@`):
		return "", errLeavesHost
	}
	return value, nil
}
