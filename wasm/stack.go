package wasm

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// wazero keeps a guest's call stack on the Go heap, lets it grow to 84 MB, and does not say when it
// grows. So the module is rewritten to count its own stack: each function that may call another
// moves to a new index, and a wrapper in its old place subtracts an estimate of its frame from a
// global, calls it, and adds the estimate back. When the global falls below zero, the wrapper asks
// the host for another stackStep.

const (
	maxStack  = 8 << 20
	stackStep = 256 << 10
	// moreStack, as both arguments of the import reply, is the wrapper's request. A new import would
	// renumber every function, and every plugin has reply, since it describes itself through it.
	moreStack = -1
)

// The sections of a module, and the instructions, that countStack uses.
const (
	typeSection     = 1
	importSection   = 2
	functionSection = 3
	globalSection   = 6

	opIf        = 0x04
	opEnd       = 0x0b
	opCall      = 0x10
	opLocalGet  = 0x20
	opGlobalGet = 0x23
	opGlobalSet = 0x24
	opConst     = 0x41
	opLess      = 0x48
	opAdd       = 0x6a
	noResult    = 0x40
	// zeroGlobal declares a mutable i32 that starts at 0.
	zeroGlobal = "\x7f\x01\x41\x00\x0b"
)

type section struct {
	id      byte
	content []byte
}

// countStack rewrites a module that [confine] has accepted. One that cannot be a plugin is returned
// as it is, for the compiler to refuse.
func countStack(module []byte) []byte {
	var sections []section
	content := map[byte][]byte{}
	for r := (reader{rest: module[len(header):]}); len(r.rest) > 0; {
		s := section{id: r.byte(), content: r.sized()}
		sections = append(sections, s)
		content[s.id] = s.content
	}
	imports, reply, found := findReply(content[importSection])
	if !found {
		return module
	}
	if content[globalSection] == nil {
		later := slices.IndexFunc(sections, func(s section) bool { return s.id > globalSection })
		if later < 0 {
			return module
		}
		sections = slices.Insert(sections, later, section{id: globalSection})
	}
	globals := reader{rest: content[globalSection]}
	w := wrapper{room: globals.number(), reply: reply}
	functions, code, ok := w.wrapAll(content, imports)
	if !ok {
		return module
	}

	out := append(make([]byte, 0, len(module)+len(module)/8), header...)
	for _, s := range sections {
		switch s.id {
		case functionSection:
			s.content = functions
		case codeSection:
			s.content = code
		case globalSection:
			s.content = slices.Concat(binary.AppendUvarint(nil, w.room+1), globals.rest, []byte(zeroGlobal))
		}
		out = appendSized(append(out, s.id), s.content)
	}
	return out
}

// findReply counts the imports and returns the index of esb.reply. esb provides only functions.
func findReply(section []byte) (imports, reply uint64, found bool) {
	r := reader{rest: section}
	imports = r.number()
	for i := range imports {
		from := string(r.sized())
		name := string(r.sized())
		isFunction := r.byte() == 0
		r.number()
		if r.short || !isFunction {
			return 0, 0, false
		}
		if from == "esb" && name == "reply" {
			reply = i
			found = true
		}
	}
	return imports, reply, found
}

// wrapper writes the functions that count the stack.
type wrapper struct {
	// room is the index of the global that holds the bytes left, and reply that of the import.
	room, reply uint64
}

// wrapAll returns the new function and code sections.
func (w wrapper) wrapAll(content map[byte][]byte, imports uint64) (functions, code []byte, ok bool) {
	params := paramCounts(content[typeSection])
	declared := reader{rest: content[functionSection]}
	bodies := reader{rest: content[codeSection]}
	count := declared.number()
	if count != bodies.number() {
		return nil, nil, false
	}
	types := slices.Clone(declared.rest)
	var inPlace, moved []byte
	total := count
	for range count {
		signature := declared.number()
		body := bodies.sized()
		if declared.short || bodies.short || signature >= uint64(len(params)) {
			return nil, nil, false
		}
		if !mayCall(body) {
			inPlace = appendSized(inPlace, body)
			continue
		}
		inPlace = appendSized(inPlace, w.body(imports+total, params[signature], frameSize(body, params[signature])))
		moved = appendSized(moved, body)
		types = binary.AppendUvarint(types, signature)
		total++
	}
	head := binary.AppendUvarint(nil, total)
	return slices.Concat(head, types), slices.Concat(head, inPlace, moved), true
}

// body is the code of the wrapper of one function.
func (w wrapper) body(function, params uint64, frame int32) []byte {
	code := []byte{0} // no locals
	code = w.appendAdd(code, -frame)
	code = binary.AppendUvarint(append(code, opGlobalGet), w.room)
	code = append(appendConst(code, 0), opLess, opIf, noResult)
	code = appendConst(appendConst(code, moreStack), moreStack)
	code = binary.AppendUvarint(append(code, opCall), w.reply)
	code = append(w.appendAdd(code, stackStep), opEnd)
	for i := range params {
		code = binary.AppendUvarint(append(code, opLocalGet), i)
	}
	code = binary.AppendUvarint(append(code, opCall), function)
	return append(w.appendAdd(code, frame), opEnd)
}

func (w wrapper) appendAdd(code []byte, n int32) []byte {
	code = binary.AppendUvarint(append(code, opGlobalGet), w.room)
	code = append(appendConst(code, n), opAdd, opGlobalSet)
	return binary.AppendUvarint(code, w.room)
}

// appendConst writes the constant in five bytes of signed LEB128, which hold any value.
func appendConst(code []byte, n int32) []byte {
	return append(code, opConst, byte(n)|0x80, byte(n>>7)|0x80, byte(n>>14)|0x80, byte(n>>21)|0x80, byte(n>>28)&0x7f)
}

func appendSized(out, content []byte) []byte {
	return append(binary.AppendUvarint(out, uint64(len(content))), content...)
}

// paramCounts returns the number of parameters of each type.
func paramCounts(section []byte) []uint64 {
	r := reader{rest: section}
	var counts []uint64
	for n := r.number(); n > 0 && !r.short; n-- {
		r.byte()
		counts = append(counts, uint64(len(r.sized())))
		r.sized()
	}
	return counts
}

// frameSize estimates the stack of a function and its wrapper: their return addresses and saved
// registers, a word for each variable, and more for longer code, which spills more values.
func frameSize(body []byte, params uint64) int32 {
	r := reader{rest: body}
	variables := params
	for groups := r.number(); groups > 0 && !r.short; groups-- {
		variables += min(r.number(), stackStep)
		r.byte()
	}
	return int32(min(96+8*variables+uint64(len(body))/16, stackStep))
}

// mayCall takes an operand that looks like a call for one, which costs only a needless check.
func mayCall(code []byte) bool {
	const opCallIndirect = 0x11
	return bytes.IndexByte(code, opCall) >= 0 || bytes.IndexByte(code, opCallIndirect) >= 0
}
