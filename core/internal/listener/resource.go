package listener

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/endpoint"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/mediator"
)

var allMethods = endpoint.Methods

// Resources are tried from the highest rank. A longer prefix adds its length to rankPrefix.
const (
	rankAny       = 0
	rankTemplate  = 1
	rankExtension = 2
	rankPrefix    = 3
	rankExact     = 1 << 30
)

type resource struct {
	service
	methods []string
	schemes schemes
	rank    int
	// match takes the escaped path after the context, and returns the template's variables.
	match func(path string, query map[string]string) (map[string]string, bool)
}

func buildResource(b *mediator.Builder, e *config.Element, api string) *resource {
	r := &resource{service: buildService(b, e, flow.KindAPI, api), schemes: buildSchemes(e.Attr("protocol"))}
	if bound := e.Attr("binds-to"); !bound.Empty() {
		bound.Unsupported("binds-to on a resource is not supported; put the resource in an API of its own, and bind that")
	}
	methods := e.Attr("methods")
	for _, name := range methods.List() {
		one := methods
		one.Raw = name
		r.methods = append(r.methods, one.OneOf("", allMethods...))
	}
	mapping, template := e.Attr("url-mapping"), e.Attr("uri-template")
	r.pattern, _, _ = strings.Cut(mapping.Trimmed()+template.Trimmed(), "?")
	switch {
	case !mapping.Empty() && !template.Empty():
		template.Invalid("a resource takes url-mapping or uri-template; remove one")
	case !template.Empty():
		r.rank, r.match = rankTemplate, buildTemplate(template).match
	default:
		var matches func(string) bool
		r.rank, matches = buildMapping(mapping)
		r.match = func(path string, _ map[string]string) (map[string]string, bool) { return nil, matches(path) }
	}
	return r
}

func buildMapping(v config.Value) (int, func(path string) bool) {
	mapping, _, _ := strings.Cut(v.Trimmed(), "?")
	if extension, ok := strings.CutPrefix(mapping, "*."); ok {
		return rankExtension, func(path string) bool { return strings.HasSuffix(path, "."+extension) }
	}
	if mapping == "" || mapping == "/*" || mapping == "*" {
		return rankAny, func(string) bool { return true }
	}
	mapping = "/" + strings.TrimPrefix(mapping, "/")
	if prefix, ok := strings.CutSuffix(mapping, "/*"); ok {
		prefix = escapePath(prefix) + "/"
		return rankPrefix + len(prefix), func(path string) bool { return strings.HasPrefix(path+"/", prefix) }
	}
	exact := escapePath(strings.TrimRight(mapping, "/"))
	return rankExact, func(path string) bool { return strings.TrimSuffix(path, "/") == exact }
}

var (
	templateVariable = regexp.MustCompile(`\{\s*(\+?)\s*([^{}?&+\s][^{}]*?)\s*\}`)
	optionalQuery    = regexp.MustCompile(`\{[?&]([^{}]*)\}`)
)

// pattern is a part of a uri-template.
type pattern struct {
	*regexp.Regexp
	names []string
}

// uriTemplate matches a path, and a query whose parameters may come in any order.
type uriTemplate struct {
	path     pattern
	required map[string]pattern
	optional []string
}

func buildTemplate(v config.Value) uriTemplate {
	t := uriTemplate{required: map[string]pattern{}}
	for _, group := range optionalQuery.FindAllStringSubmatch(v.Raw, -1) {
		t.optional = append(t.optional, config.Value{Raw: group[1]}.List()...)
	}
	text := optionalQuery.ReplaceAllString(v.Trimmed(), "")
	if strings.ContainsAny(templateVariable.ReplaceAllString(text, ""), "{}") {
		v.Invalid("uri-template has a brace without its pair, or no name in it; write a variable as {name}")
	}
	path, query, _ := strings.Cut(text, "?")
	path, end := "/"+strings.TrimPrefix(path, "/"), "/?"
	if prefix, ok := strings.CutSuffix(path, "/*"); ok {
		path, end = prefix, "(?:/.*)?"
	} else if prefix, ok := strings.CutSuffix(path, "*"); ok {
		path, end = prefix, ".*"
	}
	t.path = compilePattern(strings.TrimSuffix(path, "/"), "([^/]+)", end, escapePath)
	for pair := range strings.SplitSeq(query, "&") {
		if name, value, _ := strings.Cut(pair, "="); name != "" && name != "*" {
			t.required[name] = compilePattern(value, "(.*)", "", strings.Clone)
		}
	}
	return t
}

func compilePattern(text, variable, end string, literal func(string) string) pattern {
	var p pattern
	source, done := "(?s)^", 0
	for _, m := range templateVariable.FindAllStringSubmatchIndex(text, -1) {
		source += regexp.QuoteMeta(literal(text[done:m[0]]))
		if m[3] > m[2] {
			source += "(.+)"
		} else {
			source += variable
		}
		p.names, done = append(p.names, text[m[4]:m[5]]), m[1]
	}
	p.Regexp = regexp.MustCompile(source + regexp.QuoteMeta(literal(text[done:])) + end + "$")
	return p
}

func (t uriTemplate) match(path string, query map[string]string) (map[string]string, bool) {
	groups := t.path.FindStringSubmatch(path)
	if groups == nil {
		return nil, false
	}
	variables := map[string]string{}
	for i, name := range t.path.names {
		value, err := url.PathUnescape(groups[i+1])
		if err != nil {
			return nil, false
		}
		variables[name] = value
	}
	for parameter, p := range t.required {
		value, given := query[parameter]
		groups := p.FindStringSubmatch(value)
		if !given || groups == nil {
			return nil, false
		}
		for i, name := range p.names {
			variables[name] = groups[i+1]
		}
	}
	for _, name := range t.optional {
		if value, given := query[name]; given {
			variables[name] = value
		}
	}
	return variables, true
}
