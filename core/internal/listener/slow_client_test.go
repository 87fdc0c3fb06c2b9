package listener_test

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/listener"
)

func TestSlowClientsTimeOut(t *testing.T) {
	const (
		head  = "POST /services/P HTTP/1.1\r\nHost: esb\r\n"
		sized = head + "Content-Length: 1000\r\n\r\n"
		// linger is how long a silent connection stays open after its request was given up.
		linger = 2 * time.Second
	)
	xml := `<messageStore name="orders" class="durable"/>` + bustest.Proxy(`<store messageStore="orders"/>`)
	for name, c := range map[string]struct {
		sent            string
		admin, trickles bool
		// status is empty where the caller gets no answer.
		status string
		after  time.Duration
	}{
		"silent":           {after: 10 * time.Second},
		"stalled headers":  {sent: head, after: 10 * time.Second},
		"stalled body":     {sent: sized + "half", status: "408", after: 30 * time.Second},
		"trickled body":    {sent: sized, trickles: true, status: "408", after: 30 * time.Second},
		"unrouted body":    {sent: strings.Replace(sized, "/services/P", "/nowhere", 1), status: "404"},
		"stalled at admin": {sent: "GET /healthz HTTP/1.1\r\n", admin: true, after: 10 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			bus := bustest.Start(t, xml)
			set, _ := bustest.Load(xml)
			synctest.Test(t, func(t *testing.T) {
				handler := &listener.Handler{Services: &set.Services, Env: bus.Env, Flows: t.Context()}
				dial := serveInMemory(t, handler, c.admin)
				began := time.Now()
				slow := dial(c.sent)
				if c.trickles {
					go trickle(slow)
				}

				outcomes := make(chan outcome, 1)
				go func() { outcomes <- readToTheEnd(slow, began) }()

				other := readToTheEnd(dial(head+"Connection: close\r\nContent-Length: 1\r\n\r\nA"), began)
				if other.status != "202" || other.answered > 0 {
					t.Errorf("another caller got %+v, want 202 at once", other)
				}
				got := <-outcomes
				if got.status != c.status || got.answered < c.after || got.answered > c.after+linger {
					t.Errorf("got %+v, want the status %q after %v", got, c.status, c.after)
				}
				// The rest of a refused body is drained for a while, so that the caller can read the refusal.
				if got.closed > got.answered+listener.Patience {
					t.Errorf("got %+v, want the connection closed within %v of the answer", got, listener.Patience)
				}
			})
			stored := bus.Stored("orders")
			if len(stored) != 1 || string(stored[0].Body) != "A" {
				t.Errorf("the store holds %v, want only the other caller's message", stored)
			}
		})
	}
}

// serveInMemory returns a function that connects to the port and sends a text.
func serveInMemory(t *testing.T, handler http.Handler, admin bool) func(text string) net.Conn {
	l := listener.NewPipeListener()
	port := listener.PortOn(l)
	failed := func(err error) { t.Error(err) }
	if admin {
		port.ServeAdmin(handler, failed)
	} else {
		port.Serve(handler, failed)
	}
	t.Cleanup(func() {
		port.Close(t.Context())
		time.Sleep(time.Minute) // lets every goroutine see its connection end
	})
	return func(text string) net.Conn {
		conn := l.Dial()
		t.Cleanup(func() { conn.Close() })
		if text != "" {
			_, _ = io.WriteString(conn, text) // a failure shows in the answer
		}
		return conn
	}
}

func trickle(conn net.Conn) {
	for {
		time.Sleep(700 * time.Millisecond)
		_, err := conn.Write([]byte("x"))
		if err != nil {
			return
		}
	}
}

// outcome is what a caller saw. With no answer, answered is when the connection closed.
type outcome struct {
	status           string
	answered, closed time.Duration
}

// readToTheEnd gives up after an hour.
func readToTheEnd(conn net.Conn, began time.Time) outcome {
	_ = conn.SetReadDeadline(began.Add(time.Hour)) // fails only on a closed connection
	start := make([]byte, len("HTTP/1.1 200"))
	n, _ := io.ReadFull(conn, start)
	o := outcome{answered: time.Since(began)}
	_, o.status, _ = strings.Cut(string(start[:n]), " ")
	_, _ = io.Copy(io.Discard, conn)
	o.closed = time.Since(began)
	return o
}
