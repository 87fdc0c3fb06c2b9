package handler

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/bcrypt"
)

func requestFrom(address string) *Request {
	return &Request{Request: &http.Request{RemoteAddr: address}}
}

func userOfCost(cost int) user {
	return user{hash: fmt.Sprintf("$2a$%02d$%s", cost, strings.Repeat("a", 53)), cost: cost}
}

// timedPasswords takes a millisecond for each round of bcrypt, one check at a time. Every password is "right".
func timedPasswords(t *testing.T) *passwords {
	p := newPasswords()
	p.turns = newTurns(1)
	var running atomic.Int32
	p.compare = func(hash, password []byte) error {
		defer running.Add(-1)
		cost, err := bcrypt.Cost(hash)
		if running.Add(1) > 1 || err != nil {
			t.Errorf("%d checks run at once, with %v", running.Load(), err)
		}
		time.Sleep(time.Millisecond << cost)
		if string(password) != "right" {
			return bcrypt.ErrMismatchedHashAndPassword
		}
		return nil
	}
	return p
}

func TestAnUnknownUserTakesAsLongAsAnyWrongPassword(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := timedPasswords(t)
		_, _ = p.check(requestFrom("192.0.2.1:1"), userOfCost(5), "right", 8)
		for _, u := range []user{{}, userOfCost(4), userOfCost(5), userOfCost(8)} {
			began := time.Now()
			right, err := p.check(requestFrom("192.0.2.1:1"), u, "wrong", 8)
			if right || err != nil || time.Since(began) != 256*time.Millisecond {
				t.Errorf("%+v: %v, %v after %v", u, right, err, time.Since(began))
			}
		}
	})
}

func TestBcryptWorksThroughTheHashThatOnlySpendsTime(t *testing.T) {
	p := newPasswords()
	var got error
	p.compare = func(hash, password []byte) error {
		got = bcrypt.CompareHashAndPassword(hash, password)
		return got
	}
	p.spend(bcrypt.MinCost)
	if !errors.Is(got, bcrypt.ErrMismatchedHashAndPassword) {
		t.Errorf("got %v", got)
	}
}

func TestAFloodOfWrongPasswordsIsBoundedAndKeepsNobodyElseOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := timedPasswords(t)
		known, newcomer := userOfCost(6), userOfCost(5)
		timeOf := func(address string, u user) time.Duration {
			began := time.Now()
			right, err := p.check(requestFrom(address), u, "right", 6)
			if !right {
				t.Errorf("%s was kept out: %v", address, err)
			}
			return time.Since(began)
		}
		timeOf("192.0.2.1:1", known)
		var ended atomic.Int32
		const flood = 1000
		for range flood {
			go func() {
				_, _ = p.check(requestFrom("192.0.2.1:1"), known, "wrong", 6)
				ended.Add(1)
			}()
		}
		synctest.Wait()
		if flood-ended.Load() != maxWaitingByAddress {
			t.Errorf("%d requests wait", flood-ended.Load())
		}
		took := timeOf("192.0.2.1:1", known)
		if took != 0 {
			t.Errorf("a verified caller waited %v", took)
		}
		took = timeOf("192.0.2.2:1", newcomer)
		if took != (64+32)*time.Millisecond {
			t.Errorf("a caller at another address waited %v, and not for one check and its own", took)
		}
		time.Sleep(maxWait)
		synctest.Wait()
		if ended.Load() != flood || len(p.turns.lanes) != 0 || p.verified.Len() != 2 {
			t.Errorf("%d ended, and %d lanes and %d passwords are left", ended.Load(), len(p.turns.lanes), p.verified.Len())
		}
	})
}

func TestTheLineForPasswordsIsBoundedOverAllAddresses(t *testing.T) {
	turns := newTurns(1)
	for i := range maxWaiting {
		turns.join(addressOf(requestFrom(fmt.Sprintf("[2001:db8:%x::1]:1", i))))
	}
	_, err := turns.await(context.Background(), netip.Prefix{})
	if !errors.Is(err, errNoTurn) {
		t.Errorf("got %v", err)
	}
}
