package oauth_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/esb/esb/core/internal/endpoint/oauth"
	"github.com/esb/esb/internal/budget"
	"github.com/esb/esb/internal/credential"
)

const clientSecret = "the/client+secret"

// issuer answers its nth request with the token "access-token-n", after a second of virtual time.
type issuer struct {
	mu    sync.Mutex
	forms []url.Values
	// status, header and body are those of the answers. In body, $N is the request's number.
	status int
	header http.Header
	body   string
}

func newIssuer(extra string) *issuer {
	i := &issuer{}
	i.answer(http.StatusOK, `{"access_token": "access-token-$N"`+extra+`}`)
	return i
}

func (i *issuer) answer(status int, body string, header ...string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.status = status
	i.body = body
	i.header = http.Header{}
	for pair := range slices.Chunk(header, 2) {
		i.header.Set(pair[0], pair[1])
	}
}

func (i *issuer) RoundTrip(r *http.Request) (*http.Response, error) {
	_ = r.ParseForm()
	i.mu.Lock()
	i.forms = append(i.forms, r.PostForm)
	body := strings.ReplaceAll(i.body, "$N", fmt.Sprint(len(i.forms)))
	response := &http.Response{StatusCode: i.status, Header: i.header.Clone(), Body: io.NopCloser(strings.NewReader(body))}
	i.mu.Unlock()
	select {
	case <-time.After(time.Second):
		return response, nil
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
}

func (i *issuer) asked() int {
	synctest.Wait()
	i.mu.Lock()
	defer i.mu.Unlock()
	return len(i.forms)
}

func (i *issuer) request() oauth.Request {
	grant := &oauth.Grant{TokenURL: "https://issuer.test/token", ClientID: "id", ClientSecret: clientSecret, Form: url.Values{}}
	return oauth.Request{Grant: grant, Transport: i, Timeout: 30 * time.Second, Logger: slog.New(slog.DiscardHandler)}
}

func newSource(t *testing.T, refresh *oauth.Refresh) *oauth.Source {
	source := oauth.NewSource(refresh)
	t.Cleanup(func() { _ = source.Close() })
	return source
}

// want asks for a token, and checks its number and how long that took.
func want(t *testing.T, source *oauth.Source, r oauth.Request, number int, wait time.Duration) *oauth.Token {
	t.Helper()
	start := time.Now()
	token, err := source.Token(t.Context(), r)
	if err != nil || token.Text != fmt.Sprint("access-token-", number) || time.Since(start) != wait {
		t.Errorf("got %+v, %v after %s; want token %d after %s", token, err, time.Since(start), number, wait)
	}
	return token
}

func together(workers int, work func()) {
	var all sync.WaitGroup
	for range workers {
		all.Go(work)
	}
	all.Wait()
}

func TestWorkersShareOneRequestThatOutlivesTheOneWhoBeganIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newIssuer("")
		source := newSource(t, nil)
		hasty, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		_, err := source.Token(hasty, i.request())
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the hasty sender got %v", err)
		}
		together(16, func() { want(t, source, i.request(), 1, time.Second/2) })
		if shown := credential.Mask("it is access-token-1."); i.asked() != 1 || strings.Contains(shown, "access-token-1") {
			t.Errorf("%d requests, and a log would show %q", i.asked(), shown)
		}
	})
}

func TestATokenIsRenewedWhileSendersGoOnWithTheOldOne(t *testing.T) {
	for extra, renewAfter := range map[string]time.Duration{
		`, "expires_in": 100`: 75 * time.Second, `, "expires_in": "100"`: 75 * time.Second,
		`, "expires_in": 1`: 750 * time.Millisecond, `, "expires_in": -5`: 750 * time.Millisecond, ``: 2250 * time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			i := newIssuer(extra)
			source := newSource(t, nil)
			want(t, source, i.request(), 1, time.Second)
			time.Sleep(renewAfter - time.Millisecond)
			want(t, source, i.request(), 1, 0)
			early := i.asked()
			time.Sleep(time.Millisecond)
			together(16, func() { want(t, source, i.request(), 1, 0) })
			time.Sleep(time.Second + time.Millisecond)
			want(t, source, i.request(), 2, 0)
			if early != 1 || i.asked() != 2 {
				t.Errorf("%s: %d requests before the renewal, and %d after", extra, early, i.asked())
			}
			time.Sleep(2 * renewAfter)
			want(t, source, i.request(), 3, time.Second)
		})
	}
}

