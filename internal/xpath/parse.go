package xpath

import (
	"fmt"
	"slices"
	"strings"
)

type parser struct {
	scanner
	scope        Scope
	nesting      int
	scopeCalls   int // how many variables and functions of the Scope have been read
	inPredicate  bool
	usesPosition bool // the predicate being read calls position() or last()
}

// precedence lists the binary operators, loosest first.
var precedence = [][]struct {
	token string
	op    operator
}{
	{{"or", opOr}},
	{{"and", opAnd}},
	{{"=", opEqual}, {"!=", opNotEqual}},
	{{"<=", opLessOrEqual}, {"<", opLess}, {">=", opGreaterOrEqual}, {">", opGreater}},
	{{"+", opAdd}, {"-", opSubtract}},
	{{"*", opMultiply}, {"div", opDivide}, {"mod", opModulo}},
}

// Words of later XPath versions, recognised so that the error can name the cause.
var (
	laterOperators = strings.Fields("eq ne lt le gt ge is to idiv union intersect except instance treat cast castable")
	laterBinders   = strings.Fields("for some every let")
	laterNodeTypes = strings.Fields("element attribute document-node schema-element schema-attribute")
)

func (p *parser) whole() expr {
	if len(p.text) > MaxLength {
		p.failf(MaxLength, "the expression is longer than the limit of %d bytes", MaxLength)
	}
	e := p.binary(0)
	if p.rest() != "" {
		p.unexpected("an operator or the end of the expression")
	}
	return e
}

// unexpected reports what stands after a complete operand.
func (p *parser) unexpected(wanted string) {
	if _, word, _ := p.peekName(); slices.Contains(laterOperators, word) {
		p.unsupported(p.at, "the operator "+word)
	}
	p.expected(wanted)
}

func (p *parser) closing(token string) {
	if !p.take(token) {
		p.unexpected(fmt.Sprintf("%q", token))
	}
}

func (p *parser) nested() expr {
	if p.nesting == MaxNesting {
		p.failf(p.at, "the expression is nested deeper than the limit of %d levels", MaxNesting)
	}
	p.nesting++
	e := p.binary(0)
	p.nesting--
	return e
}

func (p *parser) binary(level int) expr {
	if level == len(precedence) {
		return p.unary()
	}
	left := p.binary(level + 1)
	for {
		op, found := p.operator(level)
		if !found {
			return left
		}
		right := p.binary(level + 1)
		if op == opOr || op == opAnd {
			readAsBoolean(left)
			readAsBoolean(right)
		}
		left = &binary{op, left, right}
	}
}

func (p *parser) operator(level int) (operator, bool) {
	for _, candidate := range precedence[level] {
		if p.take(candidate.token) {
			return candidate.op, true
		}
	}
	return 0, false
}

func readAsBoolean(e expr) {
	if p, ok := e.(*path); ok {
		p.anyNode = true
	}
}

func (p *parser) unary() expr {
	sign, signed := 1.0, false
	for p.take("-") {
		sign, signed = -sign, true
	}
	e := p.union()
	if signed {
		return &binary{opMultiply, literal{sign}, e}
	}
	return e
}

func (p *parser) union() expr {
	at := p.offset()
	left := p.path()
	for p.take("|") {
		if p.sees("|") {
			p.unsupported(p.at, "the operator ||")
		}
		p.requireNodes(left, at, "|")
		at = p.offset()
		right := p.path()
		p.requireNodes(right, at, "|")
		left = &binary{opUnion, left, right}
	}
	return left
}

func (p *parser) requireNodes(e expr, at int, user string) {
	if t := typeOf(e); t != typeNodeSet && t != typeUnknown {
		p.failf(at, "%s", needsNodes(user, t))
	}
}

