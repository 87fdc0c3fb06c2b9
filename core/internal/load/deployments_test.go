package load_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/load"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is a data directory and a configuration. Each method reads the changes anew, as a restart does.
type site struct {
	t    *testing.T
	data string
	// own is the artifacts in the configuration's file.
	own string
}

func newSite(t *testing.T, own string) *site {
	return &site{t: t, data: t.TempDir(), own: own}
}

// sequence is an artifact that tells where it came from.
func sequence(name, origin string) string {
	return `<sequence name="` + name + `" description="` + origin + `"/>`
}

func (s *site) read() load.Deployments {
	s.t.Helper()
	changes, err := load.ReadDeployments(s.data)
	check(s.t, err)
	return changes
}

func (s *site) apply(changes load.Deployments) load.AppliedDeployments {
	s.t.Helper()
	report := new(config.Report)
	root := report.Parse("esb.xml", []byte("<definitions>"+s.own+"</definitions>"))
	applied := changes.Apply(report, config.Artifacts([]*config.Element{root}), nil)
	if report.Failed() {
		s.t.Fatal(report.Finish())
	}
	return applied
}

// offer applies a deployment, and does not save it.
func (s *site) offer(name, artifacts string) load.AppliedDeployments {
	s.t.Helper()
	changes, err := s.read().Adding(name, []byte("<definitions>"+artifacts+"</definitions>"))
	check(s.t, err)
	return s.apply(changes)
}

func (s *site) deploy(artifacts string) {
	s.t.Helper()
	check(s.t, s.offer("new.xml", artifacts).Changes.Save())
}

func (s *site) undeploy(name string) {
	s.t.Helper()
	changes := s.read().Removing(load.ArtifactID{Kind: "sequence", Name: name})
	check(s.t, s.apply(changes).Changes.Save())
}

// runs fails unless a start gets just these artifacts, each written NAME:ORIGIN.
func (s *site) runs(want ...string) {
	s.t.Helper()
	applied := s.apply(s.read())
	check(s.t, applied.Changes.Save())
	var got []string
	for _, e := range applied.Artifacts {
		got = append(got, e.ArtifactName()+":"+e.Attr("description").Raw)
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		s.t.Fatalf("these run: %q, want %q", got, want)
	}
}

// files returns the deployed files that the data directory holds.
func (s *site) files() []string {
	files, err := filepath.Glob(filepath.Join(s.data, "deployed", "*.xml"))
	check(s.t, err)
	return files
}

func TestADeploymentReplacesAnArtifactUntilThatIsEdited(t *testing.T) {
	s := newSite(t, sequence("a", "file")+sequence("b", "file"))
	s.deploy(sequence("a", "deployed") + sequence("c", "deployed"))
	s.runs("a:deployed", "b:file", "c:deployed")

	s.own = sequence("a", "file") + sequence("b", "edited")
	s.runs("a:deployed", "b:edited", "c:deployed")

	s.own = sequence("a", "edited")
	s.runs("a:edited", "c:deployed")

	// Undoing the edit does not bring the deployment back.
	s.own = sequence("a", "file")
	s.runs("a:file", "c:deployed")
}

func TestAnUndeployedArtifactStaysAwayUntilItIsEdited(t *testing.T) {
	s := newSite(t, sequence("a", "file"))
	s.deploy(sequence("a", "deployed"))
	s.undeploy("a")
	s.runs()

	s.own = sequence("a", "edited")
	s.runs("a:edited")
}

func TestAFileIsKeptForAsLongAsOneOfItsArtifactsRuns(t *testing.T) {
	s := newSite(t, "")
	s.deploy(sequence("a", "first") + sequence("b", "first"))
	s.deploy(sequence("a", "second"))
	s.runs("a:second", "b:first")

	s.undeploy("b")
	s.runs("a:second")
	if len(s.files()) != 1 {
		t.Errorf("the folder holds %q, want only the second file", s.files())
	}
}

func TestADeploymentThatWasNotSavedLeavesNothing(t *testing.T) {
	s := newSite(t, sequence("a", "file"))
	offered := s.offer("new.xml", sequence("a", "deployed"))
	if !slices.Equal(offered.Added, []load.ArtifactID{{Kind: "sequence", Name: "a"}}) {
		t.Errorf("added %v, want the sequence", offered.Added)
	}
	s.runs("a:file")
	if len(s.files()) != 0 {
		t.Errorf("the folder still holds %q", s.files())
	}
}

func TestARecordedDeploymentCanBeTakenBack(t *testing.T) {
	s := newSite(t, "")
	s.deploy(sequence("a", "first"))
	before := s.read()
	check(t, s.offer("new.xml", sequence("a", "second")).Changes.Record())
	check(t, before.Save())
	s.runs("a:first")
}

func TestAFileStaysInTheFolderAndIsShownByItsOwnName(t *testing.T) {
	s := newSite(t, "")
	applied := s.offer("../../my orders.xml", sequence("a", "deployed"))
	path := applied.Artifacts[0].File().Path
	if !slices.Equal(s.files(), []string{path}) {
		t.Errorf("the artifact is in %s, and the folder holds %q", path, s.files())
	}
	got := applied.Changes.Shorten("see " + path + ":1:2")
	if got != "see my_orders.xml:1:2" {
		t.Errorf("shown as %q", got)
	}
}

func TestAListThatCannotBeTrustedIsRefused(t *testing.T) {
	for content, want := range map[string]string{
		``:                            "damaged",
		`{"changes":[]}`:              "damaged",
		`{"format":1,"changes":[{"ki`: "damaged",
		`{"format":9001,"changes":7}`: "format 9001",
	} {
		s := newSite(t, "")
		s.deploy(sequence("a", "deployed"))
		check(t, os.WriteFile(filepath.Join(s.data, "deployed", "list.json"), []byte(content), 0o600))
		_, err := load.ReadDeployments(s.data)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}
