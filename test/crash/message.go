package main

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
)

// Each client's messages go in turn to two stores. One is delivered in order, and one by many workers.
const (
	ordered = iota
	parallel
	lanes
)

var (
	laneNames   = [lanes]string{"ordered", "parallel"}
	laneWorkers = [lanes]int{1, 16}
)

const (
	onePoisonIn = 1000
	oneLargeIn  = 2000
	numberForm  = "%d-%d\n"
)

// number names a message: its client's nth.
type number struct{ client, n int }

func (m number) String() string { return fmt.Sprintf("%d-%d", m.client, m.n) }

func (m number) lane() int { return m.n % lanes }

func (m number) random(seed uint64) *rand.Rand {
	return rand.New(rand.NewPCG(seed, uint64(m.client)<<40|uint64(m.n))) //nolint:gosec // seeded on purpose
}

// poison messages are refused by the backend for good.
func (m number) poison(seed uint64) bool { return m.random(seed).IntN(onePoisonIn) == 0 }

// body is the number on a line, and then bytes that follow from it.
func (m number) body(seed uint64) []byte {
	random := m.random(seed + 1)
	words := random.IntN(256)
	if random.IntN(oneLargeIn) == 0 {
		words *= 256
	}
	body := fmt.Appendf(make([]byte, 0, 16+8*words), numberForm, m.client, m.n)
	for range words {
		body = binary.LittleEndian.AppendUint64(body, random.Uint64())
	}
	return body
}

func numberOf(body []byte) (m number, err error) {
	_, err = fmt.Sscanf(string(body[:min(len(body), 24)]), numberForm, &m.client, &m.n)
	return m, err
}
