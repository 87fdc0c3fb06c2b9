package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// trialsPerBatch share two data directories, one of each ending.
const trialsPerBatch = 50

// original is an undamaged data directory, which each trial copies.
type original struct {
	data    string
	ending  ending
	samples []sample
}

// target is a file that a trial may damage.
type target struct {
	*original
	file string
}

// runTrials damages one file of a data directory at a time. It goes on after a trial that fails.
func runTrials(ctx context.Context, s settings, dir string, out, progress io.Writer) error {
	program, err := s.findProgram(dir)
	if err != nil {
		return err
	}
	began := time.Now()
	var trials []*trial
	for len(trials) < s.trials {
		batch, err := s.planBatch(program, dir, len(trials))
		if err != nil {
			return err
		}
		var running errgroup.Group
		running.SetLimit(2)
		for _, t := range batch {
			running.Go(func() error {
				if err := ctx.Err(); err != nil {
					return err
				}
				t.outcome, t.err = t.run()
				if t.err != nil {
					t.outcome = failed
					fmt.Fprintf(progress, "%v: %v\n", t, t.err)
					return nil
				}
				fmt.Fprintf(progress, "%v: %s\n", t, t.outcome)
				return os.RemoveAll(t.dir)
			})
		}
		if err := running.Wait(); err != nil {
			return err
		}
		trials = append(trials, batch...)
	}
	return reportTrials(out, trials, s.seed, time.Since(began))
}

// planBatch makes the directories for the trials that follow those done, and chooses each one's file.
func (s settings) planBatch(program, dir string, done int) ([]*trial, error) {
	random := rand.New(rand.NewPCG(s.seed, uint64(done)))
	var targets []target
	for _, how := range endings {
		folder := filepath.Join(dir, fmt.Sprintf("%s-%d", how, done/trialsPerBatch+1))
		samples, err := fillWith(program, folder, how, random)
		if err != nil {
			return nil, err
		}
		o := &original{data: filepath.Join(folder, "data"), ending: how, samples: samples}
		more, err := o.targets(s.only)
		if err != nil {
			return nil, err
		}
		targets = append(targets, more...)
	}
	if targets == nil {
		return nil, errors.New("-only names no file of a data directory")
	}
	var batch []*trial
	for number := done + 1; number <= min(done+trialsPerBatch, s.trials); number++ {
		batch = append(batch, &trial{
			number:  number,
			program: program,
			dir:     filepath.Join(dir, fmt.Sprint("trial-", number)),
			target:  targets[random.IntN(len(targets))],
			random:  rand.New(rand.NewPCG(random.Uint64(), 0)),
		})
	}
	return batch, nil
}

// targets lists every file, or only those of some kinds. Those that hold messages are listed more often.
func (o *original) targets(only []string) ([]target, error) {
	weights := map[string]int{".sst": 4, ".mem": 8, ".vlog": 2}
	files, err := takeSnapshot(o.data)
	var targets []target
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if only != nil && !slices.Contains(only, fileKind(file)) {
			continue
		}
		for range max(weights[path.Ext(file)], 1) {
			targets = append(targets, target{original: o, file: file})
		}
	}
	return targets, err
}

// reportTrials returns an error with the first failures, if there are any.
func reportTrials(out io.Writer, trials []*trial, seed uint64, took time.Duration) error {
	byFile := map[string]map[outcome]int{}
	total := map[outcome]int{}
	var failures []error
	for _, t := range trials {
		kind := fileKind(t.file)
		if byFile[kind] == nil {
			byFile[kind] = map[outcome]int{}
		}
		byFile[kind][t.outcome]++
		total[t.outcome]++
		if t.err != nil && len(failures) < 5 {
			failures = append(failures, fmt.Errorf("%v: %w", t, t.err))
		}
	}
	fmt.Fprint(out, "| File | Harmless | Rebuilt | Parked | Refused | Failed |\n|---|---:|---:|---:|---:|---:|\n")
	for _, kind := range slices.Sorted(maps.Keys(byFile)) {
		n := byFile[kind]
		fmt.Fprintf(out, "| %s | %d | %d | %d | %d | %d |\n", kind, n[harmless], n[rebuilt], n[parkedSome], n[refused], n[failed])
	}
	fmt.Fprintf(out, "\nseed %d, %v: %d trials, %d harmless, %d rebuilt, %d parked, %d refused, %d failed\n",
		seed, took.Round(time.Second), len(trials), total[harmless], total[rebuilt], total[parkedSome], total[refused], total[failed])
	return errors.Join(failures...)
}
