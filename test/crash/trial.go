package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/esb/esb/test/internal/harness"
)

// outcome is how esb met the damage when it started.
type outcome string

const (
	harmless outcome = "harmless"
	// rebuilt is harmless too, but esb has missed the file and said so.
	rebuilt    outcome = "rebuilt"
	parkedSome outcome = "parked"
	refused    outcome = "refused"
	failed     outcome = "failed"
)

// trial damages a copy of a data directory, and then starts esb on it, checks it and salvages it.
type trial struct {
	target
	number       int
	program, dir string
	random       *rand.Rand

	damage  damage
	outcome outcome
	err     error
}

func (t *trial) String() string {
	return fmt.Sprintf("trial %d, esb %s, %v", t.number, t.ending, t.damage)
}

func (t *trial) run() (outcome, error) {
	var err error
	t.damage, err = chooseDamage(t.data, t.file, t.random)
	if err != nil {
		return failed, err
	}
	// The file's content is large, and the trial is kept for the report.
	defer func() { t.damage.content = nil }()

	// This site is never started, so a trial that fails leaves the damage as it was.
	damaged, err := newSite(t.program, filepath.Join(t.dir, "damaged"))
	if err != nil {
		return failed, err
	}
	defer damaged.close()
	if err := errors.Join(damaged.copyData(t.data), t.damage.apply(damaged.data)); err != nil {
		return failed, err
	}
	before, err := takeSnapshot(damaged.data)
	if err != nil {
		return failed, err
	}
	met, err := t.start(damaged.data, before)
	if err != nil {
		return failed, fmt.Errorf("start: %w", err)
	}
	if err := t.check(damaged, met); err != nil {
		return failed, fmt.Errorf("check: %w", err)
	}
	if err := t.salvage(damaged, met); err != nil {
		return failed, fmt.Errorf("salvage: %w", err)
	}
	return met, before.checkUnchanged(damaged.data, "check or salvage")
}

func (t *trial) start(damaged string, before snapshot) (outcome, error) {
	s, err := newSite(t.program, filepath.Join(t.dir, "started"))
	if err != nil {
		return failed, err
	}
	defer s.close()
	if err := s.copyData(damaged); err != nil {
		return failed, err
	}
	p, err := s.Launch()
	if err != nil {
		return failed, err
	}
	s.esb, err = harness.Await(p)
	if err != nil {
		return refused, errors.Join(t.checkRefusal(p.Log(), err), before.checkUnchanged(s.data, "the refusal"))
	}
	r, err := s.deliverAll(t.samples)
	if err != nil {
		return failed, err
	}
	if r.unreadable == 0 && t.damage.isNamedIn(p.Log()) {
		return rebuilt, r.err()
	}
	if r.unreadable == 0 {
		return harmless, r.err()
	}
	if len(r.missing) != r.unreadable {
		return failed, r.err()
	}
	r.unreadable = 0
	r.missing = t.untouched(r.missing)
	return parkedSome, r.err()
}

// refusalExit has 2 for a damaged deployment, which is part of the configuration.
var refusalExit = regexp.MustCompile(`\(exit status [12]\)`)

func (t *trial) checkRefusal(log string, startErr error) error {
	switch {
	case !refusalExit.MatchString(startErr.Error()):
		return startErr
	case !t.damage.isNamedIn(log):
		return fmt.Errorf("the refusal does not name the file:\n%s", log)
	case !strings.Contains(log, "esb data salvage"):
		return fmt.Errorf("the refusal does not name the way out:\n%s", log)
	}
	return nil
}

func (t *trial) untouched(samples []sample) []sample {
	return slices.DeleteFunc(slices.Clone(samples), t.damage.touches)
}

// dataReport is what `esb data check` and `esb data salvage` print with --json.
type dataReport struct {
	Stores []storeReport
	Damage []struct{ File, Problem string }
}

type storeReport struct {
	Name      string
	Lost      int
	Uncertain bool
}

func (report dataReport) mayHaveLost(name string) bool {
	return slices.ContainsFunc(report.Stores, func(s storeReport) bool { return s.Name == name && (s.Lost > 0 || s.Uncertain) })
}

// runData runs `esb data`, and requires it to report damage, by the file's name, just if a start met any.
func (t *trial) runData(s *site, met outcome, wantExit int, args ...string) (dataReport, error) {
	var report dataReport
	result, err := s.Run(slices.Concat([]string{"data"}, args, []string{"--json"})...)
	if err != nil {
		return report, err
	}
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		return report, fmt.Errorf("%w: %v", err, result)
	}
	if found := len(report.Damage) > 0; found == (met == harmless) || result.Exit != wantExit {
		return report, fmt.Errorf("does not agree with the start, whose outcome was %q: %v", met, result)
	}
	if met != harmless && !t.damage.isNamedIn(result.Stdout) {
		return report, fmt.Errorf("does not name the file: %v", result)
	}
	return report, nil
}

func (t *trial) check(damaged *site, met outcome) error {
	wantExit := 1
	if met == harmless {
		wantExit = 0
	}
	_, err := t.runData(damaged, met, wantExit, "check")
	return err
}

func (t *trial) salvage(damaged *site, met outcome) error {
	s, err := newSite(t.program, filepath.Join(t.dir, "salvaged"))
	if err != nil {
		return err
	}
	defer s.close()
	report, err := t.runData(damaged, met, 0, "salvage", "--to", s.data)
	if err != nil {
		return err
	}
	if err := s.start(); err != nil {
		return err
	}
	r, err := s.deliverAll(t.samples)
	if err != nil {
		return err
	}
	if met == harmless || met == rebuilt {
		return r.err()
	}
	if err := report.checkAdmits(r); err != nil {
		return err
	}
	// What is left after the damage's own share is taken off, salvage should have recovered.
	r.missing = t.untouched(r.missing)
	r.repeated = nil
	// The keys of a store that may have lost a message are dropped, so that it can be sent again.
	if t.damage.inIndex() || report.mayHaveLost(orders) {
		r.forgottenKeys = 0
	}
	r.activated = r.activated && !strings.HasPrefix(t.file, "processors/")
	r.undeployed = r.undeployed && !strings.HasPrefix(t.file, "deployed/")
	return r.err()
}

// checkAdmits requires each store's count of lost messages to be exact, unless the report says that it is not.
func (report dataReport) checkAdmits(r recovery) error {
	unadmitted := map[string]int{}
	for _, m := range r.missing {
		unadmitted[m.heldBy()]++
	}
	uncertain := map[string]bool{}
	for _, store := range report.Stores {
		unadmitted[store.Name] -= store.Lost
		uncertain[store.Name] = store.Uncertain
	}
	for store, n := range unadmitted {
		if n != 0 && !uncertain[store] {
			return fmt.Errorf("the report is wrong about what %s has lost: %+v; missing are %d, first %v", store, report, len(r.missing), firstNumbers(r.missing))
		}
	}
	for _, m := range r.repeated {
		if !uncertain[m.store()] {
			return fmt.Errorf("the report does not warn of repeats: %+v; found %w", report, r.err())
		}
	}
	return nil
}
