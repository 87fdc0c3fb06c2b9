package xpath

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// scanner reads tokens on demand, since only the parser knows whether * and
// div are names or operators. An error moves it to the end, which stops the parser.
type scanner struct {
	text string
	at   int
	err  *SyntaxError
}

func (s *scanner) fail(err *SyntaxError) {
	if s.err == nil {
		s.err = err
	}
	s.at = len(s.text)
}

func (s *scanner) failf(offset int, format string, args ...any) {
	s.fail(&SyntaxError{Offset: offset, Message: fmt.Sprintf(format, args...)})
}

func (s *scanner) unsupported(offset int, what string) {
	s.fail(&SyntaxError{Offset: offset, Message: what + " needs XPath 2 or later; only XPath 1.0 is supported", Unsupported: true})
}

// expected reports what should have come next.
func (s *scanner) expected(what string) {
	rest := s.rest()
	if rest == "" {
		s.failf(s.at, "expected %s, but the expression ends", what)
		return
	}
	_, size := utf8.DecodeRuneInString(rest)
	s.failf(s.at, "expected %s, but found %q", what, rest[:max(size, nameLength(rest))])
}

// rest skips space and returns what is left.
func (s *scanner) rest() string {
	rest := strings.TrimLeft(s.text[s.at:], whitespace)
	s.at = len(s.text) - len(rest)
	return rest
}

func (s *scanner) offset() int {
	s.rest()
	return s.at
}

// sees reports whether the symbol or whole word comes next.
func (s *scanner) sees(token string) bool {
	rest := s.rest()
	return strings.HasPrefix(rest, token) && (nameLength(token) == 0 || nameLength(rest) == len(token))
}

func (s *scanner) take(token string) bool {
	found := s.sees(token)
	if found {
		s.at += len(token)
	}
	return found
}

// quoted reads a string literal, if one comes next.
func (s *scanner) quoted() (string, bool) {
	rest := s.rest()
	if !s.sees("'") && !s.sees(`"`) {
		return "", false
	}
	value, _, closed := strings.Cut(rest[1:], rest[:1])
	if !closed {
		s.failf(s.at, "this string has no closing %s", rest[:1])
		return "", true
	}
	s.at += len(value) + 2
	return value, true
}

// peekName returns the name, prefix:name or prefix:* that comes next, and the text after it.
func (s *scanner) peekName() (prefix, local, after string) {
	rest := s.rest()
	n := nameLength(rest)
	local, after = rest[:n], rest[n:]
	if tail, ok := strings.CutPrefix(after, ":"); ok && n > 0 {
		if n = nameLength(tail); strings.HasPrefix(tail, "*") {
			n = 1
		}
		if n > 0 {
			prefix, local, after = local, tail[:n], tail[n:]
		}
	}
	return prefix, local, strings.TrimLeft(after, whitespace)
}

// skipTo moves on to after, which is the end of the text.
func (s *scanner) skipTo(after string) { s.at = len(s.text) - len(after) }

func nameLength(s string) int {
	if first, _ := utf8.DecodeRuneInString(s); first != '_' && !unicode.In(first, unicode.L, unicode.Nl) {
		return 0
	}
	return len(s) - len(strings.TrimLeftFunc(s, isNameRune))
}

func isNameRune(r rune) bool {
	return r == '_' || r == '-' || r == '.' || r == '·' || unicode.In(r, unicode.L, unicode.Nd, unicode.Nl, unicode.M)
}
