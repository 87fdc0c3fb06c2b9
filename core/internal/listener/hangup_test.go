package listener

import (
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

func TestARequestsContextEndsWhenItsCallerHangsUp(t *testing.T) {
	for _, request := range []string{next, post + "Content-Length: 2\r\n\r\nab"} {
		synctest.Test(t, func(t *testing.T) {
			ended := make(chan time.Time, 1)
			m := serveInMemory(t, 10, func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.CopyN(io.Discard, &pacedBody{body: r.Body, control: http.NewResponseController(w)}, r.ContentLength)
				<-r.Context().Done()
				ended <- time.Now()
			})
			caller := m.dial(request)
			// No time-out for reading the request may end a long flow, or the watch for its caller.
			time.Sleep(time.Hour)
			left := time.Now()
			_ = caller.Close()
			took := (<-ended).Sub(left)
			if took != 0 {
				t.Errorf("the context of %q ended %v after its caller left", request, took)
			}
		})
	}
}

func TestACallerThatClosesItsSendingHalfHasNotHungUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		alive := make(chan bool, 1)
		m := serveInMemory(t, 10, func(_ http.ResponseWriter, r *http.Request) {
			time.Sleep(watchAfter / 2)
			alive <- r.Context().Err() == nil
		})
		_ = m.dial(next).Close() // The server reads the same end of input for either.
		if !<-alive {
			t.Error("the flow was stopped at once")
		}
	})
}

func TestAWatchedConnectionTakesItsNextRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pause := make(chan time.Duration, 1)
		caller := serveInMemory(t, 10, func(_ http.ResponseWriter, r *http.Request) {
			time.Sleep(<-pause)
			if r.Context().Err() != nil {
				t.Error("a request was taken for abandoned")
			}
		}).dial("")
		for _, d := range []time.Duration{0, watchAfter / 2, watchAfter, 2 * watchAfter, 0, time.Hour, 0} {
			pause <- d
			began := time.Now()
			if !isOpen(caller) || time.Since(began) != d {
				t.Fatalf("a request of %v ended after %v", d, time.Since(began))
			}
		}
	})
}
