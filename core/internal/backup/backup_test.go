package backup

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/datadir"
)

func TestAFolderThatCannotBeExportedIsCopiedAsItIs(t *testing.T) {
	job := plainJob(t)
	check(t, os.Symlink("queue", filepath.Join(job.Dir, "stores/files/link")))
	check(t, os.Mkdir(filepath.Join(job.Dir, "plugins"), 0o700))
	file := filepath.Join(t.TempDir(), "backup")
	_, err := job.Backup(t.Context(), file)
	check(t, err)

	job.Dir = filepath.Join(t.TempDir(), "a", "b")
	report, err := job.Restore(t.Context(), file)
	check(t, err)
	content, err := os.ReadFile(filepath.Join(job.Dir, "stores/files/queue/1"))
	check(t, err)
	_, err = os.Stat(filepath.Join(job.Dir, "stores/files/empty"))
	check(t, err)
	_, err = os.Stat(filepath.Join(job.Dir, "stores/broker"))
	check(t, err)
	if string(content) != "message" || !slices.Equal(report.NotIncluded, []string{"b"}) {
		t.Errorf("got %q, %+v", content, report)
	}
	for _, want := range []string{"stores/files is taken as plain files", "stores/files/link is not a regular file", "plugins is no part", "stores/gone is missing"} {
		if !strings.Contains(strings.Join(report.Notes, "\n"), want) {
			t.Errorf("%q is missing from %q", want, report.Notes)
		}
	}
}

func TestAPathThatWouldDoHarmIsRefused(t *testing.T) {
	job := plainJob(t)
	outside := t.TempDir()
	notes := filepath.Join(outside, "notes.txt")
	check(t, os.WriteFile(notes, []byte("notes"), 0o600))
	link := filepath.Join(outside, "link")
	check(t, os.Symlink(filepath.Join(job.Dir, "stores"), link))
	wantRefusal := func(what string, _ Report, err error) {
		if _, refused := errors.AsType[PathError](err); !refused {
			t.Errorf("%s: %v", what, err)
		}
	}
	for _, path := range []string{notes, outside, "-", filepath.Join(outside, "no/file"), filepath.Join(job.Dir, "file"), filepath.Join(link, "file")} {
		report, err := job.Backup(t.Context(), path)
		wantRefusal("a backup to "+path, report, err)
	}
	for _, path := range []string{notes, outside, job.Dir, filepath.Join(link, "new/dir")} {
		report, err := job.Salvage(t.Context(), path)
		wantRefusal("a salvage to "+path, report, err)
	}
	job.Dir = outside
	report, err := job.Check(t.Context())
	wantRefusal("a check of what is no data directory", report, err)
}

func TestARestoreTakesOnlyWhatABackupHolds(t *testing.T) {
	job := plainJob(t)
	for _, c := range []struct {
		kind                entryKind
		name, content, want string
	}{
		{File, "admin.token", "chosen", "does not know"},
		{File, "format", "1", "does not know"},
		{File, "attempts/other", "", "does not know"},
		{Export, "stores/files/deeper", "", "does not know"},
		{Export, "stores/other", "", `needs the store plugin "other"`},
		{File, "stores/files/1", "", "exists"},
		{File, "processors/processors.json", `{"version": 9}`, "has format 9"},
	} {
		f, err := os.Create(filepath.Join(t.TempDir(), "backup"))
		check(t, err)
		out, err := newArchiveWriter(f)
		check(t, err)
		check(t, out.Add(File, "stores.json", strings.NewReader(`{"format": 1}`)))
		check(t, out.Add(File, "stores/files/1", strings.NewReader("message")))
		check(t, out.Add(c.kind, c.name, strings.NewReader(c.content)))
		check(t, errors.Join(out.Finish([]byte("{}")), f.Close()))

		job.Dir = t.TempDir()
		_, err = job.Restore(t.Context(), f.Name())
		left, _ := os.ReadDir(job.Dir)
		if err == nil || !strings.Contains(err.Error(), c.want) || len(left) > 0 {
			t.Errorf("%s: got %v, and left %v", c.name, err, left)
		}
	}
}

func TestAttemptsAreCopiedAndTheirDamageIsOnlyNoted(t *testing.T) {
	job := plainJob(t)
	intact, cut := "attempts/"+strings.Repeat("a", 32), "attempts/"+strings.Repeat("b", 32)
	content, err := datadir.MarshalChecked(map[string]any{"format": 1, "attempts": "text"})
	check(t, err)
	check(t, datadir.WriteFile(job.Dir, intact, content))
	check(t, datadir.WriteFile(job.Dir, intact+".partial", content))
	check(t, datadir.WriteFile(job.Dir, cut, content[:10]))
	wantNoted := func(report Report, err error) {
		t.Helper()
		notes := strings.Join(report.Notes, "\n")
		if err != nil || len(report.Damage) > 0 || !strings.Contains(notes, "1 of the files in attempts") || strings.Contains(notes, "no part") {
			t.Fatalf("got %+v, %v", report, err)
		}
	}
	file, salvaged := filepath.Join(t.TempDir(), "backup"), t.TempDir()
	wantNoted(job.Check(t.Context()))
	wantNoted(job.Backup(t.Context(), file))
	wantNoted(job.Salvage(t.Context(), salvaged))
	job.Dir = t.TempDir()
	wantNoted(job.Restore(t.Context(), file))
	for _, dir := range []string{salvaged, job.Dir} {
		files, _ := filepath.Glob(filepath.Join(dir, "attempts/*"))
		got, err := os.ReadFile(filepath.Join(dir, intact))
		if err != nil || len(files) != 1 || !bytes.Equal(got, content) {
			t.Errorf("got %q, with %q, %v", files, got, err)
		}
	}
}
