package listener

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

type deadlineWriter struct {
	http.ResponseWriter
	net.Conn
}

func (w deadlineWriter) Write(p []byte) (int, error) { return w.Conn.Write(p) }

func TestOnlyABodyThatStallsOrTricklesTimesOut(t *testing.T) {
	for name, c := range map[string]struct {
		chunk   int
		pause   time.Duration
		timeout bool
	}{
		"slow but steady": {chunk: 2 * minRate, pause: time.Second},
		"trickle":         {chunk: 1, pause: time.Second, timeout: true},
		"stall":           {chunk: 100 * minRate, pause: Patience + time.Second, timeout: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client, server := net.Pipe()
				done := make(chan struct{})
				go func() {
					defer close(done)
					defer client.Close()
					for range 100 {
						if _, err := client.Write(make([]byte, c.chunk)); err != nil {
							return
						}
						time.Sleep(c.pause)
					}
				}()
				_, err := io.Copy(io.Discard, &pacedBody{body: server, control: http.NewResponseController(deadlineWriter{Conn: server})})
				if errors.Is(err, os.ErrDeadlineExceeded) != c.timeout {
					t.Errorf("error = %v, want a time-out: %v", err, c.timeout)
				}
				server.Close()
				<-done
			})
		})
	}
}
