package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/internal/harness"
)

const (
	killsPerUpgrade = 5
	// An archive holds this file beside the data directory.
	samplesFile = "samples.json"
)

// oldArchive is a data directory that release 9e36574 wrote.
func oldArchive(how ending) (string, error) {
	root, err := build.Root()
	return filepath.Join(root, "test", "crash", "testdata", "9e36574-"+string(how)+".tar.gz"), err
}

// The stages at which a kill can find an upgrade. It has changed some file by then.
const (
	stageBegun    = "before the store has its new format"
	stageHalfDone = "before the directory has its new format"
	stageDone     = "after the upgrade"
)

// runUpgrades starts the program on data of an earlier release, kills it as it starts, and does so again.
func runUpgrades(ctx context.Context, s settings, dir string, out, progress io.Writer) error {
	program, err := s.findProgram(dir)
	if err != nil {
		return err
	}
	began := time.Now()
	kills := map[string]int{}
	for n := 1; n <= s.upgrades; n++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		how := endings[n%len(endings)]
		folder := filepath.Join(dir, fmt.Sprint("upgrade-", n))
		err := upgrade(program, s.oldProgram, folder, how, rand.New(rand.NewPCG(s.seed, uint64(n))), kills)
		if err != nil {
			return fmt.Errorf("upgrade %d, of a directory whose esb was %s: %w", n, how, err)
		}
		fmt.Fprintf(progress, "upgrade %d, of a directory whose esb was %s: whole\n", n, how)
		if err := os.RemoveAll(folder); err != nil {
			return err
		}
	}
	fmt.Fprint(out, "| Killed | Times |\n|---|---:|\n")
	for _, stage := range []string{stageBegun, stageHalfDone, stageDone} {
		fmt.Fprintf(out, "| %s | %d |\n", stage, kills[stage])
	}
	fmt.Fprintf(out, "\nseed %d, %v: %d upgrades, all whole\n", s.seed, time.Since(began).Round(time.Second), s.upgrades)
	return nil
}

func upgrade(program, oldProgram, dir string, how ending, random *rand.Rand, kills map[string]int) error {
	samples, err := writeOldData(oldProgram, dir, how, random)
	if err != nil {
		return err
	}
	s, err := newSite(program, dir)
	if err != nil {
		return err
	}
	defer s.close()
	old, err := s.formats()
	if err != nil {
		return err
	}
	moments, err := s.chooseMoments(random)
	if err != nil {
		return err
	}
	for i, changes := range moments {
		if _, err := s.killAfterChanges(changes); err != nil {
			return fmt.Errorf("start %d: %w", i+1, err)
		}
		now, err := s.formats()
		switch {
		case err != nil:
			return err
		case now.store == old.store:
			kills[stageBegun]++
		case now.directory == old.directory:
			kills[stageHalfDone]++
		default:
			kills[stageDone]++
		}
	}
	if err := s.start(); err != nil {
		return err
	}
	r, err := s.deliverAll(samples)
	if err != nil {
		return err
	}
	return r.err()
}

// writeOldData puts a data directory into dir: a new one by the old program, or else an archive's.
func writeOldData(oldProgram, dir string, how ending, random *rand.Rand) ([]sample, error) {
	if oldProgram != "" {
		return fillWith(oldProgram, dir, how, random)
	}
	archive, err := oldArchive(how)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.Mkdir(dir, 0o700), command("tar", "-xf", archive, "-C", dir)); err != nil {
		return nil, err
	}
	text, err := os.ReadFile(filepath.Join(dir, samplesFile))
	if err != nil {
		return nil, err
	}
	var samples []sample
	err = json.Unmarshal(text, &samples)
	return samples, err
}

// formats are the versions that the data directory and the Badger store state.
type formats struct{ directory, store string }

func (s *site) formats() (formats, error) {
	directory, directoryErr := os.ReadFile(filepath.Join(s.data, "format"))
	store, storeErr := os.ReadFile(filepath.Join(s.data, "stores", "badger", "FORMAT"))
	return formats{directory: string(directory), store: string(store)}, errors.Join(directoryErr, storeErr)
}

// chooseMoments counts the changes of a whole upgrade, on a copy, and chooses after how many each kill comes.
func (s *site) chooseMoments(random *rand.Rand) ([]int, error) {
	spare, err := newSite(s.Program, filepath.Join(s.Dir, "spare"))
	if err != nil {
		return nil, err
	}
	defer spare.close()
	if err := spare.copyData(s.data); err != nil {
		return nil, err
	}
	total, err := spare.killAfterChanges(math.MaxInt)
	if err != nil {
		return nil, err
	}
	moments := make([]int, killsPerUpgrade)
	for i := range moments {
		moments[i] = 1 + int(random.Float64()*float64(total))
	}
	// A late kill would leave the early ones nothing to interrupt.
	slices.Sort(moments)
	return moments, nil
}

// killAfterChanges starts esb, and kills it once its files have been seen to change so many times, or
// it is ready. The writes of a start take a few milliseconds, which a kill at a random time would mostly miss.
func (s *site) killAfterChanges(changes int) (seen int, err error) {
	last := listFiles(s.data)
	p, err := s.Launch()
	if err != nil {
		return 0, err
	}
	// There is no time to look for the plugins first. The kernel kills them with esb.
	defer p.Kill()
	for deadline := time.Now().Add(harness.Patience); seen < changes; {
		if p.Exited() || time.Now().After(deadline) {
			return seen, fmt.Errorf("esb did not start:\n%s", p.Log())
		}
		if now := listFiles(s.data); now != last {
			last = now
			seen++
		} else if strings.Contains(p.Log(), "msg=ready") {
			break
		}
	}
	return seen, nil
}

// listFiles returns the names and sizes in a directory that is changing. What vanishes is left out.
func listFiles(dir string) string {
	var list strings.Builder
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			fmt.Fprintln(&list, path, info.Size())
		}
		return nil
	})
	return list.String()
}
