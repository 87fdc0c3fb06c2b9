package main

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/esb/esb/test/internal/harness"
)

// recovery is what an esb made of a site's data directory, short of delivering anything changed.
type recovery struct {
	// missing samples were queued or parked, and did not arrive. repeated ones had arrived before.
	missing, repeated []sample
	// unreadable counts the messages that are parked as such.
	unreadable    int
	forgottenKeys int
	// activated is set if a processor is no longer deactivated, and undeployed if the deployed proxy is gone.
	activated, undeployed bool
}

// err is nil if the directory was whole.
func (r recovery) err() error {
	var flaws []string
	add := func(found bool, format string, args ...any) {
		if found {
			flaws = append(flaws, fmt.Sprintf(format, args...))
		}
	}
	add(len(r.missing) > 0, "%d missing, first %v", len(r.missing), firstNumbers(r.missing))
	add(len(r.repeated) > 0, "%d repeated, first %v", len(r.repeated), firstNumbers(r.repeated))
	add(r.unreadable > 0, "%d parked as unreadable", r.unreadable)
	add(r.forgottenKeys > 0, "%d idempotency keys forgotten", r.forgottenKeys)
	add(r.activated, "a processor is no longer deactivated")
	add(r.undeployed, "the deployment is gone")
	if flaws == nil {
		return nil
	}
	return errors.New(strings.Join(flaws, "; "))
}

func firstNumbers(samples []sample) []int {
	var numbers []int
	for _, m := range samples[:min(len(samples), 5)] {
		numbers = append(numbers, m.Number)
	}
	return numbers
}

// deliverAll has the running esb deliver all that it holds, and stops it. Anything changed is an error.
func (s *site) deliverAll(samples []sample) (r recovery, err error) {
	for _, name := range queues {
		p, err := s.esb.Processor(name)
		if err != nil {
			return r, err
		}
		r.activated = r.activated || p.State != "deactivated"
	}
	got, err := s.post("deployed", http.Header{}, "")
	if err != nil {
		return r, err
	}
	r.undeployed = got.status == http.StatusNotFound
	if !r.undeployed && got.body != deployedAnswer {
		return r, fmt.Errorf("the deployed proxy is changed, and answers %d %q", got.status, got.body)
	}

	if err := errors.Join(s.control("activate"), s.awaitEmptyQueues()); err != nil {
		return r, err
	}
	queued := len(s.backend.Requests())
	r.unreadable, err = s.replayParked()
	if err != nil {
		return r, err
	}
	r.missing, r.repeated, err = compareArrivals(samples, s.backend.Requests(), queued)
	if err != nil {
		return r, err
	}
	r.forgottenKeys, err = s.countForgottenKeys(samples)
	return r, errors.Join(err, s.esb.Stop())
}

func (s *site) awaitEmptyQueues() error {
	if err := s.awaitDepth(orders, 0); err != nil {
		return err
	}
	return s.awaitDepth(notes, 0)
}

// replayParked replays all that esb agrees to, and counts the rest, which must be marked unreadable.
func (s *site) replayParked() (unreadable int, err error) {
	// The command fails if it leaves any, and those are looked at below.
	if _, err := s.Run("store", "replay", rejected, "--admin", s.esb.Admin); err != nil {
		return 0, err
	}
	if err := s.awaitEmptyQueues(); err != nil {
		return 0, err
	}
	stores, err := s.esb.Stores()
	if err != nil {
		return 0, err
	}
	for _, store := range stores {
		left, err := s.esb.List(store.Name)
		if err != nil {
			return 0, err
		}
		for _, m := range left {
			if m.Failure == nil || m.Failure.Code != "unreadable" {
				return 0, fmt.Errorf("message %s stays in store %s, and is not marked unreadable: %+v", m.ID, store.Name, m.Failure)
			}
			unreadable++
		}
	}
	return unreadable, nil
}

// compareArrivals takes the backend's requests, of which the first so many came before the replay.
func compareArrivals(samples []sample, requests []harness.Request, queued int) (missing, repeated []sample, err error) {
	arrived := make([]bool, len(samples))
	last := map[string]int{}
	for i, request := range requests {
		number := sampleNumber(request.Body)
		if number < 0 || number >= len(samples) || !isUnchanged(samples[number], request) {
			return nil, nil, fmt.Errorf("a changed message was delivered: %s %s %v %.60q", request.Method, request.URI, request.Header, request.Body)
		}
		m := samples[number]
		if i < queued {
			if number < last[m.store()] {
				return nil, nil, fmt.Errorf("message %d was delivered after %d", number, last[m.store()])
			}
			last[m.store()] = number
		}
		if arrived[number] || m.State == isDelivered {
			repeated = append(repeated, m)
		}
		arrived[number] = true
	}
	missing = slices.DeleteFunc(slices.Clone(samples), func(m sample) bool { return arrived[m.Number] || m.State == isDelivered })
	return missing, repeated, nil
}

func isUnchanged(m sample, r harness.Request) bool {
	for _, name := range []string{"Content-Type", numberHeader} {
		if sent := m.header().Get(name); sent != "" && r.Header.Get(name) != sent {
			return false
		}
	}
	return r.Method == http.MethodPost && r.URI == "/" && r.Body == m.body() && r.Header.Get("ESB-Message-Id") == m.ID
}

// countForgottenKeys sends each order again. One whose key is remembered is not stored, and so does not arrive.
func (s *site) countForgottenKeys(samples []sample) (int, error) {
	before := len(s.backend.Requests())
	for _, m := range samples {
		if m.store() != orders {
			continue
		}
		if _, err := s.send(m); err != nil {
			return 0, err
		}
	}
	err := s.awaitEmptyQueues()
	return len(s.backend.Requests()) - before, err
}
