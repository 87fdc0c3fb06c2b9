package compat

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

// An archive of a backup holds this file in place of the data directory.
const backupFile = "esb.backup"

var exportHeading = regexp.MustCompile(`esb badger export (\d+)`)

func TestBackups(t *testing.T) {
	t.Parallel()
	program := esb(t)

	// Today's backup is made from the first release's data, and its version must have an archive.
	today := newSite(t, program)
	unpack(t, "testdata/data-1-1-1-1-1.tar.gz", today.Dir)
	today.offline("data", "backup", backupFile)
	backup := today.read(backupFile)
	export := exportHeading.FindStringSubmatch(backup)
	if export == nil {
		t.Fatal("the backup holds no export of the Badger store")
	}
	archive := filepath.Join("testdata", "backup-"+firstNumber.FindString(backup)+"-"+export[1]+".tar.gz")
	if _, err := os.Stat(archive); err != nil && *update {
		today.pack(archive, backupFile)
	} else if err != nil {
		t.Errorf("a backup's format has a new version; pin it with -update: %v", err)
	}

	archives, err := filepath.Glob("testdata/backup-*.tar.gz")
	check(t, err)
	for _, archive := range archives {
		t.Run(filepath.Base(archive)+" is restored whole", func(t *testing.T) {
			s := newSite(t, program)
			unpack(t, archive, s.Dir)
			s.offline("data", "restore", backupFile)
			s.deliverAll()
		})
	}
}

// offline runs a command on the data directory, with no server.
func (s *site) offline(args ...string) {
	s.t.Helper()
	result, err := s.Run(append(args, "--data", "data")...)
	if err != nil || result.Exit != 0 {
		s.t.Fatalf("esb %v: %v, %v", args, err, result)
	}
}
