package main

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/esb/esb/test/internal/harness"
)

const (
	soakRate = 3000
	// soakParts is how many stretches of the run are reported, and soakSamples the samples in each.
	soakParts, soakSamples = 5, 90
)

// holdings is what a server holds at one moment, or the most of each in a stretch.
type holdings struct{ memory, disk, goroutines, files int64 }

func (h *holdings) raise(to holdings) {
	*h = holdings{max(h.memory, to.memory), max(h.disk, to.disk), max(h.goroutines, to.goroutines), max(h.files, to.files)}
}

// soak sends at a steady rate for -soak, and reports the most that esb held in each stretch.
func (b *bench) soak(ctx context.Context, sc scenario) error {
	r, err := b.newRig(ctx, sc, sc.subjects[0])
	defer r.close()
	if err != nil {
		return err
	}
	e, err := r.admin()
	if err != nil {
		return err
	}
	var peaks [soakParts]holdings
	sampled := make(chan struct{})
	go func() {
		defer close(sampled)
		began := time.Now()
		for part := range peaks {
			end := began.Add(b.soakFor * time.Duration(part+1) / soakParts)
			for first := true; r.ctx.Err() == nil && (first || time.Now().Before(end)); first = false {
				now, err := holdingsOf(r.ctx, e, r.dir)
				if err != nil {
					r.fail(err)
				}
				peaks[part].raise(now)
				time.Sleep(b.soakFor / (soakParts * soakSamples))
			}
		}
	}()
	r.next.every = time.Second / soakRate
	run, err := r.relay(max(int(b.soakFor/r.next.every), 1))
	if err != nil {
		return err
	}
	if <-sampled; r.ctx.Err() != nil {
		return context.Cause(r.ctx)
	}
	writeRows(b.out, sc, [][]result{{run}})
	fmt.Fprintf(&b.notes, "\n| %s, the most until | Memory | Disk | Goroutines | Open files |\n|---|---:|---:|---:|---:|\n", sc.name)
	for part, h := range peaks {
		fmt.Fprintf(&b.notes, "| %v | %s | %s | %d | %d |\n", b.soakFor*time.Duration(part+1)/soakParts, megabytes(h.memory), megabytes(h.disk), h.goroutines, h.files)
	}
	return nil
}

var goroutinesMetric = regexp.MustCompile(`(?m)^go_goroutines (\d+)$`)

func holdingsOf(ctx context.Context, e *harness.ESB, dir string) (h holdings, err error) {
	var metrics strings.Builder
	if err := adminGet(ctx, e.Admin, "/metrics", &metrics); err != nil {
		return h, err
	}
	found := goroutinesMetric.FindStringSubmatch(metrics.String())
	if found == nil {
		return h, fmt.Errorf("/metrics has no line like %s", goroutinesMetric)
	}
	// Off Linux, memory and files stay 0.
	h.memory, _ = e.AnonymousMemory()
	files, _ := e.OpenFiles()
	h.files, h.disk = int64(files), diskUse(dir)
	h.goroutines, err = strconv.ParseInt(found[1], 10, 64)
	return h, err
}

// diskUse counts blocks, since Badger's files are sparse. A file that goes meanwhile takes none.
func diskUse(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		var stat syscall.Stat_t
		if syscall.Lstat(path, &stat) == nil {
			total += stat.Blocks * 512
		}
		return nil
	})
	return total
}
