package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/esb/esb/test/internal/harness"
)

// powerCuts take the place of the other faults in a run with -cuts.
var powerCuts = []fault{
	{"cut the power", 1, onBadger, restarts, cutPowerAfter(nil)},
	{"cut the power, with pages half written", 1, onBadger, restarts, cutPowerHalfWritten},
	{"cut the power, and again as esb starts", 2, onBadger, restarts, cutPowerTwice},
	// A kill leaves writes that were never synced, and the next process builds on them.
	{"kill esb, start it, and cut the power", 2, onBadger, restarts, cutPowerAfter(killThen(nil))},
	{"cut the power, with a backlog", 1, onBadger, restarts, cutPowerAfter(buildBacklog)},
	{"cut the power as esb stops", 1, onBadger, restarts, cutPowerAfter(func(_ context.Context, r *rig) error { return signalTo(r.esb.PID(), syscall.SIGTERM) })},
	{"stop esb, and cut the power", 0, onBadger, restarts, cutPowerAfter(func(_ context.Context, r *rig) error { return r.esb.Stop() })},
}

// buildBacklog has the backend fail until more is owed than can be delivered before the cut.
func buildBacklog(ctx context.Context, r *rig) error {
	failing := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
	r.backend.trouble.Store(&failing)
	defer r.backend.trouble.Store(nil)
	enough := harness.Until(func() bool {
		_, owed := r.ledger.counts()
		return owed >= maxOwed/2 || ctx.Err() != nil
	})
	if !enough {
		return errors.New("esb accepts no backlog")
	}
	return ctx.Err()
}

// cutPowerAfter does something first, if that is set.
func cutPowerAfter(first injection) injection {
	return func(ctx context.Context, r *rig) error {
		r.sleepUpTo(time.Second)
		if first != nil {
			if err := first(ctx, r); err != nil {
				return err
			}
		}
		r.sleepUpTo(100 * time.Millisecond)
		if err := r.cutPower(r.esb.Process, false); err != nil {
			return err
		}
		return r.start()
	}
}

func cutPowerHalfWritten(_ context.Context, r *rig) error {
	r.sleepUpTo(time.Second)
	if err := r.cutPower(r.esb.Process, true); err != nil {
		return err
	}
	return r.start()
}

func cutPowerTwice(_ context.Context, r *rig) error {
	if err := r.cutPower(r.esb.Process, r.random.IntN(2) == 0); err != nil {
		return err
	}
	p, err := r.install.Launch()
	if err != nil {
		return err
	}
	defer p.Kill()
	r.sleepUpTo(r.startTook)
	if p.Exited() {
		return fmt.Errorf("esb did not start:\n%s", p.Log())
	}
	if err := r.cutPower(p, r.random.IntN(2) == 0); err != nil {
		return err
	}
	return r.start()
}

// cutPower ends esb, and leaves a data directory with only what had reached the disk.
func (r *rig) cutPower(p *harness.Process, halfWritten bool) error {
	if !p.Exited() {
		if err := halt(p); err != nil {
			return err
		}
	}
	if halfWritten {
		if err := r.image.writeSomePages(r.random.Uint64()); err != nil {
			return err
		}
	}
	copied, err := r.image.copy()
	if err != nil {
		return err
	}
	if err := errors.Join(kill(r, p), r.image.discard()); err != nil {
		return err
	}
	return r.useImage(copied)
}

// useImage mounts an image, and puts the data directory on it.
func (r *rig) useImage(i *image) error {
	r.image = i
	if err := i.mount(); err != nil {
		return err
	}
	r.setData(filepath.Join(i.root, "data"))
	return nil
}

// halt stops esb and then its plugins, so that no new plugin is missed.
func halt(p *harness.Process) error {
	if err := haltProcess(p.PID()); err != nil {
		return err
	}
	plugins, err := p.Descendants()
	for _, pid := range plugins {
		err = errors.Join(err, haltProcess(pid))
	}
	return err
}

// haltProcess waits for every thread, since the others run on while one finishes a system call.
func haltProcess(pid int) error {
	if err := signalTo(pid, syscall.SIGSTOP); err != nil {
		return err
	}
	halted := harness.Until(func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid)) // The pattern is valid.
		for _, thread := range threads {
			status, err := os.ReadFile(thread)
			if err == nil && !strings.Contains(string(status), "State:\tT") && !strings.Contains(string(status), "State:\tZ") {
				return false
			}
		}
		return true
	})
	if !halted {
		return fmt.Errorf("process %d does not stop", pid)
	}
	return nil
}

// checkNoDamageReported looks through the logs of all starts: a power cut damages nothing.
func (r *rig) checkNoDamageReported() error {
	logs, err := filepath.Glob(filepath.Join(r.dir, "*.log"))
	for _, log := range logs {
		text, err := os.ReadFile(log)
		if err != nil {
			return err
		}
		for line := range strings.Lines(string(text)) {
			if strings.Contains(line, "damaged") {
				return fmt.Errorf("a false report of damage in %s: %s", filepath.Base(log), line)
			}
		}
	}
	return err
}

// spaceAllowance is what a drained data directory may take beside its ballast, its tracked events and its parked messages.
// The store leaves the last 4 MiB of messages alone, with their keys.
const spaceAllowance = 8 << 20

// awaitSpace waits until the space of delivered messages is given back, and returns what is still taken.
func (r *rig) awaitSpace(ctx context.Context, parked [][]byte) (taken int64, err error) {
	limit := int64(spaceAllowance)
	for _, body := range parked {
		limit += int64(len(body))
	}
	ctx, cancel := context.WithTimeout(ctx, r.patience)
	defer cancel()
	for {
		taken, err = spaceTaken(r.data)
		if err != nil || taken <= limit {
			return taken, err
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return taken, fmt.Errorf("space is not given back: all is delivered, and the data still takes %d MiB", taken>>20)
		}
	}
}

func spaceTaken(dir string) (total int64, err error) {
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() == "BALLAST" {
			return err
		}
		if entry.Name() == "tracking" {
			return fs.SkipDir // Events outlast their messages, within a bound of their own.
		}
		info, err := entry.Info()
		if errors.Is(err, fs.ErrNotExist) {
			return nil // The store has just deleted it.
		}
		if err == nil {
			total += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return err
	})
	return total, err
}
