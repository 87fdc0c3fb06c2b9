package expr

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"strings"

	"github.com/esb/esb/core/internal/config"
)

// javaOnly is what Java's expressions have and Go's lack: look-around, atomic groups, back
// references, possessive quantifiers, and the intersection of classes.
var javaOnly = regexp.MustCompile(`\(\?(?:<?[=!]|>|[a-z]*[xdu])|\\[1-9kGZRhH]|[*+?}]\+|\\p\{(?:java|Is|In)`)

var javaToken = regexp.MustCompile(`\\.\{(?:Alpha|Digit|Alnum|Upper|Lower|Punct|Space|Blank|XDigit|Graph|Print|Cntrl)\}|\\u[0-9a-fA-F]{4}|\\.|.`)

// Regexp compiles a Java regular expression that must match a whole string. It runs in linear time.
func Regexp(source config.Value) *regexp.Regexp { return compileRegexp(source, `^(?:`, `)$`) }

// Search is [Regexp] for one that may match anywhere.
func Search(source config.Value) *regexp.Regexp { return compileRegexp(source, "", "") }

func compileRegexp(source config.Value, before, after string) *regexp.Regexp {
	// Spaces around a pattern are layout, unless they are all of it, or one is escaped.
	java := source.Trimmed()
	if java == "" || strings.HasSuffix(java, `\`) {
		java = source.Raw
	}
	text, nested := fromJava(java)
	// Alone first, or a stray parenthesis could pair with the one around it.
	_, err := syntax.Parse(text, syntax.Perl)
	var re *regexp.Regexp
	if err == nil {
		re, err = regexp.Compile(before + text + after)
	}
	switch bad, _ := errors.AsType[*syntax.Error](err); {
	case nested || err != nil && javaOnly.MatchString(source.Raw):
		source.Unsupported("%s uses look-around, a back reference, a nested class or another part of Java's syntax that is not supported; test the parts with nested filters, or with XPath", source.Name)
	case bad != nil:
		source.Invalid("%s is no regular expression: %s in %.40q", source.Name, bad.Code, bad.Expr)
	}
	return re
}

// fromJava respells classes and escapes. nested reports a class within a class, which Go would
// read as something else.
func fromJava(java string) (text string, nested bool) {
	inClass := false
	text = javaToken.ReplaceAllStringFunc(java, func(token string) string {
		switch {
		case token == "[":
			nested, inClass = nested || inClass, true
		case token == "]":
			inClass = false
		case len(token) > 3 && (token[1] == 'p' || token[1] == 'P') && token[0] == '\\':
			class := "[:" + map[byte]string{'P': "^"}[token[1]] + strings.ToLower(token[3:len(token)-1]) + ":]"
			if inClass {
				return class
			}
			return "[" + class + "]"
		case len(token) == 6 && strings.HasPrefix(token, `\u`):
			return `\x{` + token[2:] + `}`
		}
		return token
	})
	return text, nested
}