func TestAFailedRenewalFailsNobodyUntilTheTokenHasExpired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newIssuer(`, "expires_in": 100`)
		source := newSource(t, nil)
		want(t, source, i.request(), 1, time.Second)
		i.answer(http.StatusServiceUnavailable, "")
		for range 899 {
			time.Sleep(100 * time.Millisecond)
			want(t, source, i.request(), 1, 0)
		}
		time.Sleep(100 * time.Millisecond)
		_, err := source.Token(t.Context(), i.request())
		if asked := i.asked(); err == nil || asked < 3 || asked > 8 {
			t.Errorf("got %v after %d requests", err, asked)
		}
	})
}

func TestAFailureIsSharedForAsLongAsTheIssuerAsks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newIssuer("")
		i.answer(http.StatusTooManyRequests, "", "Retry-After", "20")
		source := newSource(t, nil)
		together(16, func() {
			for range 20 {
				_, err := source.Token(t.Context(), i.request())
				if err == nil || err.Error() != "it answered 429 Too Many Requests" {
					t.Errorf("got %v", err)
				}
				time.Sleep(time.Second)
			}
		})
		i.answer(http.StatusOK, `{"access_token": "access-token-$N"}`)
		want(t, source, i.request(), 2, time.Second)
	})
}

func TestAPacedSenderIsNotToldOfAnEarlierFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newIssuer("")
		source := newSource(t, nil)
		paced := i.request()
		paced.Paced = true
		fail := func(r oauth.Request) (retryAfter time.Duration) {
			_, err := source.Token(t.Context(), r)
			failure, failed := errors.AsType[*oauth.Error](err)
			if !failed {
				t.Fatalf("got %v, want the issuer's failure", err)
			}
			return failure.RetryAfter()
		}
		i.answer(http.StatusBadGateway, "")
		fail(paced)
		fail(i.request())
		if i.asked() != 1 {
			t.Errorf("in the pause, another sender brought the requests to %d", i.asked())
		}
		i.answer(http.StatusServiceUnavailable, "", "Retry-After", "20")
		fail(paced)
		time.Sleep(5 * time.Second)
		if left := fail(paced); left != 15*time.Second || i.asked() != 2 {
			t.Errorf("%s are left after %d requests", left, i.asked())
		}
		time.Sleep(15 * time.Second)
		i.answer(http.StatusBadGateway, "")
		fail(paced)
		i.answer(http.StatusOK, `{"access_token": "access-token-$N"}`)
		want(t, source, paced, 4, time.Second)
	})
}

func TestRejectionsOfOneTokenCauseOneRequestAndEndlessOnesFew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newIssuer("")
		source := newSource(t, nil)
		first := want(t, source, i.request(), 1, time.Second)
		together(16, func() {
			if !source.Reject(first) {
				t.Error("the token is not replaced")
			}
			want(t, source, i.request(), 2, time.Second)
		})
		source.Reject(first)
		want(t, source, i.request(), 2, 0)

		for start := time.Now(); time.Since(start) < time.Minute; time.Sleep(10 * time.Millisecond) {
			token, _ := source.Token(t.Context(), i.request())
			source.Reject(token)
		}
		if asked := i.asked(); asked < 8 || asked > 10 {
			t.Errorf("%d requests in a minute", asked)
		}
	})
}

func TestAReplacedRefreshTokenIsUsedByAllWhoBeganWithTheSameOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newIssuer(`, "refresh_token": "refresh-$N"`)
		r := i.request()
		r.Form.Set(oauth.RefreshParameter, "refresh-0")
		refresh := oauth.NewRefresh()
		ask := func() { _, _ = newSource(t, refresh).Token(t.Context(), r) }
		together(2, ask)
		i.answer(http.StatusBadGateway, "")
		ask()
		i.answer(http.StatusOK, `{"access_token": "a"}`)
		ask()
		ask()
		var sent []string
		for _, form := range i.forms {
			sent = append(sent, form.Get(oauth.RefreshParameter))
		}
		if got := strings.Join(sent, " "); got != "refresh-0 refresh-1 refresh-2 refresh-2 refresh-2" {
			t.Errorf("the issuer got %s", got)
		}
	})
}

func TestAReplacedRefreshTokenOutlivesTheSourceThatWasWaitingForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newIssuer(`, "refresh_token": "refresh-$N"`)
		r := i.request()
		r.Form.Set(oauth.RefreshParameter, "refresh-0")
		refresh := oauth.NewRefresh()
		retiring := newSource(t, refresh)
		hasty, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		_, _ = retiring.Token(hasty, r)
		_ = retiring.Close()
		want(t, newSource(t, refresh), r, 2, 3*time.Second/2)
		if sent := i.forms[1].Get(oauth.RefreshParameter); sent != "refresh-1" {
			t.Errorf("the issuer got %s", sent)
		}
	})
}

