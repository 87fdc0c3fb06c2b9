package main

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	onePoisonIn = 1000
	oneLargeIn  = 2000
	numberForm  = "%d-%d\n"
	// In a lane that defers, the backend refuses some messages for a while.
	oneRefusedIn   = 5
	longestRefusal = time.Second
	// keysPerClient shares no factor with a number of lanes, so that each lane has every key.
	keysPerClient = 17
)

// number names a message: its client's nth.
type number struct{ client, n int }

func (m number) String() string { return fmt.Sprintf("%d-%d", m.client, m.n) }

func (m number) key() string { return fmt.Sprintf("%d/%d", m.client, m.n%keysPerClient) }

func (m number) random(seed uint64) *rand.Rand {
	return rand.New(rand.NewPCG(seed, uint64(m.client)<<40|uint64(m.n))) //nolint:gosec // seeded on purpose
}

// poison messages are refused by the backend for good.
func (m number) poison(seed uint64) bool { return m.random(seed).IntN(onePoisonIn) == 0 }

// refusal is how long after its first attempt the backend takes a message of a lane that defers.
func (m number) refusal(seed uint64) time.Duration {
	random := m.random(seed + 2)
	if random.IntN(oneRefusedIn) != 0 {
		return 0
	}
	return time.Duration(random.Int64N(int64(longestRefusal)))
}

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
