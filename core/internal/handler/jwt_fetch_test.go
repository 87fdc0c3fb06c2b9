package handler_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

var fetchingJWT = jwtXML("https://issuer.example/keys?code=marker")

// withIssuer runs a test on a fake clock, with a handler whose issuer has published one key.
func withIssuer(t *testing.T, test func(*testing.T, *chainRig, *memoryIssuer, tokenKey)) {
	synctest.Test(t, func(t *testing.T) {
		key := newTokenKey("first")
		issuer := &memoryIssuer{}
		issuer.publish(key.jwk(t))
		test(t, newChainRig(t, issuer, fetchingJWT), issuer, key)
	})
}

func TestCallersShareOneFetchAndBuildingAHandlerMakesNone(t *testing.T) {
	withIssuer(t, func(t *testing.T, rig *chainRig, issuer *memoryIssuer, key tokenKey) {
		rig.reload(fetchingJWT)
		synctest.Wait()
		if issuer.fetchCount() != 0 {
			t.Error("building the handler has fetched, so `esb validate` would")
		}
		issuer.answer(http.StatusOK, keySetJSON(key.jwk(t)), time.Second)
		token := key.token(t)
		var callers sync.WaitGroup
		for range 16 {
			callers.Go(func() { rig.wantToken(token, http.StatusOK, "at the start") })
		}
		callers.Wait()
		if issuer.fetchCount() != 1 {
			t.Errorf("%d fetches", issuer.fetchCount())
		}
	})
}

func TestWithNoKeySetCallersAreAskedToComeBack(t *testing.T) {
	for _, c := range []struct {
		status       int
		body, reason string
		delay        time.Duration
	}{
		{reason: "connection refused"},
		{status: http.StatusInternalServerError, reason: "answered 500"},
		{status: http.StatusFound, reason: "redirect is not followed"},
		{status: http.StatusOK, body: "<html>marker", reason: "not a key set"},
		{status: http.StatusOK, body: strings.Repeat(" ", 1<<20) + keySetJSON(), reason: "larger than"},
		{status: http.StatusOK, delay: time.Hour, reason: "has not answered in 5s"},
	} {
		withIssuer(t, func(t *testing.T, rig *chainRig, issuer *memoryIssuer, key tokenKey) {
			issuer.answer(c.status, c.body, c.delay)
			token := key.token(t)
			for range 3 {
				got := rig.checkToken(token)
				if got.Status != http.StatusServiceUnavailable || got.RetryAfter != 10*time.Second || !strings.Contains(got.Reason, c.reason) {
					t.Errorf("%s: %+v", c.reason, got)
				}
			}
			log := rig.log.String()
			if issuer.fetchCount() != 1 || !strings.Contains(log, c.reason) || strings.Contains(log, "marker") {
				t.Errorf("%s: %d fetches, and the log is %s", c.reason, issuer.fetchCount(), log)
			}
			issuer.publish(key.jwk(t))
			time.Sleep(10 * time.Second)
			rig.wantToken(token, http.StatusOK, "after Retry-After")
		})
	}
}

func TestANewKeyIsFetchedForItsFirstToken(t *testing.T) {
	withIssuer(t, func(t *testing.T, rig *chainRig, issuer *memoryIssuer, key tokenKey) {
		rig.wantToken(key.token(t), http.StatusOK, "the first key")
		next := newTokenKey("next")
		issuer.publish(key.jwk(t), next.jwk(t))
		time.Sleep(10 * time.Second)
		rig.wantToken(next.token(t), http.StatusOK, "the next key")
	})
}

func TestUnknownKeysCauseFewFetchesAndDelayNoKnownOne(t *testing.T) {
	withIssuer(t, func(t *testing.T, rig *chainRig, issuer *memoryIssuer, key tokenKey) {
		rig.wantToken(key.token(t), http.StatusOK, "at the start")
		issuer.answer(http.StatusOK, keySetJSON(key.jwk(t)), 4*time.Second)
		var flood sync.WaitGroup
		for i := range 60 {
			unknown := newTokenKey(time.Now().String()).token(t)
			for range 5 {
				flood.Go(func() { rig.wantToken(unknown, http.StatusUnauthorized, "an unknown key") })
			}
			synctest.Wait()
			began := time.Now()
			rig.wantToken(key.token(t, "jti", i), http.StatusOK, "during the flood")
			if time.Since(began) > 0 {
				t.Fatalf("a known key waited %v", time.Since(began))
			}
			time.Sleep(time.Second)
		}
		flood.Wait()
		if issuer.fetchCount() < 2 || issuer.fetchCount() > 6 {
			t.Errorf("%d fetches in a minute", issuer.fetchCount())
		}
	})
}

