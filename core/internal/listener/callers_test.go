package listener

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// memoryPort is a port for tests with a fake clock.
type memoryPort struct {
	*Port
	t     *testing.T
	pipes *PipeListener
}

func serveInMemory(t *testing.T, limit int, h http.HandlerFunc) memoryPort {
	t.Cleanup(func() { time.Sleep(2 * time.Hour) }) // lets every goroutine see its connection end
	pipes := NewPipeListener()
	return memoryPort{Port: serveOn(t, pipes, nil, NewCallers(limit), h), t: t, pipes: pipes}
}

// dial connects, and returns once a text has been taken.
func (m memoryPort) dial(text string) net.Conn {
	conn := m.pipes.Dial()
	m.t.Cleanup(func() { _ = conn.Close() })
	if text != "" {
		_, _ = io.WriteString(conn, text) // a failure shows in the answer
	}
	synctest.Wait()
	return conn
}

// readAnswer returns nil if the connection closes first.
func readAnswer(conn net.Conn) *http.Response {
	answer, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return nil
	}
	_ = answer.Body.Close()
	return answer
}

// ask reports whether a request is answered, and whether the connection is kept after it.
func ask(conn net.Conn) (answered, kept bool) {
	_, _ = io.WriteString(conn, next)
	answer := readAnswer(conn) //nolint:bodyclose // closed already
	return answer != nil, answer != nil && !answer.Close
}

func isOpen(conn net.Conn) bool {
	answered, _ := ask(conn)
	return answered
}

func TestAnIdleConnectionIsClosedInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := serveInMemory(t, 10, echo).dial("")
		ask(conn)
		began := time.Now()
		_, _ = io.Copy(io.Discard, conn)
		if time.Since(began) != idleTimeout {
			t.Errorf("closed after %v", time.Since(began))
		}
	})
}

func TestACallerThatTakesNoAnswerIsLetGo(t *testing.T) {
	for _, request := range []string{next, post + "Expect: 100-continue\r\nContent-Length: 2\r\n\r\n", post + "Expect: much\r\n\r\n", "hello, no HTTP here\r\n\r\n"} {
		synctest.Test(t, func(t *testing.T) {
			m := serveInMemory(t, 10, func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.CopyN(io.Discard, &pacedBody{body: r.Body, control: http.NewResponseController(w)}, r.ContentLength)
				refuse(w, &refusal{status: http.StatusNotFound})
			})
			m.dial(request)
			time.Sleep(2*Patience + lingerSilence + time.Second)
			if len(m.callers.of(m.Port)) > 0 {
				t.Errorf("the connection that sent %q is still open", request)
			}
		})
	}
}

func TestARefusedCallerThatStaysSilentIsLetGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := serveInMemory(t, 10, func(w http.ResponseWriter, r *http.Request) {
			closeAfter(w, r)
			skipBody(w, r)
			refuse(w, &refusal{status: http.StatusServiceUnavailable})
		})
		readAnswer(m.dial(post + "Content-Length: 2\r\n\r\nhi")) //nolint:bodyclose // closed already
		time.Sleep(lingerSilence + time.Second)
		if len(m.callers.of(m.Port)) > 0 {
			t.Error("the connection is still open")
		}
	})
}

func TestIdleConnectionsMakeRoomForACallerWithWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := serveInMemory(t, 3, echo)
		silent := m.dial("")
		time.Sleep(time.Millisecond)
		halfAHead := m.dial(post)
		time.Sleep(time.Millisecond)
		used := m.dial("")
		ask(used)

		began := time.Now()
		first, second := m.dial(""), m.dial("")
		if !isOpen(first) || !isOpen(second) || time.Since(began) > evictAfter+roomPoll {
			t.Errorf("new callers were not served within %v", time.Since(began))
		}
		if isOpen(silent) || isOpen(halfAHead) || !isOpen(used) {
			t.Error("others were closed than the two that had been idle longest")
		}
	})
}

func TestACallerBeyondTheLimitWaitsForARequestInProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := serveInMemory(t, 1, func(http.ResponseWriter, *http.Request) { time.Sleep(time.Minute) })
		first := m.dial(next)
		began := time.Now()
		served := make(chan bool)
		go func() { served <- isOpen(m.pipes.Dial()) }()
		if readAnswer(first) == nil { //nolint:bodyclose // closed already
			t.Error("the request in progress was cut")
		}
		if !<-served || time.Since(began) < 2*time.Minute {
			t.Errorf("the second caller did not get its turn after the first: %v", time.Since(began))
		}
	})
}

func TestACallerThatIsNeverIdleGivesWayToOneThatWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := serveInMemory(t, 1, func(http.ResponseWriter, *http.Request) { time.Sleep(100 * time.Millisecond) })
		busy := m.dial("")
		go func() {
			defer busy.Close()
			for t.Context().Err() == nil {
				answered, kept := ask(busy)
				if !answered {
					t.Error("the busy caller lost a request")
				}
				if !kept {
					return
				}
			}
		}()
		waiting := m.dial("")
		_ = waiting.SetDeadline(time.Now().Add(crowdedAfter + time.Second))
		if !isOpen(waiting) {
			t.Error("the waiting caller was not served")
		}
	})
}

func TestAStopAnswersTheRequestsInProgressAndWaitsForNoOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := serveInMemory(t, 10, func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(2 * time.Second)
			w.WriteHeader(http.StatusAccepted)
		})
		m.dial("")
		busy := m.dial(next)
		began := time.Now()
		answers := make(chan string)
		go func() {
			answer, _ := io.ReadAll(busy)
			answers <- string(answer)
		}()
		m.Close(t.Context())
		answer := <-answers
		if !strings.HasPrefix(answer, "HTTP/1.1 202") || !strings.Contains(answer, "Connection: close") || time.Since(began) > 3*time.Second {
			t.Errorf("got %q, and stopped after %v", answer, time.Since(began))
		}
	})
}

func TestAStopServesARequestThatIsOnItsWay(t *testing.T) {
	for _, c := range []struct {
		used, answered bool
		after          time.Duration
	}{{false, true, 900 * time.Millisecond}, {false, false, 1100 * time.Millisecond}, {true, true, 40 * time.Millisecond}, {true, false, 60 * time.Millisecond}} {
		synctest.Test(t, func(t *testing.T) {
			m := serveInMemory(t, 10, echo)
			caller := m.dial("")
			if c.used {
				ask(caller)
			}
			synctest.Wait()
			go m.Close(t.Context())
			time.Sleep(c.after)
			answered, kept := ask(caller)
			if answered != c.answered || kept {
				t.Errorf("%+v: answered %t, kept %t", c, answered, kept)
			}
		})
	}
}

func TestARequestThatOutlastsTheStopGetsNoAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := serveInMemory(t, 10, func(http.ResponseWriter, *http.Request) { time.Sleep(time.Hour) })
		caller := m.dial(next)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		m.Close(ctx)
		answer, _ := io.ReadAll(caller)
		if len(answer) > 0 || time.Since(began) != time.Second {
			t.Errorf("got %q after %v", answer, time.Since(began))
		}
	})
}
