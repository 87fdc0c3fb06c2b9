package budget

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

func zeros(n int) io.Reader { return bytes.NewReader(make([]byte, n)) }

// trickle gives its bytes in pieces, and calls before ahead of each.
type trickle struct {
	rest   []byte
	piece  func() int
	before func()
}

func (r *trickle) Read(p []byte) (int, error) {
	r.before()
	if len(r.rest) == 0 {
		return 0, io.EOF
	}
	n := copy(p, r.rest[:min(len(r.rest), r.piece())])
	r.rest = r.rest[n:]
	return n, nil
}

func TestABodyIsChargedForTheBytesThatHaveCome(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		a := newTestAccount()
		sent := make([]byte, random.IntN(1<<random.IntN(22)))
		for i := 0; i < len(sent); i += 97 {
			sent[i] = byte(random.Uint32())
		}
		length := int64(-1)
		if seed%2 == 0 {
			length = int64(len(sent))
		}
		r := &trickle{rest: sent, piece: func() int { return 1 + random.IntN(100_000) }}
		r.before = func() {
			come := int64(len(sent) - len(r.rest))
			if inUse := a.Stats().InUse; inUse < come || inUse > max(2*come+1, firstIfAnnounced)+requestOverhead {
				t.Fatalf("seed %d: %d bytes are charged for %d that have come", seed, inUse, come)
			}
		}
		got, err := a.NewClaim().ReadRequest(t.Context(), r, length)
		if err != nil || !bytes.Equal(got, sent) {
			t.Fatalf("seed %d: read %d of %d bytes, with %v", seed, len(got), len(sent), err)
		}
	}
}

func TestTheEndsOfABody(t *testing.T) {
	broken := errors.New("broken")
	for name, c := range map[string]struct {
		r      io.Reader
		length int64
		read   int
		err    error
	}{
		"empty":                  {zeros(0), 0, 0, nil},
		"the largest":            {iotest.DataErrReader(zeros(2 * mib)), 2 * mib, 2 * mib, nil},
		"the largest, in chunks": {iotest.DataErrReader(zeros(2 * mib)), -1, 2 * mib, nil},
		"announced as too long":  {zeros(0), 2*mib + 1, 0, ErrLongBody},
		"too long, in chunks":    {zeros(2*mib + 1), -1, 2 * mib, ErrLongBody},
		"shorter than announced": {zeros(5), 6, 5, io.ErrUnexpectedEOF},
		"cut off":                {io.MultiReader(zeros(5), iotest.ErrReader(broken)), -1, 5, broken},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := newTestAccount().NewClaim().ReadReply(t.Context(), c.r, c.length)
			if len(got) != c.read || !errors.Is(err, c.err) {
				t.Errorf("read %d bytes, with %v", len(got), err)
			}
		})
	}
}

func TestRequestsAreRefusedFirstAndRepliesLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newTestAccount()
		fits := func(work func(*Claim) error) bool {
			c := a.NewClaim()
			defer c.Release()
			return work(c) == nil
		}
		request := func(size int) func(*Claim) error {
			return func(c *Claim) error {
				_, err := c.ReadRequest(t.Context(), zeros(size), int64(size))
				return err
			}
		}
		tree := func(c *Claim) error { return c.Take(sixteenth) }
		reply := func(c *Claim) error {
			_, err := c.ReadReply(t.Context(), zeros(sixteenth), sixteenth)
			return err
		}
		for full := range 12 {
			got := [...]bool{fits(request(sixteenth - 1)), fits(tree), fits(reply), fits(request(100_000))}
			if want := [...]bool{full < 5, full < 9, full < 11, true}; got != want {
				t.Errorf("with %d sixteenths taken, a request, a tree, a reply and a small request fit %v, want %v", full, got, want)
			}
			if full < 11 {
				fill(t, a, 1)
			}
		}
	})
}

// slowReply takes a tenth of a second for each 100 kB.
func slowReply(size int) io.Reader {
	return &trickle{
		rest: make([]byte, size), piece: func() int { return 100_000 },
		before: func() { time.Sleep(100 * time.Millisecond) },
	}
}

