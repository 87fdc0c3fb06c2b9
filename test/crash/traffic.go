package main

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	numberHeader = "X-Number"
	keyHeader    = "X-Customer"
	// maxOwed holds the clients back, so that the backlog fits a small disk.
	maxOwed = 4000
	// A client gives up on a request after this, as real ones do.
	clientPatience = 10 * time.Second
)

// send starts the clients. Each waits for an answer before its next message, and never sends one twice.
func (r *rig) send(ctx context.Context) (stop func()) {
	var stopping atomic.Bool
	var clients sync.WaitGroup
	transport := &http.Transport{MaxIdleConnsPerHost: r.clients, DisableCompression: true}
	client := &http.Client{Transport: transport, Timeout: clientPatience}
	for id := range r.clients {
		clients.Go(func() {
			for !stopping.Load() && ctx.Err() == nil {
				if _, owed := r.ledger.counts(); owed > maxOwed || !r.post(ctx, client, id) {
					time.Sleep(50 * time.Millisecond)
				}
			}
		})
	}
	return func() {
		stopping.Store(true)
		clients.Wait()
		transport.CloseIdleConnections()
	}
}

func (r *rig) post(ctx context.Context, client *http.Client, id int) (accepted bool) {
	m, answered := r.ledger.open(id)
	defer func() { answered(accepted) }()
	lane := r.lanes[r.ledger.laneOf(m)]
	body, contentType := m.body(r.seed), "application/octet-stream"
	if lane.batch > 0 {
		body, contentType = wrap(body), "application/json"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+r.http+"/services/"+lane.name, bytes.NewReader(body))
	if err != nil {
		return false
	}
	request.Header.Set("Content-Type", contentType)
	request.Header.Set(keyHeader, m.key())
	request.Header.Set(numberHeader, m.String())
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body) // The status is the answer.
	return response.StatusCode == http.StatusAccepted
}
