package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/esb/esb/test/internal/harness"
)

// sendLarge has -clients each send one large message at the same moment, and again after a 503.
func (b *bench) sendLarge(ctx context.Context, sc scenario) error {
	r, err := b.newRig(ctx, sc, sc.subjects[0])
	defer r.close()
	if err == nil {
		_, err = r.admin()
	}
	if err != nil {
		return err
	}
	r.backend.expect(b.clients)
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	var refusals atomic.Int64
	clients, ctx := errgroup.WithContext(r.ctx)
	began := time.Now()
	for n := range b.clients {
		clients.Go(func() error {
			for {
				resp, err := post(ctx, client, r.addr, r.next.messages, n)
				if err != nil || resp.StatusCode == http.StatusAccepted {
					return err
				}
				seconds, err := strconv.Atoi(resp.Header.Get("Retry-After"))
				if resp.StatusCode != http.StatusServiceUnavailable || err != nil {
					return fmt.Errorf("message %d got %s", n, resp.Status)
				}
				refusals.Add(1)
				time.Sleep(time.Duration(seconds) * time.Second)
			}
		})
	}
	if err := clients.Wait(); err != nil {
		return r.withLogs(err)
	}
	ended, repeats, err := r.backend.wait(r.ctx, b.clients, harness.Patience)
	if err != nil {
		return r.withLogs(err)
	}
	writeRows(b.out, sc, [][]result{{{messages: b.clients, repeats: repeats, elapsed: ended.Sub(began), cpu: r.cpu(), memory: r.sample()}}})
	fmt.Fprintf(&b.notes, "\n%s: all %d were stored and delivered in %v, with %d answers of 503.\n", sc.name, b.clients, ended.Sub(began).Round(time.Second), refusals.Load())
	return nil
}

// post returns the answer without its body.
func post(ctx context.Context, client *http.Client, addr string, messages payloads, n int) (http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+addr+intakePath, io.NopCloser(messages.reader(n)))
	if err != nil {
		return http.Response{}, err
	}
	req.ContentLength = int64(messages.size)
	req.Header.Set("Content-Type", messages.contentType)
	resp, err := client.Do(req)
	if err != nil {
		return http.Response{}, fmt.Errorf("send message %d: %w", n, err)
	}
	return *resp, resp.Body.Close()
}
