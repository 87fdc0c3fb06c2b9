package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const keyHeader = "X-Customer"

// load is so many messages, numbered from first.
type load struct {
	messages                  payloads
	first, count, connections int
	// every, if set, is the time from one message to the next.
	every time.Duration
	// until, if set, ends the load early. Each connection asks it after an answer.
	until func() bool
	// key, if set, gives each message's keyHeader.
	key func(n int) string
	// headers, if set, are whole lines, which the messages take in turn.
	headers []string
}

// send posts the messages, and returns how long the answers took, in ascending order. Each
// connection waits for an answer before it sends again, and any answer but 2xx ends the run.
func (l load) send(ctx context.Context, addr string) ([]time.Duration, error) {
	head := fmt.Sprintf("POST %s HTTP/1.1\r\nHost: %s\r\nContent-Type: %s\r\nContent-Length: %d\r\n", intakePath, addr, l.messages.contentType, l.messages.size)
	var taken atomic.Int64
	waits, began := make([]time.Duration, l.count), time.Now()
	group, ctx := errgroup.WithContext(ctx)
	for range min(l.connections, l.count) {
		group.Go(func() error {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
			if err != nil {
				return err
			}
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			request, answer := []byte(head), newWire(conn)
			for {
				i := int(taken.Add(1)) - 1
				if i >= l.count {
					return nil
				}
				request = request[:len(head)]
				if l.key != nil {
					request = fmt.Appendf(request, "%s: %s\r\n", keyHeader, l.key(l.first+i))
				}
				if l.headers != nil {
					request = append(request, l.headers[(l.first+i)%len(l.headers)]...)
				}
				request = l.messages.append(append(request, "\r\n"...), l.first+i)
				sent := time.Now()
				if l.every > 0 {
					// Timed from when it was due, so that a stall counts for all whom it holds up.
					sent = began.Add(time.Duration(i) * l.every)
					time.Sleep(time.Until(sent))
				}
				if _, err = conn.Write(request); err == nil {
					err = answer.read()
				}
				waits[i] = time.Since(sent)
				if err != nil {
					return fmt.Errorf("send message %d: %w", l.first+i, err)
				}
				if !bytes.HasPrefix(answer.first, []byte("HTTP/1.1 2")) {
					return fmt.Errorf("message %d got %s: %s", l.first+i, answer.first, answer.body)
				}
				if l.until != nil && l.until() {
					return nil
				}
			}
		})
	}
	err := group.Wait()
	waits = waits[:min(int(taken.Load()), l.count)]
	slices.Sort(waits)
	return waits, err
}