func TestAWithdrawnKeyStopsWorkingWithoutDelayingSteadyCallers(t *testing.T) {
	withIssuer(t, func(t *testing.T, rig *chainRig, issuer *memoryIssuer, key tokenKey) {
		token := key.token(t)
		rig.wantToken(token, http.StatusOK, "at the start")
		issuer.answer(http.StatusOK, keySetJSON(), time.Second)
		began := time.Now()
		time.Sleep(4 * time.Minute)
		rig.wantToken(token, http.StatusOK, "while the set is fetched")
		if time.Since(began) != 4*time.Minute {
			t.Error("the caller waited for the fetch")
		}
		time.Sleep(2 * time.Second)
		rig.wantToken(token, http.StatusUnauthorized, "after the fetch")
	})
}

func TestAKeyThatWasWithdrawnDuringAPauseLetsNobodyIn(t *testing.T) {
	withIssuer(t, func(t *testing.T, rig *chainRig, issuer *memoryIssuer, key tokenKey) {
		token := key.token(t)
		rig.wantToken(token, http.StatusOK, "at the start")
		issuer.publish(newTokenKey(key.id).jwk(t))
		time.Sleep(5 * time.Minute)
		rig.wantToken(token, http.StatusUnauthorized, "after the pause")
	})
}

func TestAKeySetOutlivesAReloadAndAnHourOfOutage(t *testing.T) {
	withIssuer(t, func(t *testing.T, rig *chainRig, issuer *memoryIssuer, key tokenKey) {
		token := key.token(t)
		rig.wantToken(token, http.StatusOK, "at the start")
		issuer.answer(0, "", 0)
		rig.reload(fetchingJWT)
		rig.wantToken(token, http.StatusOK, "after the reload")
		rig.wantToken(newTokenKey("next").token(t), http.StatusServiceUnavailable, "a key that cannot be looked up")
		time.Sleep(59 * time.Minute)
		rig.wantToken(token, http.StatusOK, "after 59 minutes")
		time.Sleep(time.Minute)
		rig.wantToken(token, http.StatusServiceUnavailable, "after an hour")
		issuer.publish(key.jwk(t))
		time.Sleep(10 * time.Second)
		rig.wantToken(token, http.StatusOK, "when the issuer is back")
	})
}

func TestAReloadWithdrawsAKeyEvenIfAnOlderFetchIsInProgress(t *testing.T) {
	withIssuer(t, func(t *testing.T, rig *chainRig, issuer *memoryIssuer, key tokenKey) {
		token := key.token(t)
		rig.wantToken(token, http.StatusOK, "at the start")
		issuer.answer(http.StatusOK, keySetJSON(key.jwk(t)), time.Second)
		time.Sleep(4 * time.Minute)
		rig.wantToken(token, http.StatusOK, "while the set is fetched")
		synctest.Wait()
		issuer.publish()
		rig.reload(fetchingJWT)
		rig.wantToken(token, http.StatusUnauthorized, "after the reload")
	})
}

func TestRemovingTheHandlerEndsItsFetch(t *testing.T) {
	withIssuer(t, func(t *testing.T, rig *chainRig, issuer *memoryIssuer, key tokenKey) {
		rig.wantToken(key.token(t), http.StatusOK, "at the start")
		issuer.answer(http.StatusOK, "", time.Hour)
		time.Sleep(4 * time.Minute)
		began := time.Now()
		rig.wantToken(key.token(t), http.StatusOK, "while the set is fetched")
		rig.reload("")
		if time.Since(began) > 0 || strings.Contains(rig.log.String(), "WARN") {
			t.Errorf("that took %v, and the log is %s", time.Since(began), &rig.log)
		}
	})
}
