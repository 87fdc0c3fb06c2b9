package main

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// send posts messages 0 to count-1. Each connection waits for an answer before it sends again, and
// any answer but 2xx ends the run.
func send(ctx context.Context, addr string, messages payloads, count, connections int) error {
	head := fmt.Sprintf("POST %s HTTP/1.1\r\nHost: %s\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n", intakePath, addr, messages.contentType, messages.size)
	var taken atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range connections {
		group.Go(func() error {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
			if err != nil {
				return err
			}
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			request, answer := []byte(head), newWire(conn)
			for {
				n := int(taken.Add(1)) - 1
				if n >= count {
					return nil
				}
				request = messages.append(request[:len(head)], n)
				if _, err = conn.Write(request); err == nil {
					err = answer.read()
				}
				if err != nil {
					return fmt.Errorf("send message %d: %w", n, err)
				}
				if !bytes.HasPrefix(answer.first, []byte("HTTP/1.1 2")) {
					return fmt.Errorf("message %d got %s: %s", n, answer.first, answer.body)
				}
			}
		})
	}
	return group.Wait()
}
