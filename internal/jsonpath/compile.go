package jsonpath

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const spaces = " \t\r\n"

// Compile reads a path. The leading "$." may be left out, and a trailing dot is
// ignored, as in Synapse. Every error is a *SyntaxError.
func Compile(text string) (*Path, error) {
	if len(text) > MaxLength {
		return nil, &SyntaxError{MaxLength, fmt.Sprintf("the path is longer than %d bytes", MaxLength)}
	}
	p := parser{text: strings.TrimRight(text, spaces)}
	if !strings.HasSuffix(p.text, "..") {
		p.text = strings.TrimSuffix(p.text, ".")
	}
	if p.skip(); p.peek() == 0 {
		p.expected("a path such as $.name")
	}
	path := p.path(".[(" + spaces)
	if p.at < len(p.text) {
		if strings.IndexByte(spaces, p.peek()) >= 0 {
			p.fail(p.at, "a path cannot hold a space here; write a name with spaces as ['first name']")
		}
		p.expected("'.' or '['")
	}
	if p.err != nil {
		return nil, p.err
	}
	return path, nil
}

// parser keeps its first error and then behaves as if the text had ended.
type parser struct {
	text  string
	at    int
	depth int
	err   *SyntaxError
}

func (p *parser) fail(at int, format string, args ...any) {
	if p.err == nil {
		p.err = &SyntaxError{at, fmt.Sprintf(format, args...)}
	}
	p.at = len(p.text)
}

func (p *parser) expected(what string) {
	if p.at == len(p.text) {
		p.fail(p.at, "expected %s, but the path ends", what)
		return
	}
	r, _ := utf8.DecodeRuneInString(p.text[p.at:])
	p.fail(p.at, "expected %s, found %q", what, r)
}

func (p *parser) peek() byte {
	if p.at == len(p.text) {
		return 0
	}
	return p.text[p.at]
}

// run consumes and returns the bytes that are in the set.
func (p *parser) run(set string) string {
	start := p.at
	p.at = len(p.text) - len(strings.TrimLeft(p.text[start:], set))
	return p.text[start:p.at]
}

func (p *parser) skip() { p.run(spaces) }

func (p *parser) take(s string) bool {
	if !strings.HasPrefix(p.text[p.at:], s) {
		return false
	}
	p.at += len(s)
	return true
}

func (p *parser) token(s string) bool {
	p.skip()
	return p.take(s)
}

func (p *parser) need(s string) {
	if !p.token(s) {
		p.expected("'" + s + "'")
	}
}

// enter counts one level of nesting until the returned function is called.
func (p *parser) enter() (leave func()) {
	if p.depth++; p.depth > MaxNesting {
		p.fail(p.at, "the path is nested more than %d deep", MaxNesting)
	}
	return func() { p.depth-- }
}

// path reads steps for as long as they follow. A name ends at any of stops.
func (p *parser) path(stops string) *Path {
	var steps []step
	relative := p.take("@")
	// Without a $, the text reads as if it followed "$.".
	dotted := !relative && !p.take("$")
	for {
		if dotted && p.take(".") || p.take("..") {
			steps, dotted = append(steps, step{kind: byScan}), true
		} else if p.take(".") {
			dotted = true
		}
		switch {
		case p.take("["):
			steps = append(steps, p.bracket())
		case !dotted:
			return newPath(steps, relative)
		case p.take("*"):
			steps = append(steps, step{kind: byWildcard})
		default:
			steps = p.named(steps, relative, stops)
		}
		dotted = false
	}
}

// named adds the name or function call that follows a dot.
func (p *parser) named(steps []step, relative bool, stops string) []step {
	start := p.at
	for p.at < len(p.text) && strings.IndexByte(stops, p.text[p.at]) < 0 {
		p.at++
	}
	name := p.text[start:p.at]
	if name == "" {
		p.expected("a name, '*' or '['")
	}
	if !p.take("(") {
		return append(steps, step{kind: byName, names: []string{name}})
	}
	call := p.call(name, start)
	if len(steps) > 0 && steps[len(steps)-1].kind == byScan {
		p.fail(start, "a function cannot follow '..'; name what to look for first, as in $..price.sum()")
	}
	counts := name == "length" || name == "size"
	if len(steps) == 0 || steps[0].kind != byScan {
		return append(steps, call)
	}
	// After a leading deep scan a function takes all the matches together,
	// and length() counts what they hold.
	if counts {
		steps = append(steps, step{kind: byWildcard})
	}
	matches := step{kind: byFunction, function: firstArgument, args: []operand{{path: newPath(steps, relative)}}}
	return []step{matches, call}
}

func (p *parser) call(name string, start int) step {
	defer p.enter()()
	s := step{kind: byFunction, function: functions[name]}
	if s.function == nil {
		p.fail(start, "there is no function %q; the functions are %s", name, strings.Join(slices.Sorted(maps.Keys(functions)), ", "))
	}
	if !p.token(")") {
		for more := true; more; more = p.token(",") {
			s.args = append(s.args, p.operand())
		}
		p.need(")")
	}
	switch n := len(s.args); {
	case name == "index" && n != 1:
		p.fail(start, "index() takes one argument")
	case (name == "length" || name == "size") && n > 1:
		p.fail(start, "%s() takes at most one argument", name)
	case (name == "keys" || name == "first" || name == "last") && n > 0:
		p.fail(start, "%s() takes no arguments", name)
	}
	return s
}

// bracket reads what follows a '['.
func (p *parser) bracket() step {
	var s step
	switch p.skip(); p.peek() {
	case '*':
		p.at++
		s.kind = byWildcard
	case '?':
		p.at++
		p.need("(")
		s.kind, s.filter = byFilter, p.either()
		p.need(")")
	case '\'', '"':
		for more := true; more; more = p.token(",") {
			s.names = append(s.names, p.quoted())
		}
	default:
		s = p.positions()
	}
	p.need("]")
	return s
}

func (p *parser) positions() step {
	first := p.integer()
	if p.token(":") {
		s := step{kind: bySlice, from: first, to: p.integer()}
		if s.from == nil && s.to == nil {
			p.fail(p.at, "a slice needs a start or an end; [*] selects every item")
		}
		if at := p.at; p.token(":") {
			if by := p.integer(); by != nil && *by != 1 {
				p.fail(at, "a slice cannot have a step; list the indexes, as in [0,2,4]")
			}
		}
		return s
	}
	s := step{kind: byIndex}
	for i := first; i != nil; i = p.integer() {
		if s.indexes = append(s.indexes, *i); !p.token(",") {
			return s
		}
	}
	p.expected("an index, a name in quotes, '*' or a filter")
	return s
}

// integer returns nil if none follows.
func (p *parser) integer() *int {
	p.skip()
	start := p.at
	text := p.run("-0123456789")
	if text == "" {
		return nil
	}
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		p.fail(start, "%s is not a usable index", text)
	}
	return new(int(n))
}
