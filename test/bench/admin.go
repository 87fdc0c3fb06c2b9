package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/esb/esb/test/internal/harness"
)

const (
	// shallow is the depth that -backlog is compared with, and adminCalls the calls in a round.
	shallow    = 1000
	adminCalls = 200
)

// adminGet reads a path of the admin listener to its end.
func adminGet(ctx context.Context, addr, path string, into io.Writer) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+path, nil)
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+harness.Token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if _, err = io.Copy(into, resp.Body); err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s", path, resp.Status)
	}
	return err
}

// observe asks what an open console and Prometheus ask, until ctx ends.
func observe(ctx context.Context, addr string, fail func(error)) {
	poll := func(every time.Duration, paths ...string) {
		for tick := time.Tick(every); ctx.Err() == nil; {
			for _, path := range paths {
				if err := adminGet(ctx, addr, path, io.Discard); err != nil {
					fail(err)
				}
			}
			select {
			case <-tick:
			case <-ctx.Done():
			}
		}
	}
	go poll(2*time.Second, "/api/v1/stores", "/api/v1/processors", "/api/v1/flows", "/api/v1/history?samples=60")
	go poll(5*time.Second, "/metrics")
}

// compareDepths times admin calls on two servers that run side by side, with a shallow and a deep
// store, and take turns call by call. Its rate is that of the median call.
func (b *bench) compareDepths(ctx context.Context, sc scenario) error {
	depths := []int{min(shallow, b.backlog), b.backlog}
	servers := make([]*harness.ESB, len(depths))
	for i, sub := range sc.subjects {
		r, err := b.newRig(ctx, sc, sub)
		defer r.close()
		if err == nil {
			servers[i], err = r.admin()
		}
		if err == nil {
			_, err = r.accept(depths[i])
		}
		if err != nil {
			return err
		}
		ctx = r.ctx
		if depth, err := servers[i].Depth("queue"); err != nil || depth != depths[i] {
			return errors.Join(fmt.Errorf("the store holds %d of %d messages", depth, depths[i]), err)
		}
	}

	for _, call := range []struct{ name, path string }{{"list", "/api/v1/stores"}, {"browse", "/api/v1/stores/queue/messages?limit=50"}} {
		results := make([][]result, len(servers))
		for round := range b.rounds {
			medians, err := medianTimes(ctx, servers, call.path)
			if err != nil {
				return err
			}
			for i, median := range medians {
				fmt.Fprintf(b.progress, "%s-%s, %d messages, round %d: %v a call\n", sc.name, call.name, depths[i], round+1, median)
				memory, _ := servers[i].AnonymousMemory() // 0 is reported as not measured
				results[i] = append(results[i], result{messages: depths[i], call: median, memory: memory})
			}
		}
		writeRows(b.out, scenario{name: sc.name + "-" + call.name, subjects: sc.subjects}, results)
	}
	return nil
}

func medianTimes(ctx context.Context, servers []*harness.ESB, path string) (medians []time.Duration, err error) {
	times := make([][]time.Duration, len(servers))
	for range adminCalls {
		for i, server := range servers {
			start := time.Now()
			if err := adminGet(ctx, server.Admin, path, io.Discard); err != nil {
				return nil, err
			}
			times[i] = append(times[i], time.Since(start))
		}
	}
	for _, each := range times {
		slices.Sort(each)
		medians = append(medians, each[len(each)/2])
	}
	return medians, nil
}