func TestGrantsFromMessagesShareAReplacedRefreshToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newIssuer(`, "refresh_token": "refresh-$N"`)
		cache, err := oauth.NewCache()
		if err != nil {
			t.Fatal(err)
		}
		defer cache.Close()
		for n, c := range []struct{ id, secret, want string }{{"a", "old", "refresh-0"}, {"a", "new", "refresh-1"}, {"b", "new", "refresh-0"}} {
			r := i.request()
			r.ClientID = c.id
			r.ClientSecret = c.secret
			r.Form.Set(oauth.RefreshParameter, "refresh-0")
			want(t, cache.Source(sha256.Sum256([]byte(c.id+c.secret)), r.Grant), r, n+1, time.Second)
			if sent := i.forms[n].Get(oauth.RefreshParameter); sent != c.want {
				t.Errorf("%+v: the issuer got %s", c, sent)
			}
		}
	})
}

func TestAnErrorNamesItsCauseAndQuotesNothing(t *testing.T) {
	const noToken = "its answer is no JSON object with an access_token"
	for _, c := range []struct {
		status     int
		body, want string
		refused    bool
	}{
		{401, `{"error": "invalid_client", "error_description": "` + clientSecret + `"}`, "it answered 401 Unauthorized (invalid_client)", true},
		{400, `{"error": "` + clientSecret + `"}`, "it answered 400 Bad Request", true},
		{200, `{"error": "` + clientSecret + `"}`, "it answered 200 OK with an error", true},
		{307, ``, "follows no redirect", true},
		{500, clientSecret, "it answered 500 Internal Server Error", false},
		{200, `<html>` + clientSecret, noToken, false},
		{200, `{"access_token": "a", "expires_in": "` + clientSecret + `"}`, noToken, false},
		{200, `{"access_token": "a\r\nb"}`, "cannot be sent in a header", false},
		{200, `{"access_token": "` + strings.Repeat("a", 64<<10) + `"}`, "over 64 KiB", false},
	} {
		synctest.Test(t, func(t *testing.T) {
			i := newIssuer("")
			i.answer(c.status, c.body, "Location", "https://elsewhere.test/")
			_, err := newSource(t, nil).Token(t.Context(), i.request())
			failure, _ := errors.AsType[*oauth.Error](err)
			if failure == nil || failure.Refused != c.refused || i.asked() != 1 ||
				!strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), clientSecret) {
				t.Errorf("%d %.50s: got %#v after %d requests", c.status, c.body, err, i.asked())
			}
		})
	}
}

func TestASlowIssuerTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newIssuer("").request()
		r.Timeout = time.Second / 2
		_, err := newSource(t, nil).Token(t.Context(), r)
		if err == nil || err.Error() != "no answer within 500ms" {
			t.Errorf("got %v", err)
		}
	})
}

func TestAnAnswerIsReadWhateverItsLabel(t *testing.T) {
	for _, body := range []string{"\uFEFF{\"access_token\": \"access-token-$N\"}\r\n", "access_token=access-token-$N\n"} {
		synctest.Test(t, func(t *testing.T) {
			i := newIssuer("")
			i.answer(http.StatusOK, body, "Content-Type", "text/plain")
			want(t, newSource(t, nil), i.request(), 1, time.Second)
		})
	}
}

func TestACacheBoundsItsSourcesAndItsRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := newIssuer("")
		cache, err := oauth.NewCache()
		if err != nil {
			t.Fatal(err)
		}
		defer cache.Close()
		sourceOf := func(tenant int) *oauth.Source {
			return cache.Source(sha256.Sum256(fmt.Append(nil, tenant)), i.request().Grant)
		}
		want(t, sourceOf(0), i.request(), 1, time.Second)
		want(t, sourceOf(0), i.request(), 1, 0)
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		synctest.Wait()
		for tenant := range 1000 {
			_, err = sourceOf(1+tenant).Token(gone, i.request())
		}
		if !errors.Is(err, budget.ErrBusy) || i.asked() != 1+256 {
			t.Errorf("got %v after %d requests", err, i.asked())
		}
		time.Sleep(2 * time.Second)
		want(t, sourceOf(0), i.request(), 258, time.Second)
	})
}
