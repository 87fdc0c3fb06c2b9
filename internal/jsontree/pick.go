package jsontree

// Pick returns the value that a row of names leads to, or nil, without building a tree. It gives what
// the tree of [Parse] holds, in which the last of a repeated name counts. ok is false if Parse would
// refuse the text, and may be if the value is an array or an object, which only Parse builds.
func Pick(text []byte, names []string) (v *Value, ok bool) {
	p := parser{text: string(text)}
	v, ok = p.pick(names, 0)
	p.next()
	return v, ok && p.at == len(p.text)
}

func (p *parser) pick(names []string, depth int) (found *Value, ok bool) {
	c := p.next()
	switch {
	case len(names) == 0 && (c == '{' || c == '['):
		return nil, false
	case len(names) == 0:
		p.free = make([]Value, 1)
		v, err := p.value(depth)
		return v, err == nil
	case c != '{' || depth == MaxDepth:
		return nil, p.skip(depth)
	}
	p.at++
	if p.token('}') {
		return nil, true
	}
	for more := true; more; more = p.token(',') {
		name, ok := p.memberName()
		if ok && name == names[0] {
			found, ok = p.pick(names[1:], depth+1)
		} else if ok {
			ok = p.skip(depth + 1)
		}
		if !ok {
			return nil, false
		}
	}
	return found, p.take('}')
}

// memberName reads a name and the colon after it.
func (p *parser) memberName() (name string, ok bool) {
	if p.next() != '"' {
		return "", false
	}
	name, err := p.quoted()
	return name, err == nil && p.token(':')
}

// skip passes over a value, and reports whether it is well-formed.
func (p *parser) skip(depth int) bool {
	var err error
	switch c := p.next(); {
	case c == '"':
		_, err = p.quoted()
	case c == '-' || '0' <= c && c <= '9':
		_, err = p.number()
	case c == '{':
		return depth < MaxDepth && p.skipChildren('}', depth+1)
	case c == '[':
		return depth < MaxDepth && p.skipChildren(']', depth+1)
	default:
		return p.word("true") || p.word("false") || p.word("null")
	}
	return err == nil
}

func (p *parser) skipChildren(end byte, depth int) bool {
	p.at++
	if p.token(end) {
		return true
	}
	for more := true; more; more = p.token(',') {
		if end == '}' {
			if _, ok := p.memberName(); !ok {
				return false
			}
		}
		if !p.skip(depth) {
			return false
		}
	}
	return p.take(end)
}
