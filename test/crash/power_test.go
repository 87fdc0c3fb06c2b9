package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/esb/esb/test/broker/launch"
	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/need"
)

func TestPowerCutsLoseNothingAndTheSpaceComesBack(t *testing.T) {
	need.Slow(t, "is a long crash run")
	t.Parallel()
	// So many messages take twice the space that may stay taken.
	report, err := crash(t, "-seed=9", "-messages=15000", "-cuts", fmt.Sprint(len(powerCuts)))
	if err != nil || strings.Count(report, "\n| ") != len(powerCuts) || !strings.Contains(report, " 0 lost\ndrained, ") {
		t.Errorf("%v\n%s", err, report)
	}
}

func TestABuildThatSkipsTheSyncIsCaught(t *testing.T) {
	// Without the second edit the store itself would notice the loss, and refuse to start.
	program := mutant(t, "cmd/esb",
		build.Edit{File: "stores/badger/engine.go", Old: "WithSyncWrites(true)", New: "WithSyncWrites(false)"},
		build.Edit{File: "stores/badger/commit.go", Old: "d.confirmed.write(next.Number)", New: "d.confirmed.write(0)"},
	)
	report, err := crash(t, "-esb", program, "-dir", t.TempDir(), plainLanes, "-seed=9", "-cuts=1", "-clients=8", "-only=cut the power, with a backlog", "-patience=3s")
	if text := fmt.Sprint(err); !strings.Contains(text, " lost, first ") || !strings.Contains(text, "-seed 9 -cuts 1") {
		t.Errorf("no loss is reported with its seed: %v\n%s", err, report)
	}
}

func TestACopyOfTheImageHasOnlyWhatReachedTheDisk(t *testing.T) {
	need.Slow(t, "mounts a file system")
	const pages = 64
	page := strings.Repeat("x", os.Getpagesize())
	disk, err := newImage(t.TempDir())
	if err == nil {
		defer disk.unmount()
		err = disk.mount()
	}
	if errors.Is(err, launch.ErrUnavailable) {
		need.Missing(t, err.Error())
	}
	check(t, err)
	file, err := os.Create(filepath.Join(disk.root, "file"))
	check(t, err)
	defer file.Close()
	pagesAfterACut := func() int {
		copied, err := disk.copy()
		check(t, err)
		defer func() { check(t, copied.discard()) }()
		check(t, copied.mount())
		content, err := os.ReadFile(filepath.Join(copied.root, "file"))
		check(t, err)
		return strings.Count(string(content), page)
	}

	check(t, file.Truncate(int64(pages*len(page))))
	check(t, file.Sync())
	for range pages {
		_, err := file.WriteString(page)
		check(t, err)
	}
	if n := pagesAfterACut(); n != 0 {
		t.Errorf("%d pages survive without a sync", n)
	}
	check(t, disk.writeSomePages(1))
	if n := pagesAfterACut(); n == 0 || n == pages {
		t.Errorf("%d of %d pages survive when half are written", n, pages)
	}
	check(t, file.Sync())
	if n := pagesAfterACut(); n != pages {
		t.Errorf("%d of %d pages survive a sync", n, pages)
	}
}