func (p *parser) path() expr {
	at := p.offset()
	result := &path{repeated: p.inPredicate}
	switch start := p.primary(); {
	case start != nil:
		if !p.sees("[") && !p.sees("/") {
			return start
		}
		p.requireNodes(start, at, "a path or predicate")
		result.start = start
		before := p.scopeCalls
		defer func() { result.varies = p.scopeCalls > before }()
		for p.take("[") {
			predicate, _ := p.predicate()
			result.filters = append(result.filters, predicate)
		}
	case p.sees("/"):
		result.absolute = true
		next := strings.TrimLeft(p.rest()[1:], whitespace)
		if nameLength(next) == 0 && (next == "" || !strings.Contains("/.@*", next[:1])) {
			p.take("/")
			return result
		}
	default:
		result.addStep(p.step("a value or a path"))
	}
	for {
		if p.take("//") {
			result.addStep(newStep(axisDescendantOrSelf, nodeTest{}))
		} else if !p.take("/") {
			return result
		}
		if p.sees("(") {
			p.unsupported(p.at, "a step in parentheses")
		}
		result.addStep(p.step("a name"))
	}
}

func (p *parser) step(wanted string) step {
	s := newStep(axisChild, nodeTest{})
	if p.take("..") {
		s.axis = axisParent
	} else if p.take(".") {
		s.axis = axisSelf
	} else {
		if p.take("@") {
			s.axis, wanted = axisAttribute, "an attribute's name"
		} else if prefix, name, after := p.peekName(); name != "" && strings.HasPrefix(after, "::") {
			a, known := axes[qualify(prefix, name)]
			s.axis, wanted = a, "a name"
			at := p.at
			p.skipTo(after[2:])
			if !known {
				p.failf(at, "there is no axis %s", qualify(prefix, name))
			}
		}
		s.test = p.nodeTest(wanted)
	}
	// The grammar has no predicate after . or .., but Synapse's engine takes one.
	for p.take("[") {
		s.addPredicate(p.predicate())
	}
	return s
}

func (p *parser) nodeTest(wanted string) nodeTest {
	at := p.offset()
	if p.sees("*:") {
		p.unsupported(at, "*:name, which is *[local-name()='name'] in XPath 1.0,")
	}
	if p.take("*") {
		return nodeTest{kind: testWildcard}
	}
	prefix, local, after := p.peekName()
	if local == "" {
		p.expected(wanted)
		return nodeTest{}
	}
	p.skipTo(after)
	if p.take("(") {
		kind, known := nodeTypes[qualify(prefix, local)]
		if !known {
			p.unsupported(at, qualify(prefix, local)+"() as a step of a path")
		}
		test := nodeTest{kind: kind}
		if kind == testInstruction {
			if target, ok := p.quoted(); ok {
				test = nodeTest{kind: testNamedInstruction, local: target}
			}
		}
		p.closing(")")
		return test
	}
	return nodeTest{kind: testName, uri: p.namespace(prefix, at), local: strings.TrimSuffix(local, "*")}
}

func (p *parser) namespace(prefix string, at int) string {
	switch prefix {
	case "":
		return ""
	case "xml":
		return xmlNamespace
	}
	if p.scope.Namespace != nil {
		if uri, ok := p.scope.Namespace(prefix); ok {
			return uri
		}
	}
	p.failf(at, "the prefix %s is not declared; add xmlns:%[1]s with its namespace", prefix)
	return ""
}

// predicate reads on from "[", and reports whether the outcome may depend on position.
func (p *parser) predicate() (e expr, positional bool) {
	inPredicate, usesPosition := p.inPredicate, p.usesPosition
	p.inPredicate, p.usesPosition = true, false
	e = p.nested()
	p.closing("]")
	readAsBoolean(e)
	positional = p.usesPosition || typeOf(e) == typeNumber || typeOf(e) == typeUnknown
	p.inPredicate, p.usesPosition = inPredicate, usesPosition
	return e, positional
}

