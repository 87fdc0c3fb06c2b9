package jsontree

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"
)

// MaxDepth is how many arrays and objects may lie inside one another.
const MaxDepth = 512

// Parse reads exactly one value of strict JSON. An error gives the offset in
// bytes, from 0, of the first thing that is wrong. The tree does not refer to text
// that is given as bytes.
func Parse[T string | []byte](text T) (*Value, error) {
	p := parser{text: string(text), items: make([]*Value, 0, 16), members: make([]Member, 0, 32)}
	v, err := p.value(0)
	if err != nil {
		return nil, err
	}
	if p.next(); p.at < len(p.text) {
		return nil, p.expected("nothing after the value")
	}
	return v, nil
}

// parser is our own because json.Decoder's tokens cost about four times the CPU to route a message of 10 KB.
type parser struct {
	text string
	at   int
	free []Value // values are allocated in batches, since allocation is most of the cost

	// The children of the containers still open, so that each gets a slice of the exact size.
	items   []*Value
	members []Member
}

func (p *parser) fail(message string) error {
	return fmt.Errorf("invalid JSON at offset %d: %s", p.at, message)
}

func (p *parser) expected(what string) error {
	if p.at >= len(p.text) {
		return p.fail("expected " + what + ", but the text ends")
	}
	r, _ := utf8.DecodeRuneInString(p.text[p.at:])
	return p.fail(fmt.Sprintf("expected %s, found %q", what, r))
}

// next skips white space and returns the byte after it, or 0 at the end.
func (p *parser) next() byte {
	for ; p.at < len(p.text); p.at++ {
		if c := p.text[p.at]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

func (p *parser) take(c byte) bool {
	if p.at < len(p.text) && p.text[p.at] == c {
		p.at++
		return true
	}
	return false
}

func (p *parser) token(c byte) bool { return p.next() == c && p.take(c) }

func (p *parser) value(depth int) (*Value, error) {
	if len(p.free) == 0 {
		p.free = make([]Value, min(1+(len(p.text)-p.at)/16, 64))
	}
	v := &p.free[0]
	p.free = p.free[1:]
	var err error
	switch c := p.next(); {
	case c == '"':
		v.Kind = String
		v.Text, err = p.quoted()
	case c == '-' || '0' <= c && c <= '9':
		v.Kind = Number
		v.Text, err = p.number()
	case (c == '{' || c == '[') && depth == MaxDepth:
		err = p.fail(fmt.Sprintf("arrays and objects are nested more than %d deep", MaxDepth))
	case c == '{':
		err = p.object(v, depth+1)
	case c == '[':
		err = p.array(v, depth+1)
	case p.word("true"):
		v.Kind, v.Text = Bool, "true"
	case p.word("false"):
		v.Kind, v.Text = Bool, "false"
	case p.word("null"):
	default:
		err = p.expected("a value")
	}
	return v, err
}

func (p *parser) word(w string) bool {
	if !strings.HasPrefix(p.text[p.at:], w) {
		return false
	}
	p.at += len(w)
	return true
}

func (p *parser) array(v *Value, depth int) error {
	v.Kind = Array
	p.at++
	if p.token(']') {
		return nil
	}
	first := len(p.items)
	for more := true; more; more = p.token(',') {
		item, err := p.value(depth)
		if err != nil {
			return err
		}
		p.items = append(p.items, item)
	}
	if !p.take(']') {
		return p.expected("',' or ']'")
	}
	v.Items = append(v.Items, p.items[first:]...)
	p.items = p.items[:first]
	return nil
}

func (p *parser) object(v *Value, depth int) error {
	v.Kind = Object
	p.at++
	if p.token('}') {
		return nil
	}
	first := len(p.members)
	for more := true; more; more = p.token(',') {
		if p.next() != '"' {
			return p.expected("a name in double quotes")
		}
		name, err := p.quoted()
		if err != nil {
			return err
		}
		if !p.token(':') {
			return p.expected("':'")
		}
		value, err := p.value(depth)
		if err != nil {
			return err
		}
		p.members = append(p.members, Member{name, value})
	}
	if !p.take('}') {
		return p.expected("',' or '}'")
	}
	v.Members = append(v.Members, p.members[first:]...)
	p.members = p.members[:first]
	return nil
}

func (p *parser) number() (string, error) {
	start := p.at
	p.take('-')
	ok := p.take('0') || p.digits()
	if ok && p.take('.') {
		ok = p.digits()
	}
	if ok && (p.take('e') || p.take('E')) {
		_ = p.take('+') || p.take('-')
		ok = p.digits()
	}
	if !ok {
		return "", p.expected("a digit")
	}
	return p.text[start:p.at], nil
}

func (p *parser) digits() bool {
	start := p.at
	for p.at < len(p.text) && p.text[p.at]-'0' <= 9 {
		p.at++
	}
	return p.at > start
}

func (p *parser) quoted() (string, error) {
	text, start, escaped := p.text, p.at, false
	for i := start + 1; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			p.at = i + 1
			if escaped {
				return p.unescape(start)
			}
			return text[start+1 : i], nil
		case c == '\\':
			escaped = true
			i++
		case c < ' ':
			p.at = i
			return "", p.fail(fmt.Sprintf("%q must be escaped inside a string", c))
		case c >= utf8.RuneSelf:
			_, size := utf8.DecodeRuneInString(text[i:])
			if size == 1 {
				p.at = i
				return "", p.fail("the text is not UTF-8")
			}
			i += size - 1
		}
	}
	return "", p.fail("the string that starts here has no closing quote")
}

func (p *parser) unescape(start int) (string, error) {
	var text string
	if err := json.Unmarshal([]byte(p.text[start:p.at]), &text); err != nil {
		p.at = start
		return "", p.fail("in the string that starts here, " + err.Error())
	}
	return text, nil
}
