package backup

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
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