func TestRepliesThatWouldNotFitTogetherTakeTurns(t *testing.T) {
	for _, length := range []int64{mib, -1} {
		synctest.Test(t, func(t *testing.T) {
			a := NewAccount(64*mib, 2*mib)
			var all sync.WaitGroup
			for range 60 {
				all.Go(func() {
					c := a.NewClaim()
					defer c.Release()
					if _, err := c.ReadReply(t.Context(), slowReply(mib), length); err != nil {
						t.Errorf("a reply of length %d: %v", length, err)
					}
				})
			}
			all.Wait()
			wantInUse(t, a, 0)
			if a.replies.expected != 0 || a.replies.waiting.Len() != 0 {
				t.Errorf("%d bytes are still expected, and %d replies wait", a.replies.expected, a.replies.waiting.Len())
			}
		})
	}
}

func timeToRead(ctx context.Context, t *testing.T, c *Claim) time.Duration {
	t.Helper()
	began := time.Now()
	_, err := c.ReadReply(ctx, zeros(mib), mib)
	wantErr(t, err, nil)
	c.Release()
	return time.Since(began)
}

func TestOnlyAClaimThatHoldsNextToNothingWaitsAndNotForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newTestAccount()
		fill(t, a, 7)
		holder := a.NewClaim()
		wantErr(t, holder.Take(mib), nil)
		if waited := timeToRead(t.Context(), t, holder.Branch()); waited != 0 {
			t.Errorf("the branch of a claim that holds memory waited %v", waited)
		}
		if waited := timeToRead(t.Context(), t, a.NewClaim()); waited != maxReplyWait {
			t.Errorf("an empty claim waited %v", waited)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
		defer cancel()
		if waited := timeToRead(ctx, t, a.NewClaim()); waited != 2*time.Second {
			t.Errorf("with 4 s left, it waited %v", waited)
		}
	})
}

func TestAReplyThatStallsHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := NewAccount(64*mib, 12*mib)
		stalled, end := io.Pipe()
		defer end.Close()
		for _, length := range []int64{12 * mib, 12 * mib, 4 * mib} {
			go func() {
				_, _ = a.NewClaim().ReadReply(t.Context(), io.MultiReader(zeros(smallClaim), stalled), length) // it is cut off
			}()
			synctest.Wait()
		}
		if waited := timeToRead(t.Context(), t, a.NewClaim()); waited != turnStall {
			t.Errorf("the reply waited %v", waited)
		}
	})
}

func TestRequestsWaitWhileTheirLineMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := NewAccount(64*mib, 2*mib)
		var all sync.WaitGroup
		for range 100 {
			all.Go(func() {
				c := a.NewClaim()
				defer c.Release()
				if _, err := c.ReadRequest(t.Context(), zeros(mib), mib); err != nil {
					t.Error(err)
				}
				time.Sleep(time.Second)
			})
		}
		all.Wait()
		wantInUse(t, a, 0)
	})
}

func timeForRequest(t *testing.T, a *Account, want error) time.Duration {
	t.Helper()
	began := time.Now()
	c := a.NewClaim()
	defer c.Release()
	_, err := c.ReadRequest(t.Context(), zeros(mib), mib)
	wantErr(t, err, want)
	return time.Since(began)
}

func TestARequestIsRefusedQuicklyIfNoRoomIsBeingMade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newTestAccount()
		release := fill(t, a, 5)
		if waited := timeForRequest(t, a, ErrBusy); waited != turnCheck {
			t.Errorf("it waited %v", waited)
		}
		release()
		if waited := timeForRequest(t, a, nil); waited != 0 {
			t.Errorf("once there was room, the next waited %v", waited)
		}
	})
}

func TestAnnouncedBytesGetNoRequestRefused(t *testing.T) {
	for sent, longest := range map[int]time.Duration{0: 0, 2 * firstIfAnnounced: turnCheck} {
		synctest.Test(t, func(t *testing.T) {
			a := NewAccount(1024*mib, 32*mib)
			stalled, end := io.Pipe()
			for range 200 {
				go func() {
					_, _ = a.NewClaim().ReadRequest(t.Context(), io.MultiReader(zeros(sent), stalled), 32*mib) // it is cut off
				}()
			}
			synctest.Wait()
			if waited := timeForRequest(t, a, nil); waited > longest {
				t.Errorf("behind uploads that sent %d bytes, a request waited %v", sent, waited)
			}
			_ = end.Close()
			time.Sleep(maxRequestWait)
		})
	}
}
