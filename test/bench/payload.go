package main

import (
	"bytes"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
)

const (
	digits  = 12
	minSize = 64
	maxSize = 16 << 20
	// textStarts is how many different texts there are.
	textStarts = 1 << 20
)

// shape is the form of a body: head, its number, mid, as many items as fit, lead, random text, tail.
type shape struct{ contentType, head, mid, item, lead, tail string }

var (
	// flat is mostly random text, so that no store gains by compression.
	flat = shape{contentType: "application/json", head: `{"n":"`, mid: `","text":"`, tail: `"}`}
	// The orders are mostly structure, which is what a parser pays for.
	jsonOrder = shape{"application/json", `{"n":"`, `","items":[`, `{"sku":"TEA-1042","quantity":2,"price":18.50},`, `{}],"kind":"retail","note":"`, `"}`}
	xmlOrder  = shape{
		"application/xml", `<order xmlns="urn:shop"><n>`, `</n>`,
		`<item><sku>TEA-1042</sku><quantity>2</quantity><price>18.50</price></item>`, `<kind>retail</kind><note>`, `</note></order>`,
	}
)

// payloads makes bodies of one shape and size. Each follows from its number, so the backend checks
// every byte without keeping what was sent.
type payloads struct {
	shape
	size int
	// middle is all that lies between the number and the text.
	middle, text []byte
	textSize     int
}

func newPayloads(s shape, size int) payloads {
	p := payloads{shape: s, middle: []byte(s.mid)}
	room := max(0, size-len(s.head)-digits-len(s.mid)-len(s.lead)-len(s.tail))
	for ; s.item != "" && room >= len(s.item); room -= len(s.item) {
		p.middle = append(p.middle, s.item...)
	}
	p.middle, p.textSize, p.text = append(p.middle, s.lead...), room, make([]byte, textStarts+room)
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	random := rand.New(rand.NewPCG(1, 2))
	for i := range p.text {
		p.text[i] = letters[random.IntN(len(letters))]
	}
	p.size = len(p.append(nil, 0))
	return p
}

func (p payloads) append(b []byte, n int) []byte {
	return append(append(p.appendStart(b, n), p.textOf(n)...), p.tail...)
}

// reader gives the same bytes as append, without a copy of the text.
func (p payloads) reader(n int) io.Reader {
	return io.MultiReader(bytes.NewReader(p.appendStart(nil, n)), bytes.NewReader(p.textOf(n)), strings.NewReader(p.tail))
}

func (p payloads) textOf(n int) []byte { return p.text[n*7919%textStarts:][:p.textSize] }

func (p payloads) appendStart(b []byte, n int) []byte {
	var room [20]byte
	number := strconv.AppendInt(room[:0], int64(n), 10)
	b = append(b, p.head...)
	b = append(append(b, "000000000000"[len(number):]...), number...)
	return append(b, p.middle...)
}

// number says which message body is, and whether it is unchanged. It writes over scratch.
func (p payloads) number(body, scratch []byte) (int, bool) {
	if len(body) != p.size {
		return 0, false
	}
	n, err := strconv.Atoi(string(body[len(p.head):][:digits]))
	return n, err == nil && n >= 0 && bytes.Equal(body, p.append(scratch[:0], n))
}
