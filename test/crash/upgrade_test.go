package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/need"
)

var writeOldWith = flag.String("write-old-with", "", "write the archives in testdata again, with this build of 9e36574")

func TestOldDataOpensWholeThoughItsUpgradeIsKilled(t *testing.T) {
	if *writeOldWith != "" {
		writeArchives(t, *writeOldWith)
	}
	need.Slow(t, "is a long crash run")
	t.Parallel()
	report, err := crash(t, "-seed=9", "-upgrades=4")
	if err != nil || !strings.HasSuffix(report, " 4 upgrades, all whole\n") {
		t.Fatalf("%v\n%s", err, report)
	}
	if strings.Count(report, " format | 0 |") == 2 {
		t.Errorf("no kill came during the upgrade:\n%s", report)
	}
}

func TestAnUpgradeInTheWrongOrderIsCaught(t *testing.T) {
	// A kill after the first write leaves the new format without a file that it needs.
	program := mutant(t, "cmd/esb", build.Edit{
		File: "stores/badger/format.go", Old: "func upgradeFormat(dir string, confirmed uint64) error {",
		New: `func upgradeFormat(dir string, confirmed uint64) error {
			_ = replaceFile(dir, formatFile, fmt.Appendln(nil, formatVersion))
			for range 100 {
				_ = replaceFile(dir, "SCRATCH", nil)
			}`,
	})
	report, err := crash(t, "-esb", program, "-dir", t.TempDir(), "-seed=9", "-upgrades=6")
	if text := fmt.Sprint(err); !strings.Contains(text, "CONFIRMED is missing") || !strings.Contains(text, "-seed 9") {
		t.Errorf("no refusal is reported with its seed: %v\n%s", err, report)
	}
}

func writeArchives(t *testing.T, program string) {
	for _, how := range endings {
		dir := t.TempDir()
		samples, err := fillWith(program, dir, how, rand.New(rand.NewPCG(1, 1)))
		check(t, err)
		text, err := json.Marshal(samples)
		check(t, err)
		check(t, os.WriteFile(filepath.Join(dir, samplesFile), text, 0o600))
		archive, err := oldArchive(how)
		check(t, err)
		check(t, command("tar", "--sparse", "-czf", archive, "-C", dir, "data", samplesFile))
	}
}
