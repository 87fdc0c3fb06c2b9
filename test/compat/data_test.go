package compat

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// versioned are the files of a data directory that state a format, which is their first number.
var versioned = []string{"format", "stores.json", "processors/processors.json", "deployed/list.json", "stores/badger/FORMAT"}

var firstNumber = regexp.MustCompile(`\d+`)

func TestDataDirectories(t *testing.T) {
	t.Parallel()
	program := esb(t)

	// Today's directory is tested too, and must have an archive with its formats.
	today := newSite(t, program)
	today.fill()
	archive := filepath.Join("testdata", "data-"+today.formats()+".tar.gz")
	if _, err := os.Stat(archive); err != nil && *update {
		today.pack(archive, "data")
	} else if err != nil {
		t.Errorf("a stored format has a new version; pin it with -update: %v", err)
	}
	archives, err := filepath.Glob("testdata/data-*.tar.gz")
	check(t, err)
	restore := func(t *testing.T, archive string) *site {
		s := newSite(t, program)
		unpack(t, archive, s.Dir)
		return s
	}
	for _, archive := range archives {
		t.Run(filepath.Base(archive)+" is delivered whole", func(t *testing.T) { restore(t, archive).deliverAll() })
	}
	for _, file := range versioned {
		t.Run("a newer "+file+" is refused untouched", func(t *testing.T) { restore(t, archive).refuseNewer(file) })
	}
}

func (s *site) formats() string {
	var versions []string
	for _, file := range versioned {
		versions = append(versions, firstNumber.FindString(s.read("data/"+file)))
	}
	return strings.Join(versions, "-")
}

func (s *site) deliverAll() {
	t := s.t
	s.start()
	if p, err := s.esb.Processor("deliver"); err != nil || p.State != "deactivated" {
		t.Fatalf("the processor is %+v, %v; want it deactivated", p, err)
	}
	var want listing
	s.decode([]byte(s.read(listingFile)), &want)
	// A repeat of an idempotency key must add nothing.
	s.send("Orders", orders[len(orders)-1])
	if got := s.list(storeNames...); !reflect.DeepEqual(got, want) {
		t.Fatalf("the stores hold\n%+v\nwant\n%+v", got, want)
	}

	check(t, s.backend.Up(nil))
	s.command("store", "replay", "rejected")
	s.command("store", "replay", "orders.failed")
	late := order{"late", "POST", "text/plain", "through the deployed proxy"}
	s.send("Deployed", late)
	s.command("processor", "activate", "deliver")
	for _, store := range storeNames {
		s.awaitDepth(store, 0)
	}

	sent := slices.Concat(orders[2:], orders[:2], []order{late})
	stored := slices.Concat(want["orders"], want["rejected"], want["orders.failed"])
	got := s.backend.Requests()
	if len(got) != len(sent) {
		t.Fatalf("the backend got %d requests; want %d", len(got), len(sent))
	}
	for i, o := range sent {
		r := got[i]
		if r.Method != o.method || r.Body != o.body || r.Header.Get("Content-Type") != o.contentType || !strings.HasSuffix(r.URI, o.query()) ||
			r.Header.Get("X-Order") != o.key || !slices.Equal(r.Header["X-Tag"], tags) ||
			i < len(stored) && r.Header.Get("ESB-Message-Id") != stored[i].ID {
			t.Errorf("%s arrived as %s %s %v %.80q", o.key, r.Method, r.URI, r.Header, r.Body)
		}
	}
	check(t, s.esb.Stop())
}

func (s *site) refuseNewer(file string) {
	text := s.read("data/" + file)
	s.write("data/"+file, strings.Replace(text, firstNumber.FindString(text), "9001", 1))
	// A newer release may come with another configuration, which tempts esb to record it.
	s.write(configFile, strings.Replace(s.read(configFile), "</definitions>", `<messageStore name="added" class="badger"/></definitions>`, 1))
	before := s.snapshot()
	p, err := s.Launch(s.arguments()...)
	check(s.t, err)
	defer p.Kill()
	if _, err := p.Ready(); err == nil {
		s.t.Errorf("esb started:\n%s", p.Log())
	} else if log := p.Log(); !strings.Contains(log, "9001") || !strings.Contains(log, "that wrote it") || !strings.Contains(err.Error(), "exit status") {
		s.t.Errorf("the refusal must fail, name the format and say what to do: %v", err)
	}
	after := s.snapshot()
	for _, path := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))))) {
		if before[path] != after[path] {
			s.t.Errorf("%s was %q, and is %q", path, before[path], after[path])
		}
	}
}

// snapshot maps all that the data directory holds to its mode and digest.
func (s *site) snapshot() map[string]string {
	all := map[string]string{}
	check(s.t, fs.WalkDir(os.DirFS(s.Dir), "data", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if all[path] = info.Mode().String(); !entry.IsDir() {
			all[path] += fmt.Sprintf(" %x", sha256.Sum256([]byte(s.read(path))))
		}
		return nil
	}))
	return all
}
