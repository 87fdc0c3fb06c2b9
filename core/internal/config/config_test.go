package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/core/internal/config"
)

// places returns each finding as "LINE:COLUMN severity code".
func places(findings []config.Finding) []string {
	var all []string
	for _, f := range findings {
		all = append(all, fmt.Sprintf("%d:%d %s %s", f.Line, f.Column, f.Severity, f.Code))
	}
	return all
}

func wantPlaces(t *testing.T, findings []config.Finding, want ...string) {
	t.Helper()
	if !slices.Equal(places(findings), want) {
		t.Fatalf("got %q, want %q: %v", places(findings), want, findings)
	}
}

func parse(t *testing.T, xml string) (*config.Element, *config.Report) {
	t.Helper()
	report := new(config.Report)
	root := report.Parse("esb.xml", []byte(xml))
	if root == nil {
		t.Fatal(report.Finish())
	}
	return root, report
}

// tree writes files into a new folder, and returns it.
func tree(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check(t, os.WriteFile(path, []byte(content), 0o600))
	}
	return dir
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func names(roots []*config.Element) []string {
	var all []string
	for _, e := range config.Artifacts(roots) {
		all = append(all, e.ArtifactName())
	}
	return all
}

func TestBrokenXMLIsOneErrorWithItsPlace(t *testing.T) {
	for name, c := range map[string]struct{ xml, want string }{
		"empty":              {"", "1:1 error invalid"},
		"never closed":       {"<a>\n <b>", "2:2 error invalid"},
		"closed by another":  {"<a>\r\n<b></a>", "2:4 error invalid"},
		"two roots":          {"<a/>\r<b/>", "2:1 error invalid"},
		"repeated attribute": {`<a é="1" é="2"/>`, "1:10 error invalid"},
		"unknown prefix":     {"<a><x:b/></a>", "1:4 error invalid"},
		"not UTF-8":          {"<a>\ncaf\xe9</a>", "2:4 error invalid"},
		"DOCTYPE":            {`<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>`, "1:1 error unsupported"},
		"too deep":           {strings.Repeat("<a>\n", config.MaxDepth+1), "257:1 error invalid"},
	} {
		t.Run(name, func(t *testing.T) {
			report := new(config.Report)
			root := report.Parse("esb.xml", []byte(c.xml))
			wantPlaces(t, report.Finish(), c.want)
			if root != nil || !report.Failed() {
				t.Errorf("got the root %v, and failed is %t", root, report.Failed())
			}
		})
	}
}

func TestWhatNoBuilderAskedForIsReported(t *testing.T) {
	for name, c := range map[string]struct {
		xml  string
		want []string
	}{
		"nothing":             {`<a name="n" description="d"><description>d</description><target/></a>`, nil},
		"an attribute":        {`<a colour="red"/>`, []string{"1:4 warning ignored"}},
		"a misspelt one":      {`<a nane="n"/>`, []string{"1:4 error invalid"}},
		"an element":          {`<a><other><more/></other></a>`, []string{"1:4 error invalid"}},
		"one inside a child":  {`<a><target><other/></target></a>`, []string{"1:12 error invalid"}},
		"a second child":      {`<a><target/><target><other/></target></a>`, []string{"1:13 error invalid"}},
		"a foreign namespace": {`<a><target xmlns="urn:x"/></a>`, []string{"1:4 error invalid"}},
		"text":                {`<a>words</a>`, []string{"1:1 warning ignored"}},
	} {
		t.Run(name, func(t *testing.T) {
			root, report := parse(t, c.xml)
			root.Attr("name")
			root.Child("target")
			wantPlaces(t, report.Finish(), c.want...)
		})
	}
}

func TestAValueThatCannotBeReadIsReportedWhereItStands(t *testing.T) {
	root, report := parse(t, `<a n=" 7 " d="1500" unit="2s" unset="-1" b="TRUE"
bad="seven"/>`)
	got := fmt.Sprint(root.Attr("n").Int(0), root.Attr("absent").Int(3), root.Attr("b").Bool(false),
		root.Attr("d").Duration(0), root.Attr("unit").Duration(0), root.Attr("unset").Duration(time.Minute))
	const want = "7 3 true 1.5s 2s 1m0s"
	if got != want || report.Failed() {
		t.Errorf("got %s, want %s: %v", got, want, report.Finish())
	}
	root.Attr("bad").Int(0)
	wantPlaces(t, report.Finish(), "2:1 error invalid")
}

func TestAnErrorIsShownHoweverManyWarningsCameFirst(t *testing.T) {
	root, report := parse(t, "<a/>")
	for i := range 6000 {
		root.Warn("ignored", "warning %d", i)
	}
	root.Invalid("the error")
	findings := report.Finish()
	shown := slices.ContainsFunc(findings, func(f config.Finding) bool { return f.Severity == config.Error })
	if !shown || len(findings) >= 6000 {
		t.Errorf("%d findings, with the error among them: %t", len(findings), shown)
	}
}

