package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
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

// upgradeTally counts the kills by how far the start had come.
type upgradeTally struct {
	// inOldFormat are those after the first change to a file, with the upgrade not yet finished.
	inOldFormat, inNewFormat, whenReady int
}

// runUpgrades starts the program on data of an earlier release, kills it as it starts, and does so again.
func runUpgrades(ctx context.Context, s settings, dir string, out, progress io.Writer) error {
	program, err := s.findProgram(dir)
	if err != nil {
		return err
	}
	began := time.Now()
	var tally upgradeTally
	for n := 1; n <= s.upgrades; n++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		how := endings[n%len(endings)]
		folder := filepath.Join(dir, fmt.Sprint("upgrade-", n))
		err := upgrade(program, s.oldProgram, folder, how, rand.New(rand.NewPCG(s.seed, uint64(n))), &tally)
		if err != nil {
			return fmt.Errorf("upgrade %d, of a directory whose esb was %s: %w", n, how, err)
		}
		fmt.Fprintf(progress, "upgrade %d, of a directory whose esb was %s: whole\n", n, how)
		if err := os.RemoveAll(folder); err != nil {
			return err
		}
	}
	fmt.Fprintf(out, "| Killed | Times |\n|---|---:|\n| in the old format | %d |\n| in the new format | %d |\n| when ready | %d |\n",
		tally.inOldFormat, tally.inNewFormat, tally.whenReady)
	fmt.Fprintf(out, "\nseed %d, %v: %d upgrades, all whole\n", s.seed, time.Since(began).Round(time.Second), s.upgrades)
	return nil
}

func upgrade(program, oldProgram, dir string, how ending, random *rand.Rand, tally *upgradeTally) error {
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
	for i := range killsPerUpgrade {
		// Later kills come later, since an early one would find the work that it interrupts done.
		wasReady, err := s.killAfterChanges(1 + random.IntN(2+3*i))
		if err != nil {
			return fmt.Errorf("start %d: %w", i+1, err)
		}
		now, err := s.formats()
		switch {
		case err != nil:
			return err
		case wasReady:
			tally.whenReady++
		case now.directory == old.directory || now.store == old.store:
			tally.inOldFormat++
		default:
			tally.inNewFormat++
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

// killAfterChanges starts esb, and kills it once its files have been seen to change so many times.
// The writes of a start take a few milliseconds, which a kill at a random time would mostly miss.
func (s *site) killAfterChanges(changes int) (wasReady bool, err error) {
	last := listFiles(s.data)
	p, err := s.Launch()
	if err != nil {
		return false, err
	}
	defer p.Kill()
	for deadline := time.Now().Add(harness.Patience); changes > 0 && !wasReady; {
		if p.Exited() || time.Now().After(deadline) {
			return false, fmt.Errorf("esb did not start:\n%s", p.Log())
		}
		if now := listFiles(s.data); now != last {
			last = now
			changes--
		} else {
			wasReady = strings.Contains(p.Log(), "msg=ready")
		}
	}
	// There is no time to look for the plugins first. The kernel kills them with esb.
	p.Kill()
	return wasReady, nil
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
