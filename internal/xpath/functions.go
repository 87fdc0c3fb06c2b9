package xpath

import (
	"math"
	"strings"
	"unicode/utf8"

	"github.com/beevik/etree"
)

// coreFunction is an entry of XPath's core library. One that takes zero or one
// arguments is given the context node when called with none.
type coreFunction struct {
	min, max   int
	result     valueType
	takesNodes bool
	run        func(call) Value
}

type call struct {
	ev    *evaluation
	focus focus
	args  []Value
}

func (c call) text(i int) string    { return String(c.args[i]) }
func (c call) number(i int) float64 { return Number(c.args[i]) }
func (c call) nodes() NodeSet       { return c.args[0].(NodeSet) }

var coreFunctions = map[string]coreFunction{
	"last":     {0, 0, typeNumber, false, func(c call) Value { return float64(c.focus.size) }},
	"position": {0, 0, typeNumber, false, func(c call) Value { return float64(c.focus.position) }},
	"count":    {1, 1, typeNumber, true, func(c call) Value { return float64(len(c.nodes())) }},
	// Only a DTD can make an attribute an ID.
	"id":            {1, 1, typeNodeSet, false, func(call) Value { return NodeSet(nil) }},
	"local-name":    {0, 1, typeString, true, ofFirstNode(localName)},
	"name":          {0, 1, typeString, true, ofFirstNode(qualifiedName)},
	"namespace-uri": {0, 1, typeString, true, ofFirstNode((*evaluation).namespaceURI)},

	"string":           {0, 1, typeString, false, func(c call) Value { return c.text(0) }},
	"concat":           {2, math.MaxInt, typeString, false, concat},
	"starts-with":      {2, 2, typeBoolean, false, func(c call) Value { return strings.HasPrefix(c.text(0), c.text(1)) }},
	"contains":         {2, 2, typeBoolean, false, func(c call) Value { return strings.Contains(c.text(0), c.text(1)) }},
	"substring-before": {2, 2, typeString, false, substringBefore},
	"substring-after":  {2, 2, typeString, false, substringAfter},
	"substring":        {2, 3, typeString, false, substring},
	"string-length":    {0, 1, typeNumber, false, func(c call) Value { return float64(utf8.RuneCountInString(c.text(0))) }},
	"normalize-space":  {0, 1, typeString, false, normalizeSpace},
	"translate":        {3, 3, typeString, false, translate},

	"boolean": {1, 1, typeBoolean, false, func(c call) Value { return Boolean(c.args[0]) }},
	"not":     {1, 1, typeBoolean, false, func(c call) Value { return !Boolean(c.args[0]) }},
	"true":    {0, 0, typeBoolean, false, func(call) Value { return true }},
	"false":   {0, 0, typeBoolean, false, func(call) Value { return false }},
	"lang":    {1, 1, typeBoolean, false, lang},

	"number":  {0, 1, typeNumber, false, func(c call) Value { return c.number(0) }},
	"sum":     {1, 1, typeNumber, true, sum},
	"floor":   {1, 1, typeNumber, false, func(c call) Value { return math.Floor(c.number(0)) }},
	"ceiling": {1, 1, typeNumber, false, func(c call) Value { return math.Ceil(c.number(0)) }},
	"round":   {1, 1, typeNumber, false, func(c call) Value { return round(c.number(0)) }},
}

func ofFirstNode(property func(*evaluation, Node) string) func(call) Value {
	return func(c call) Value {
		if nodes := c.nodes(); len(nodes) > 0 {
			return property(c.ev, nodes[0])
		}
		return ""
	}
}

func localName(_ *evaluation, n Node) string {
	_, local := n.name()
	return local
}

func qualifiedName(_ *evaluation, n Node) string { return qualify(n.name()) }

func qualify(prefix, local string) string {
	if prefix == "" {
		return local
	}
	return prefix + ":" + local
}

func concat(c call) Value {
	var b strings.Builder
	for i := range c.args {
		b.WriteString(c.text(i))
	}
	return b.String()
}

func substringBefore(c call) Value {
	if before, _, found := strings.Cut(c.text(0), c.text(1)); found {
		return before
	}
	return ""
}

func substringAfter(c call) Value {
	_, after, _ := strings.Cut(c.text(0), c.text(1))
	return after
}

// substring counts in floating point, as the rules for NaN and infinities require.
func substring(c call) Value {
	s, from, to := c.text(0), round(c.number(1)), math.Inf(1)
	if len(c.args) == 3 {
		to = from + round(c.number(2))
	}
	start, position := -1, 0.0
	for i := range s {
		position++
		inside := position >= from && position < to
		if inside && start < 0 {
			start = i
		} else if !inside && start >= 0 {
			return s[start:i]
		}
	}
	if start < 0 {
		return ""
	}
	return s[start:]
}

func normalizeSpace(c call) Value {
	isSpace := func(r rune) bool { return strings.ContainsRune(whitespace, r) }
	var text strings.Builder
	for word := range strings.FieldsFuncSeq(c.text(0), isSpace) {
		if text.Len() > 0 {
			text.WriteByte(' ')
		}
		text.WriteString(word)
	}
	return text.String()
}

func translate(c call) Value {
	to := []rune(c.text(2))
	replacements := map[rune]rune{}
	for i, r := range []rune(c.text(1)) {
		if _, taken := replacements[r]; taken {
			continue
		}
		replacements[r] = -1
		if i < len(to) {
			replacements[r] = to[i]
		}
	}
	return strings.Map(func(r rune) rune {
		if replacement, ok := replacements[r]; ok {
			return replacement
		}
		return r
	}, c.text(0))
}

func lang(c call) Value {
	context := c.ev.contextNode(c.focus)
	if len(context) == 0 || context[0].virtual {
		return false
	}
	e, ok := context[0].Token.(*etree.Element)
	if !ok {
		e = context[0].Token.Parent()
	}
	a := c.ev.inherit(e, "xml", "lang")
	return a != nil && strings.HasPrefix(strings.ToLower(a.Value)+"-", strings.ToLower(c.text(0))+"-")
}

func sum(c call) Value {
	total := 0.0
	for _, n := range c.nodes() {
		total += parseNumber(n.StringValue())
	}
	return total
}

// round takes halves upwards and keeps the sign of zero. Adding 0.5 first
// would itself round some numbers.
func round(n float64) float64 {
	whole := math.Floor(n)
	if n-whole >= 0.5 {
		whole++
	}
	return math.Copysign(whole, n)
}
