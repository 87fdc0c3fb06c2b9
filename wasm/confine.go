package wasm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
)

const (
	header       = "\x00asm\x01\x00\x00\x00"
	tableSection = 4
	codeSection  = 10

	maxTables    = 4
	maxTableSize = 1 << 20
)

var errTruncated = errors.New("it is truncated; copy or build it again")

// confine returns a module that does the same, but cannot escape the limits in the two ways that
// wazero leaves open: by recursion that enters no loop, and by growing a table.
func confine(module []byte) ([]byte, error) {
	sections, isWasm := bytes.CutPrefix(module, []byte(header))
	switch {
	case len(module) == 0:
		return nil, errors.New("it is empty, so it is not a Wasm module")
	case strings.HasPrefix(header, string(module[:min(len(module), len(header)+1)])):
		return nil, errTruncated
	case !isWasm && bytes.HasPrefix(module, []byte(header[:4])):
		return nil, errors.New("it is a Wasm component or a later format; esb runs core modules")
	case !isWasm:
		return nil, errors.New("it is not a Wasm module")
	}
	out := append(make([]byte, 0, len(module)+len(module)/32), header...)
	for r := (reader{rest: sections}); len(r.rest) > 0; {
		id, content := r.byte(), r.sized()
		if r.short {
			return nil, errTruncated
		}
		var err error
		switch id {
		case tableSection:
			content, err = boundTables(content)
		case codeSection:
			content, err = checkTimeOnEntry(content)
		}
		if err != nil {
			return nil, err
		}
		out = append(binary.AppendUvarint(append(out, id), uint64(len(content))), content...)
	}
	return out, nil
}

// boundTables gives each table a maximum, since tables lie outside the guest's memory.
func boundTables(section []byte) ([]byte, error) {
	r := reader{rest: section}
	count := r.number()
	if count > maxTables {
		return nil, fmt.Errorf("it has %d tables, and the limit is %d", count, maxTables)
	}
	out := binary.AppendUvarint(nil, count)
	for range count {
		kind, hasMax, size, most := r.byte(), r.byte(), r.number(), uint64(maxTableSize)
		if hasMax == 1 {
			most = min(most, r.number())
		}
		if size > maxTableSize {
			return nil, fmt.Errorf("it has a table of %d entries, and the limit is %d", size, maxTableSize)
		}
		r.short = r.short || hasMax > 1
		out = binary.AppendUvarint(binary.AppendUvarint(append(out, kind, 1), size), most)
	}
	return out, r.end("table")
}

// checkTimeOnEntry starts each function that may call another with an empty loop. wazero looks at
// the deadline, and lets the host's collector run, only at the head of a loop.
func checkTimeOnEntry(section []byte) ([]byte, error) {
	const emptyLoop = "\x03\x40\x0b"
	r := reader{rest: section}
	count := r.number()
	out := binary.AppendUvarint(make([]byte, 0, len(section)+len(section)/16), count)
	for ; count > 0 && !r.short; count-- {
		body := r.sized()
		code := reader{rest: body}
		for locals := code.number(); locals > 0 && !code.short; locals-- {
			code.number()
			code.byte()
		}
		r.short = r.short || code.short
		check := ""
		if mayCall(code.rest) && !startsWithLoop(code) {
			check = emptyLoop
		}
		out = binary.AppendUvarint(out, uint64(len(body)+len(check)))
		out = append(append(append(out, body[:len(body)-len(code.rest)]...), check...), code.rest...)
	}
	return out, r.end("code")
}

// startsWithLoop spares a second check to most functions that Go compiles.
func startsWithLoop(code reader) bool {
	const block, loop, localSet, globalGet = 0x02, 0x03, 0x21, 0x23
	for {
		switch code.byte() {
		case loop:
			return true
		case block, localSet, globalGet:
			code.number()
		default:
			return false
		}
	}
}

// reader reads Wasm's binary format. Past the end it gives zeros, and notes that it fell short.
type reader struct {
	rest  []byte
	short bool
}

func (r *reader) take(n uint64) (taken []byte) {
	if n > uint64(len(r.rest)) {
		r.rest, r.short = nil, true
		return nil
	}
	taken, r.rest = r.rest[:n], r.rest[n:]
	return taken
}

func (r *reader) byte() byte {
	if b := r.take(1); b != nil {
		return b[0]
	}
	return 0
}

func (r *reader) number() uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		r.rest, r.short = nil, true
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *reader) sized() []byte { return r.take(r.number()) }

func (r *reader) end(section string) error {
	if r.short || len(r.rest) > 0 {
		return fmt.Errorf("it is not a valid Wasm module: its %s section is malformed", section)
	}
	return nil
}
