package badger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/esb/esb/sdk"
)

// numbered returns a record whose body follows from its number and size.
func numbered(n, size int) *sdk.Record {
	word := fmt.Appendf(nil, "<%d>", n)
	return &sdk.Record{ID: strconv.Itoa(n), Body: bytes.Repeat(word, size/len(word)+1)[:size]}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tryOpen(dir, name string) (*store, error) {
	s, err := Plugin().OpenStore(context.Background(), sdk.StoreConfig{Name: name, Dir: dir, Logger: slog.Default()})
	if err != nil {
		return nil, err
	}
	return s.(*store), nil
}

func open(t testing.TB, dir string) *store {
	t.Helper()
	s, err := tryOpen(dir, "orders")
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func fill(t testing.TB, s *store, from, to, size int) {
	t.Helper()
	for from < to {
		var records []*sdk.Record
		for ; from < to && len(records) < 3000; from++ {
			records = append(records, numbered(from, size))
		}
		check(t, errors.Join(s.Append(t.Context(), records)...))
	}
}

func consume(t testing.TB, s *store) sdk.Consumer {
	t.Helper()
	return consumeOf(t, s, sdk.TakesQueued)
}

func consumeOf(t testing.TB, s *store, takes sdk.Takes) sdk.Consumer {
	t.Helper()
	c, err := s.Consume(t.Context(), sdk.ConsumerConfig{Takes: takes})
	check(t, err)
	return c
}

func deferral(l sdk.Lease, attempts string, wait sdk.Wait) sdk.Deferral {
	return sdk.Deferral{LeaseAttempts: sdk.LeaseAttempts{Receipt: l.Receipt, Attempts: attempts}, Wait: wait}
}

func deferAll(t testing.TB, c sdk.Consumer, leases []sdk.Lease, attempts string, wait sdk.Wait) {
	t.Helper()
	for some := range slices.Chunk(leases, sdk.MaxDeferrals) {
		var deferrals []sdk.Deferral
		for _, l := range some {
			deferrals = append(deferrals, deferral(l, attempts, wait))
		}
		check(t, c.(sdk.DeferringConsumer).Defer(t.Context(), deferrals))
	}
}

func saveAttempts(t testing.TB, c sdk.Consumer, l sdk.Lease, attempts string) {
	t.Helper()
	check(t, c.(sdk.DeferringConsumer).SaveAttempts(t.Context(), []sdk.LeaseAttempts{{Receipt: l.Receipt, Attempts: attempts}}))
}

func receive(t testing.TB, c sdk.Consumer, n int) (leases []sdk.Lease) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for len(leases) < n {
		more, err := c.Receive(ctx, n-len(leases))
		check(t, err)
		leases = append(leases, more...)
	}
	return leases
}

func receipts(leases []sdk.Lease) (all []sdk.Receipt) {
	for _, l := range leases {
		all = append(all, l.Receipt)
	}
	return all
}

// count also works on a damaged store, whose own Count fails.
func count(t testing.TB, s *store) int {
	t.Helper()
	depth, err := s.Handle.Count(t.Context())
	check(t, err)
	return int(depth.Messages)
}

// numberOf checks that a lease is whole.
func numberOf(t testing.TB, l sdk.Lease) int {
	t.Helper()
	check(t, l.Unreadable)
	n, err := strconv.Atoi(l.Record.ID)
	check(t, err)
	if r := numbered(n, len(l.Record.Body)); !bytes.Equal(r.Body, l.Record.Body) || len(r.Body) == 0 {
		t.Fatalf("record %d has another body", n)
	}
	return n
}

// drain acknowledges all, and returns the numbers in their order.
func drain(t testing.TB, s *store) (numbers []int) {
	t.Helper()
	c := consume(t, s)
	defer c.Close()
	for n := count(t, s); n > 0; n = count(t, s) {
		leases := receive(t, c, min(n, 2000))
		for _, l := range leases {
			numbers = append(numbers, numberOf(t, l))
		}
		check(t, c.Ack(t.Context(), receipts(leases)))
	}
	return numbers
}

func wantRange(t testing.TB, got []int, from, to int) {
	t.Helper()
	for i, n := range got {
		if n != from+i {
			t.Fatalf("record %d stands where %d should", n, from+i)
		}
	}
	if len(got) != to-from {
		t.Fatalf("%d records; want %d", len(got), to-from)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func used(t testing.TB, s *store) int64 {
	t.Helper()
	u, err := s.partition.db.disk.survey()
	check(t, err)
	return u.total
}

func files(t testing.TB, dir, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	check(t, err)
	return paths
}

// childDir is set in a process that runs one test's other half.
var childDir = os.Getenv("BADGER_TEST_DIR")

// child returns a command that runs the calling test again with childDir set, under a wrapper if any.
func child(t *testing.T, dir string, wrapper ...string) *exec.Cmd {
	args := append(wrapper, os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=5m")
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Env = append(os.Environ(), "BADGER_TEST_DIR="+dir)
	return cmd
}

// snapshot returns a checksum of each file.
func snapshot(t testing.TB, dir string) map[string]uint32 {
	t.Helper()
	all := map[string]uint32{}
	for _, path := range files(t, dir, "*") {
		data, err := os.ReadFile(path)
		check(t, err)
		all[path] = crc32.ChecksumIEEE(data)
	}
	return all
}

// largest returns the file that matches and takes the most space.
func largest(t testing.TB, dir, pattern string) (path string) {
	t.Helper()
	most := int64(-1)
	for _, one := range files(t, dir, pattern) {
		info, err := os.Stat(one)
		check(t, err)
		if size := min(info.Size(), info.Sys().(*syscall.Stat_t).Blocks*512); size > most {
			most, path = size, one
		}
	}
	return path
}