func TestAFolderGivesEachArtifactOnce(t *testing.T) {
	dir := tree(t, map[string]string{
		"a.xml":             `<definitions><sequence name="a"/><localEntry key="b"/></definitions>`,
		"deep/er/c.XML":     `<api xmlns="http://ws.apache.org/ns/synapse" name="c" version="2"/>`,
		"pom.xml":           `<project xmlns="http://maven.apache.org/POM/4.0.0"/>`,
		"target/a.xml":      `<sequence name="built"/>`,
		".hidden/other.xml": `<sequence name="hidden"/>`,
	})
	check(t, os.Symlink(dir, filepath.Join(dir, "deep", "loop")))
	report := new(config.Report)
	got := names(report.Read([]string{dir, filepath.Join(dir, "a.xml")}))
	want := []string{"a", "b", "c:v2"}
	if !slices.Equal(got, want) || report.Failed() {
		t.Errorf("got %q, want %q: %v", got, want, report.Finish())
	}
}

func TestAPathWithNoConfigurationIsAnError(t *testing.T) {
	empty := t.TempDir()
	for _, path := range []string{empty, filepath.Join(empty, "absent.xml")} {
		report := new(config.Report)
		report.Read([]string{path})
		wantPlaces(t, report.Finish(), "0:0 error invalid")
	}
}

func TestValuesAreInjectedFromTheEnvironmentAndTheFile(t *testing.T) {
	t.Setenv("ESB_TEST_HOST", "shop")
	dir := tree(t, map[string]string{
		"conf/file.properties": "city = Malmö\n",
		"esb.xml": `<a env="$SYSTEM:ESB_TEST_HOST" file="$FILE:city" plain="cost: $5"
noEnv="$SYSTEM:ESB_TEST_UNSET"
noFile="$FILE:town"/>`,
	})
	report := new(config.Report)
	root := report.Read([]string{filepath.Join(dir, "esb.xml")})[0]
	for attr, want := range map[string]string{"env": "shop", "file": "Malmö", "plain": "cost: $5", "noEnv": "", "noFile": ""} {
		got, found := root.Attr(attr).Injected()
		if found != (want != "") || found && got.Raw != want {
			t.Errorf("%s is %q, found: %t; want %q", attr, got.Raw, found, want)
		}
	}
	wantPlaces(t, report.Finish(), "2:1 error unresolved", "3:1 error unresolved")
}

func TestAConfinedFileReadsOnlyInsideItsFolder(t *testing.T) {
	dir := tree(t, map[string]string{"site/entry.xml": "", "site/data/token": "", "outside": ""})
	site := filepath.Join(dir, "site")
	check(t, os.Symlink(filepath.Join(dir, "outside"), filepath.Join(site, "link")))
	for path, allowed := range map[string]bool{
		"entry.xml":                   true,
		"../outside":                  false,
		filepath.Join(dir, "outside"): false,
		"link":                        false,
		"data/token":                  false,
	} {
		root, report := parse(t, "<a/>")
		root.File().Confine([]string{site}, filepath.Join(site, "data"))
		_, found := root.Locate(path)
		if found != allowed || report.Failed() == allowed {
			t.Errorf("%s: found is %t, with the findings %v", path, found, report.Finish())
		}
	}
}

func TestASnapshotIgnoresLaterEdits(t *testing.T) {
	path := filepath.Join(tree(t, map[string]string{"esb.xml": `<sequence name="old"/>`}), "esb.xml")
	snapshot := config.SnapshotOf(new(config.Report).Read([]string{path}))
	check(t, os.WriteFile(path, []byte(`<sequence name="new"/>`), 0o600))
	got := names(new(config.Report).Restore(snapshot))
	if !slices.Equal(got, []string{"old"}) {
		t.Errorf("got %q, want the artifact as it was read", got)
	}
}

func TestADigestChangesOnlyWithItsOwnArtifact(t *testing.T) {
	digest := func(xml string) string {
		root, _ := parse(t, "<definitions>"+xml+"</definitions>")
		return root.Child("sequence").Digest()
	}
	original := digest(`<sequence name="s"><log/></sequence>`)
	for xml, same := range map[string]bool{
		`<proxy name="p"/> <sequence name="s"><log/></sequence>`: true,
		`<sequence name="s"><drop/></sequence>`:                  false,
		`<sequence name="s" onError="e"><log/></sequence>`:       false,
	} {
		if (digest(xml) == original) != same {
			t.Errorf("%s: want the same digest: %t", xml, same)
		}
	}
}

func TestFillKeepsAValueAsText(t *testing.T) {
	root, _ := parse(t, `<a first="$uri" second="$uri2"><b>$uri2</b></a>`)
	filled := root.Fill(map[string]string{"uri": "$uri2", "uri2": "<c/>"})
	b := filled.Child("b")
	got := []string{filled.Attr("first").Raw, filled.Attr("second").Raw, b.Text().Raw, root.Attr("first").Raw}
	want := []string{"$uri2", "<c/>", "<c/>", "$uri"}
	if !slices.Equal(got, want) || b.HasChildren() {
		t.Errorf("got %q, want %q and no new element", got, want)
	}
}