// primary returns nil where a location path begins instead.
func (p *parser) primary() expr {
	at := p.offset()
	if value, ok := p.quoted(); ok {
		return literal{value}
	}
	if n := numberLength(p.rest()); n > 0 {
		p.at += n
		if tail := p.text[p.at:]; len(tail) > 1 && strings.Contains("eE", tail[:1]) && strings.Contains("+-0123456789", tail[1:2]) {
			p.unsupported(at, "a number with an exponent")
		}
		return literal{parseNumber(p.text[at : at+n])}
	}
	if p.take("$") {
		return p.variable(at)
	}
	if p.take("(") {
		e := p.nested()
		if p.sees(",") {
			p.unsupported(at, "a sequence in parentheses")
		}
		p.closing(")")
		return e
	}
	prefix, name, after := p.peekName()
	written := qualify(prefix, name)
	if strings.HasPrefix(after, "$") && slices.Contains(laterBinders, written) {
		p.unsupported(at, fmt.Sprintf("%q", written))
	}
	if _, isType := nodeTypes[written]; isType || !strings.HasPrefix(after, "(") || slices.Contains(laterNodeTypes, written) {
		return nil
	}
	p.skipTo(after[1:])
	if written == "if" {
		p.unsupported(at, "if/then/else")
	}
	var args []expr
	var texts []string
	if !p.take(")") {
		for more := true; more; more = p.take(",") {
			from := p.offset()
			args = append(args, p.nested())
			texts = append(texts, strings.TrimSpace(p.text[from:max(from, p.at)]))
		}
		p.closing(")")
	}
	if function, ok := coreFunctions[name]; ok && (prefix == "" || prefix == "fn") {
		return p.coreCall(at, &coreCall{function, name, args})
	}
	for i, arg := range args {
		args[i] = p.written(arg)
	}
	c := &scopeCall{name: written + "()", args: args}
	var err error
	if p.err == nil && p.scope.Function != nil {
		c.run, err = p.scope.Function(prefix, name, len(args))
	}
	if c.run != nil && p.scope.Called != nil {
		p.scope.Called(name, texts)
	}
	return p.resolved(at, c, "function", err)
}

// variable reads on from "$". Property names may hold colons and begin with a digit.
func (p *parser) variable(at int) expr {
	rest := p.text[p.at:]
	after := strings.TrimLeftFunc(rest, func(r rune) bool { return r == ':' || isNameRune(r) })
	written := rest[:len(rest)-len(after)]
	p.skipTo(after)
	prefix, name, prefixed := strings.Cut(written, ":")
	if !prefixed {
		prefix, name = "", written
	}
	if name == "" || nameLength(written) == 0 {
		p.failf(at, "expected a variable's name after $, as in $body or $ctx:name")
	}
	c := &scopeCall{name: "$" + written}
	var err error
	if p.err == nil && p.scope.Variable != nil {
		c.run, err = p.scope.Variable(prefix, name)
	}
	return p.resolved(at, c, "variable", err)
}

func (p *parser) resolved(at int, c *scopeCall, kind string, err error) expr {
	p.scopeCalls++
	if err != nil {
		p.fail(&SyntaxError{Offset: at, Message: err.Error(), cause: err})
	} else if c.run == nil {
		p.failf(at, "there is no %s %s", kind, c.name)
	}
	return c
}

func (p *parser) coreCall(at int, c *coreCall) expr {
	if n := len(c.args); n < c.min || n > c.max {
		wanted := fmt.Sprintf("%d arguments", c.min)
		switch {
		case c.max > c.min+1:
			wanted = "at least " + wanted
		case c.max > c.min:
			wanted = fmt.Sprintf("%d or %d arguments", c.min, c.max)
		case c.min == 1:
			wanted = "1 argument"
		}
		p.failf(at, "%s() takes %s, not %d", c.name, wanted, n)
		return c
	}
	if len(c.args) == 0 && c.max == 1 {
		c.args = []expr{&path{}}
	}
	if c.takesNodes {
		p.requireNodes(c.args[0], at, c.name+"()")
	}
	switch c.name {
	case "position", "last":
		p.usesPosition = true
	case "not", "boolean":
		readAsBoolean(c.args[0])
	}
	p.replace(c)
	return c
}
