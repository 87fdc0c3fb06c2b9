package load_test

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/core/internal/load"
)

// chain has four deployed files: top uses middle, which uses base, and apart uses none.
func chain(t *testing.T) *site {
	s := newSite(t, "")
	for name, inside := range map[string]string{"base": "", "middle": `<sequence key="base"/>`, "top": `<sequence key="middle"/>`, "apart": ""} {
		check(t, s.offer(name, `<sequence name="`+name+`">`+inside+`</sequence>`).Changes.Save())
	}
	return s
}

func (s *site) pathOf(pattern string) string {
	s.t.Helper()
	paths, _ := filepath.Glob(filepath.Join(s.data, "deployed", pattern))
	if len(paths) != 1 {
		s.t.Fatalf("%s matches %q", pattern, paths)
	}
	return paths[0]
}

// sentNames gives the files the names that they were deployed under.
func sentNames(files map[string][]byte) string {
	var names []string
	for path := range maps.Keys(files) {
		names = append(names, filepath.Base(path[strings.LastIndex(path, "-")+1:]))
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func TestADamagedFileIsRefusedAndACopyLeavesOutWhatNeedsIt(t *testing.T) {
	s := chain(t)
	base := s.pathOf("*-base.xml")
	check(t, os.WriteFile(base, []byte(`<definitions><sequence name="bass"></sequence></definitions>`), 0o600))
	_, err := load.ReadDeployments(s.data)
	if damage, isDamage := errors.AsType[*datadir.DamageError](err); !isDamage || damage.Path != base {
		t.Errorf("got %v", err)
	}

	got, err := load.CopyDeployments(s.data)
	check(t, err)
	lost := []load.ArtifactID{{Kind: "sequence", Name: "base"}}
	if len(got.Damage) != 1 || !slices.Equal(got.Lost, lost) || sentNames(got.Files) != "apart.xml list.json" || sentNames(got.Spare) != "middle.xml top.xml" {
		t.Fatalf("damage %v, lost %v, files %s, spare %s", got.Damage, got.Lost, sentNames(got.Files), sentNames(got.Spare))
	}
	salvaged := newSite(t, "")
	for name, content := range got.Files {
		check(t, datadir.WriteFile(salvaged.data, name, content))
	}
	if applied := salvaged.apply(salvaged.read()); len(applied.Artifacts) != 1 {
		t.Errorf("the copy has %d artifacts", len(applied.Artifacts))
	}
}

func TestFilesWithoutTheirListAreRefusedAndSpared(t *testing.T) {
	s := chain(t)
	check(t, os.Remove(s.pathOf("list.json")))
	if _, err := load.ReadDeployments(s.data); err == nil || !strings.Contains(err.Error(), "list.json is missing") {
		t.Errorf("got %v", err)
	}
	got, err := load.CopyDeployments(s.data)
	check(t, err)
	if len(got.Damage) != 1 || len(got.Files) != 0 || sentNames(got.Spare) != "apart.xml base.xml middle.xml top.xml" {
		t.Errorf("damage %v, files %s, spare %s", got.Damage, sentNames(got.Files), sentNames(got.Spare))
	}
}

func TestAListOfFormat1IsReadAndGainsAChecksum(t *testing.T) {
	s := newSite(t, "")
	s.deploy(sequence("a", "deployed"))
	list := s.pathOf("list.json")
	old := `{"format": 1, "changes": [{"kind": "sequence", "name": "a", "source": "` + filepath.Base(s.pathOf("*.xml")) + `"}]}`
	check(t, os.WriteFile(list, []byte(old), 0o600))
	check(t, s.read().Save())
	now, err := os.ReadFile(list)
	check(t, err)
	if !s.read().Has(load.ArtifactID{Kind: "sequence", Name: "a"}) || !strings.Contains(string(now), `"checksum"`) {
		t.Errorf("the list is %s", now)
	}
}
