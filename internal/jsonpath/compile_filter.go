package jsonpath

import (
	"errors"
	"maps"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/esb/esb/internal/jsontree"
)

const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

func (p *parser) either() condition {
	var parts []condition
	for more := true; more; more = p.token("||") {
		parts = append(parts, p.both())
	}
	return joined(parts, true)
}

func (p *parser) both() condition {
	var parts []condition
	for more := true; more; more = p.token("&&") {
		parts = append(parts, p.term())
	}
	return joined(parts, false)
}

func (p *parser) term() condition {
	defer p.enter()()
	if p.token("!") {
		return negated(p.term())
	}
	if p.token("(") {
		c := p.either()
		p.need(")")
		return c
	}
	return p.comparison()
}

func (p *parser) comparison() condition {
	left := p.side()
	p.skip()
	at := p.at
	name := p.run("=!<>~")
	if name == "" {
		name = strings.ToLower(p.run(letters))
	}
	if name == "" {
		if left.path == nil {
			p.expected("an operator such as ==")
		}
		return exists(left)
	}
	op := operators[name]
	if op == nil && name != "=~" {
		p.fail(at, "there is no operator %q; the operators are =~ %s", name, strings.Join(slices.Sorted(maps.Keys(operators)), " "))
	}
	right := p.side()
	switch {
	case name != "=~" && left.pattern == nil && right.pattern == nil:
		return compared(left, op, right)
	case name != "=~" || (left.pattern == nil) == (right.pattern == nil):
		p.fail(at, "=~ goes with one regular expression, as in @.name =~ /a.*/i")
	case left.pattern != nil:
		left, right = right, left
	}
	return matches(left, right.pattern)
}

func (p *parser) side() operand {
	if p.token("/") {
		return operand{pattern: p.pattern()}
	}
	return p.operand()
}

func (p *parser) operand() operand {
	if p.skip(); p.peek() == '$' || p.peek() == '@' {
		return operand{path: p.path(".[](),=!<>~&|" + spaces)}
	}
	return operand{literal: p.literal()}
}

// literal reads JSON in which strings may also have single quotes.
func (p *parser) literal() *jsontree.Value {
	p.skip()
	switch start, c := p.at, p.peek(); {
	case c == '\'' || c == '"':
		return &jsontree.Value{Kind: jsontree.String, Text: p.quoted()}
	case p.take("["):
		return p.container(jsontree.Array, "]")
	case p.take("{"):
		return p.container(jsontree.Object, "}")
	case p.take("true") || p.take("false"):
		return &jsontree.Value{Kind: jsontree.Bool, Text: p.text[start:p.at]}
	case p.take("null"):
		return &jsontree.Value{}
	default:
		text := p.run("+-.0123456789eE")
		if !numeral.MatchString(text) {
			p.at = start
			p.expected("a value: text in quotes, a number, true, false, null or a path that starts with @ or $")
			return nil
		}
		if v, err := jsontree.Parse([]byte(text)); err == nil {
			return v
		}
		// Forms such as 007 and .5 must not reach a result as they are.
		sign, digits, power := decimal(text)
		text = "0." + digits + "0E" + strconv.FormatInt(power, 10)
		if sign < 0 {
			text = "-" + text
		}
		return &jsontree.Value{Kind: jsontree.Number, Text: text}
	}
}

func (p *parser) container(kind jsontree.Kind, end string) *jsontree.Value {
	defer p.enter()()
	v := &jsontree.Value{Kind: kind}
	if p.token(end) {
		return v
	}
	for more := true; more; more = p.token(",") {
		if kind == jsontree.Array {
			v.Items = append(v.Items, p.literal())
			continue
		}
		name := p.quoted()
		p.need(":")
		v.Members = append(v.Members, jsontree.Member{Name: name, Value: p.literal()})
	}
	p.need(end)
	return v
}

func (p *parser) quoted() string {
	p.skip()
	start, quote := p.at, p.peek()
	if !p.take("'") && !p.take(`"`) {
		p.expected("a name in quotes")
		return ""
	}
	var text []byte
	for p.at < len(p.text) {
		if p.take(string(quote)) {
			return string(text)
		}
		if strings.HasPrefix(p.text[p.at:], `\u`) {
			text = append(text, p.codeUnits()...)
			continue
		}
		escaped := p.take(`\`)
		c := p.peek()
		if i := strings.IndexByte("bfnrt", c); escaped && i >= 0 {
			c = "\b\f\n\r\t"[i]
		}
		text = append(text, c)
		p.at = min(p.at+1, len(p.text))
	}
	p.fail(start, "the quote that opens here is not closed")
	return ""
}

// codeUnits reads adjacent \u escapes together, since two may make one character.
func (p *parser) codeUnits() string {
	var units []uint16
	for p.take(`\u`) {
		hex := p.text[p.at:min(p.at+4, len(p.text))]
		unit, err := strconv.ParseUint(hex, 16, 16)
		if err != nil || len(hex) < 4 {
			p.fail(p.at-2, `\u needs four hexadecimal digits`)
			break
		}
		p.at += 4
		units = append(units, uint16(unit))
	}
	return string(utf16.Decode(units))
}

// pattern reads what follows the opening '/'. The result matches whole strings.
func (p *parser) pattern() *regexp.Regexp {
	start := p.at
	for p.at < len(p.text) && p.peek() != '/' {
		p.take(`\`)
		p.at = min(p.at+1, len(p.text))
	}
	source := p.text[start:p.at]
	if !p.take("/") {
		p.fail(start-1, "the regular expression has no closing '/'")
	}
	flags, at := "", p.at
	for i, flag := range p.run(letters) {
		switch flag {
		case 'i', 'm', 's':
			flags += "(?" + string(flag) + ")"
		case 'x':
			source = uncommented(source)
		case 'u', 'd': // case is always folded by Unicode's rules, and only \n ends a line
		default:
			p.fail(at+i, "the flag %q is not supported; the flags are i, m, s, x, u and d", flag)
		}
	}
	// Checked alone first, so that a stray ')' cannot pair with the anchoring group.
	re, err := regexp.Compile(source)
	if err == nil {
		re, err = regexp.Compile(flags + `\A(?:` + source + `)\z`)
	}
	if bad, ok := errors.AsType[*syntax.Error](err); ok {
		p.fail(start, "bad regular expression: %s: %s", bad.Code, bad.Expr)
	}
	return re
}

// uncommented drops the white space and # comments that the x flag allows.
func uncommented(source string) string {
	var kept []byte
	for i := 0; i < len(source); i++ {
		switch c := source[i]; {
		case c == '\\' && i+1 < len(source):
			i++
			kept = append(kept, c, source[i])
		case c == '#':
			for i < len(source) && source[i] != '\n' {
				i++
			}
		case strings.IndexByte(spaces, c) < 0:
			kept = append(kept, c)
		}
	}
	return string(kept)
}
