package endpoint

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	stduritemplate "github.com/std-uritemplate/std-uritemplate/go/v2"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/message"
)

// Methods are the HTTP methods that a configuration may name.
var Methods = []string{
	http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodHead, http.MethodOptions,
}

var templatePart = regexp.MustCompile(`\{([+/.?&;]?)\s*([^{}]*?)\s*\}`)

// variable is one {…} of a template.
type variable struct {
	// literal is the text since the last variable, and rest is all that follows this one.
	literal, rest string
	operator      string
	names         []string
}

func (b Builder) buildHTTP(name string, e *config.Element) flow.Endpoint {
	l := b.buildLeaf(name, e)
	l.identity = b.buildIdentity(e)
	if method := e.Attr("method"); !method.Is("leave_as_is") {
		l.method = method.OneOf("", Methods...)
	}
	template, ok := e.Need("uri-template").Injected()
	if !ok || !e.Attr("uri-template").Set {
		return l
	}
	text := template.Trimmed()
	if strings.HasPrefix(text, "legacy-encoding:") {
		template.Unsupported("legacy-encoding: is not supported; write {+name} for a value that is encoded already")
		return l
	}
	variables, tail := splitTemplate(template, text)
	if !strings.HasPrefix(text, "{") {
		fixed := l.checkURL(template, templatePart.ReplaceAllString(text, "1"))
		if len(variables) == 0 {
			l.locate = func(*flow.Context) (*url.URL, error) { return fixed, nil }
			return l
		}
	}
	l.locate = func(mc *flow.Context) (*url.URL, error) {
		var filled string
		for _, v := range variables {
			filled += v.literal
			value, err := v.fill(mc, filled)
			if err != nil {
				return nil, err
			}
			filled += value
		}
		return parseFilled(filled + tail)
	}
	return l
}

func splitTemplate(at config.Value, text string) (variables []variable, tail string) {
	if strings.ContainsAny(templatePart.ReplaceAllString(text, ""), "{}") {
		at.Invalid("uri-template has a brace without its pair; write a variable as {uri.var.name}")
	}
	done := 0
	for _, m := range templatePart.FindAllStringSubmatchIndex(text, -1) {
		v := variable{literal: text[done:m[0]], rest: text[m[1]:], operator: text[m[2]:m[3]]}
		if m[0] == 0 && v.operator == "" {
			v.operator = "+"
		}
		for name := range strings.SplitSeq(text[m[4]:m[5]], ",") {
			name = strings.TrimSpace(name)
			if !strings.HasPrefix(name, "uri.var.") && !strings.HasPrefix(name, "query.param.") {
				at.Invalid("uri-template cannot fill {%s}; a variable's name starts with uri.var. or query.param.", name)
			}
			v.names = append(v.names, name)
		}
		variables, done = append(variables, v), m[1]
	}
	return variables, text[done:]
}

// fill returns what the variable adds to the part of the URL that comes before it.
func (v variable) fill(mc *flow.Context, before string) (string, error) {
	value, err := v.expand(mc)
	if err != nil {
		return "", err
	}
	// {/name} brings its own slash.
	if message.EmptiesSegment(before, value, v.rest) || v.operator == "/" && value == "/" && message.EmptiesSegment(before+value, "", v.rest) {
		return "", fmt.Errorf("the property %q: %w", v.names[0], message.ErrEmptySegment)
	}
	if v.operator != "+" {
		return value, nil
	}
	value, err = confineReserved(before, value, v.rest)
	if err != nil {
		return "", fmt.Errorf("the property %q %w", v.names[0], err)
	}
	return value, nil
}

func (v variable) expand(mc *flow.Context) (string, error) {
	// The library refuses some names that Synapse allows, so it is given the names in escaped form.
	escape := strings.NewReplacer("-", "%2D")
	values := stduritemplate.Substitutions{}
	for _, name := range v.names {
		value, set := mc.Property(message.Default, name)
		if set && v.operator == "+" {
			text, err := value.InURL("")
			if err != nil {
				return "", fmt.Errorf("the property %q: %w", name, err)
			}
			values[escape.Replace(name)] = text
		} else if set {
			values[escape.Replace(name)] = value.Text
		} else if v.operator != "?" && v.operator != "&" && !strings.HasPrefix(name, "query.param.") {
			return "", fmt.Errorf("the property %q, which uri-template needs, is not set", name)
		}
	}
	return stduritemplate.Expand("{"+v.operator+escape.Replace(strings.Join(v.names, ","))+"}", values)
}
