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
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+r.http+"/services/"+laneNames[m.lane()], bytes.NewReader(m.body(r.seed)))
	if err != nil {
		return false
	}
	request.Header.Set("Content-Type", "application/octet-stream")
	request.Header.Set(numberHeader, m.String())
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body) // The status is the answer.
	return response.StatusCode == http.StatusAccepted
}

// backend takes messages, unless it is in trouble. A request that meets trouble has not arrived.
type backend struct {
	ledger  *ledger
	trouble atomic.Pointer[http.HandlerFunc]
}

func (b *backend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	if trouble := b.trouble.Load(); trouble != nil {
		(*trouble)(w, r)
	} else if b.ledger.arrive(body, r.Header.Get(numberHeader), r.Header.Get("ESB-Message-Id")) {
		w.WriteHeader(http.StatusUnprocessableEntity)
	}
}
