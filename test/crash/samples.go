package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/esb/esb/test/internal/harness"
)

// sample is a message of a site. The archives in testdata hold samples, so what follows from a
// sample's fields cannot change unless they are written again.
type sample struct {
	Number, Size int
	ID           string
	State        sampleState
}

type sampleState string

const (
	isQueued    sampleState = "queued"
	isParked    sampleState = "parked"
	isDelivered sampleState = "delivered"
)

// Every third sample is a note: so small that the store keeps it in its index. The others are
// orders, which have an idempotency key.
func (m sample) store() string {
	if m.Number%3 == 0 {
		return notes
	}
	return orders
}

// heldBy names the store that has a sample which is not delivered.
func (m sample) heldBy() string {
	if m.State == isParked {
		return rejected
	}
	return m.store()
}

func (m sample) poison() bool { return m.Number%7 == 5 }

func (m sample) header() http.Header {
	if m.store() == notes {
		return http.Header{"User-Agent": nil}
	}
	return http.Header{"Content-Type": {"text/plain"}, numberHeader: {strconv.Itoa(m.Number)}}
}

// body is part of no other sample's, so it can be found in a file.
func (m sample) body() string {
	word := fmt.Sprintf(" pay=%d", m.Number)
	return fmt.Sprintf("[#%d%s]", m.Number, strings.Repeat(word, m.Size/len(word)))
}

func newSample(number int, random *rand.Rand) sample {
	m := sample{Number: number, State: isQueued}
	switch {
	case m.store() == notes:
	case random.IntN(20) == 0:
		m.Size = random.IntN(200 << 10)
	default:
		m.Size = random.IntN(2 << 10)
	}
	return m
}

// sampleNumber returns -1 for a body that does not start like a sample's.
func sampleNumber(body string) int {
	var number int
	if _, err := fmt.Sscanf(body, "[#%d", &number); err != nil {
		return -1
	}
	return number
}

// fill makes the site's data directory, and returns its messages by number. It takes several runs of
// esb, so that the directory has old and new files of each kind.
func (s *site) fill(random *rand.Rand, last ending) ([]sample, error) {
	const runs = 3
	var samples []sample
	for run := range runs {
		if err := s.start(); err != nil {
			return nil, err
		}
		if run == 0 {
			if err := errors.Join(s.control("deactivate"), s.deploy()); err != nil {
				return nil, err
			}
		}
		var err error
		samples, err = s.sendMore(samples, 60, random)
		if err != nil {
			return nil, err
		}
		if err := s.deliverFirst(samples, 25*(run+1)); err != nil {
			return nil, err
		}
		// The last write is then as often an acknowledgement as a message.
		samples, err = s.sendMore(samples, 20*random.IntN(2), random)
		if err != nil {
			return nil, err
		}
		how := last
		if run < runs-1 {
			how = endings[random.IntN(len(endings))]
		}
		if err := s.end(how); err != nil {
			return nil, err
		}
	}
	return samples, nil
}

func (s *site) sendMore(samples []sample, count int, random *rand.Rand) ([]sample, error) {
	for range count {
		m := newSample(len(samples), random)
		id, err := s.send(m)
		if err != nil {
			return nil, err
		}
		m.ID = id
		samples = append(samples, m)
	}
	return samples, nil
}

// deliverFirst lets the processors deliver or park the samples below a number, and notes their states.
func (s *site) deliverFirst(samples []sample, limit int) error {
	err := s.backend.Up(func(w http.ResponseWriter, r harness.Request) {
		m := sample{Number: sampleNumber(r.Body)}
		if m.Number >= limit {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else if m.poison() {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
	})
	if err := errors.Join(err, s.control("activate")); err != nil {
		return err
	}
	depths := map[string]int{}
	for i, m := range samples {
		switch {
		case i >= limit:
			depths[m.store()]++
		case m.poison():
			samples[i].State = isParked
			depths[rejected]++
		default:
			samples[i].State = isDelivered
		}
	}
	for store, depth := range depths {
		if err := s.awaitDepth(store, depth); err != nil {
			return err
		}
	}
	return s.control("deactivate")
}

// control tells both processors to "activate" or "deactivate".
func (s *site) control(verb string) error {
	return errors.Join(s.esb.Control(orders, verb), s.esb.Control(notes, verb))
}

func (s *site) deploy() error {
	if err := os.WriteFile(filepath.Join(s.Dir, "proxy.xml"), []byte(deployedConfig), 0o600); err != nil {
		return err
	}
	result, err := s.Run("deploy", "proxy.xml", "--admin", s.esb.Admin)
	if err == nil && result.Exit != 0 {
		err = fmt.Errorf("esb deploy: %v", result)
	}
	return err
}

// fillWith has a program make the data directory of a site in dir.
func fillWith(program, dir string, last ending, random *rand.Rand) ([]sample, error) {
	s, err := newSite(program, dir)
	if err != nil {
		return nil, err
	}
	defer s.close()
	return s.fill(random, last)
}
