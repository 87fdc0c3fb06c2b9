package main

import (
	"bytes"
	"math/rand/v2"
	"strconv"
)

const (
	payloadHead = `{"n":"`
	payloadMid  = `","text":"`
	payloadTail = `"}`
	digits      = 12
	minSize     = len(payloadHead) + digits + len(payloadMid) + len(payloadTail)
	maxSize     = 16 << 20
	// textStarts is how many different texts there are.
	textStarts = 1 << 20
)

// payloads makes JSON bodies of one size. Each follows from its number, so the backend checks
// every byte without keeping what was sent. The text is random, so that no store gains by compression.
type payloads struct {
	size int
	text []byte
}

func newPayloads(size int) payloads {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	random, text := rand.New(rand.NewPCG(1, 2)), make([]byte, textStarts+size)
	for i := range text {
		text[i] = letters[random.IntN(len(letters))]
	}
	return payloads{size: size, text: text}
}

func (p payloads) append(b []byte, n int) []byte {
	var room [20]byte
	number := strconv.AppendInt(room[:0], int64(n), 10)
	b = append(b, payloadHead...)
	b = append(append(b, "000000000000"[len(number):]...), number...)
	b = append(b, payloadMid...)
	b = append(b, p.text[n*7919%textStarts:][:p.size-minSize]...)
	return append(b, payloadTail...)
}

// number says which message body is, and whether it is unchanged. It writes over scratch.
func (p payloads) number(body, scratch []byte) (int, bool) {
	if len(body) != p.size {
		return 0, false
	}
	n, err := strconv.Atoi(string(body[len(payloadHead):][:digits]))
	return n, err == nil && n >= 0 && bytes.Equal(body, p.append(scratch[:0], n))
}
