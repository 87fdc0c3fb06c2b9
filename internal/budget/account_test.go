package budget

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
)

const (
	mib = 1 << 20
	// sixteenth is one share of the tests' accounts.
	sixteenth = mib
)

func newTestAccount() *Account { return NewAccount(16*sixteenth, 2*mib) }

// fill has other work take so many sixteenths of the large pool.
func fill(t *testing.T, a *Account, shares int) (release func()) {
	t.Helper()
	var claims []*Claim
	for range shares {
		c := a.NewClaim()
		c.Favour()
		wantErr(t, c.Take(sixteenth), nil)
		claims = append(claims, c)
	}
	return func() {
		for _, c := range claims {
			c.Release()
		}
	}
}

func wantErr(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("the error is %v, want %v", got, want)
	}
}

func wantInUse(t *testing.T, a *Account, want int64) {
	t.Helper()
	if got := a.Stats().InUse; got != want {
		t.Fatalf("%d bytes are in use, want %d", got, want)
	}
}

func TestWhatCanNeverFitIsToldFromWhatDoesNotFitNow(t *testing.T) {
	a := newTestAccount()
	release := fill(t, a, 2)
	c := a.NewClaim()
	never := c.Take(a.MaxClaim() + 1)
	wantErr(t, never, ErrTooLarge)
	wantErr(t, c.Refusal(), nil)
	notNow := c.Take(a.MaxClaim())
	wantErr(t, notNow, ErrBusy)
	wantErr(t, c.Branch().Refusal(), ErrBusy)
	for _, err := range []error{never, notNow} {
		if !strings.Contains(err.Error(), "--max-memory") {
			t.Errorf("%q does not name its limit", err)
		}
	}
	release()
	wantErr(t, c.Take(a.MaxClaim()), nil)
	wantErr(t, c.Branch().Take(1), ErrTooLarge)
	if stats := a.Stats(); stats.Busy != 1 || stats.TooLarge != 2 {
		t.Errorf("the refusals are counted as %+v", stats)
	}
}

func TestIdleMemoryIsAskedForOnlyWhenItIsLacking(t *testing.T) {
	a := newTestAccount()
	release := fill(t, a, 8)
	var asked []int64
	remove := a.OnShort(func(bytes int64) {
		asked = append(asked, bytes)
		release()
	})
	wantErr(t, a.NewClaim().Take(sixteenth), nil)
	wantErr(t, a.NewClaim().Take(3*sixteenth), nil)
	if len(asked) != 1 || asked[0] != 3*sixteenth {
		t.Errorf("it was asked for %v", asked)
	}
	remove()
	wantErr(t, a.NewClaim().Take(8*sixteenth), ErrBusy)
	if len(asked) != 1 {
		t.Error("it was asked after its removal")
	}
}

func TestAReservationCannotBeTakenByOthers(t *testing.T) {
	a := newTestAccount()
	c := a.NewClaim()
	wantErr(t, c.Reserve(6*sixteenth), nil)
	wantErr(t, a.NewClaim().Reserve(4*sixteenth), ErrBusy)
	release := fill(t, a, 5)
	for range 3 {
		wantErr(t, c.Take(6*sixteenth), nil)
		c.Give(All)
	}
	release()
	c.Release()
	wantInUse(t, a, 0)
}

func TestTrimKeepsWhatIsPinnedOrStillThere(t *testing.T) {
	a := newTestAccount()
	flow := a.NewClaim()
	branch := flow.Branch()
	wantErr(t, branch.Take(5*mib), nil)
	branch.PinTo(flow, mib)
	pinned := branch.Pin(mib)
	branch.Trim(func() int64 { return 2 * mib })
	wantInUse(t, a, 4*mib)
	branch.Trim(func() int64 {
		t.Error("it measured again, though nothing has been taken")
		return 0
	})
	branch.Unpin(pinned)
	branch.Give(All)
	wantInUse(t, a, mib)
	branch.Release()
	wantInUse(t, a, mib)
	flow.Release()
	wantInUse(t, a, 0)
}

// The model is each claim's bytes. Whatever is done to them, the account has their sum.
func TestTheAccountIsTheSumOfItsClaims(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		a := newTestAccount()
		var families [4][]*Claim
		for i := range families {
			families[i] = []*Claim{a.NewClaim()}
		}
		for step := range 300 {
			i := random.IntN(len(families))
			families[i] = changeAtRandom(t, random, families[i])
			var sum int64
			for _, family := range families {
				held := heldBy(family)
				if held > a.MaxClaim() {
					t.Fatalf("seed %d, step %d: one claim holds %d", seed, step, held)
				}
				sum += held
			}
			if got := a.Stats().InUse; got != sum || got > a.bytes(smallPool+largePool) {
				t.Fatalf("seed %d, step %d: the account has %d, and its claims %d", seed, step, got, sum)
			}
		}
	}
}

func heldBy(family []*Claim) (held int64) {
	for _, c := range family {
		held += c.Held()
	}
	return held
}

// changeAtRandom does one thing to a claim or one of its branches, and returns those that are left.
func changeAtRandom(t *testing.T, random *rand.Rand, family []*Claim) []*Claim {
	c := family[random.IntN(len(family))]
	bytes := random.Int64N(1 << random.IntN(24))
	switch random.IntN(12) {
	case 0:
		return append(family, c.Branch())
	case 1:
		c.Release()
		if c == family[0] {
			return []*Claim{c.account.NewClaim()}
		}
	case 2:
		c.Give(bytes)
	case 3:
		c.PinTo(family[random.IntN(len(family))], bytes)
	case 4:
		c.UnpinTo(family[random.IntN(len(family))], bytes)
	case 5:
		c.Trim(func() int64 { return bytes })
	case 6:
		c.Favour()
	default:
		before := c.Held()
		neverFits := heldBy(family)+bytes > c.account.MaxClaim()
		err := c.Take(bytes)
		if err == nil {
			before += bytes
		}
		if c.Held() != before || errors.Is(err, ErrTooLarge) != neverFits {
			t.Fatalf("a take of %d gave %v, and left %d", bytes, err, c.Held())
		}
	}
	return family
}

func TestClaimsOnManyGoroutinesStayWithinTheLimit(t *testing.T) {
	a := newTestAccount()
	var all sync.WaitGroup
	failures := make(chan error, 16)
	for seed := range uint64(4) {
		flow := a.NewClaim()
		for branch := range uint64(4) {
			all.Go(func() {
				random := rand.New(rand.NewPCG(seed, branch))
				c := flow.Branch()
				defer c.Release()
				for range 2000 {
					if c.Take(random.Int64N(1<<random.IntN(23))) != nil {
						c.Release()
					}
					if inUse := a.Stats().InUse; inUse > a.bytes(smallPool+working) {
						failures <- fmt.Errorf("%d bytes are in use", inUse)
						return
					}
				}
			})
		}
	}
	all.Wait()
	close(failures)
	wantErr(t, <-failures, nil)
	wantInUse(t, a, 0)
}
