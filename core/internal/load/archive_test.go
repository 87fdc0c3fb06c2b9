package load_test

import (
	"archive/zip"
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/load"
	"github.com/esb/esb/core/internal/pool"
	"github.com/esb/esb/test/need"
)

func loadPath(path string) (*load.Set, []config.Finding) {
	var report config.Report
	set := load.Build(config.Artifacts(report.Read([]string{path})), bustest.Classes(classes...), new(pool.Pool).NewHolder())
	set.Names.Check()
	return set, report.Finish()
}

func TestAnArchiveDeploysWhatItListsAndNothingOutsideItself(t *testing.T) {
	descriptor := func(kind, file string) string {
		return `<artifact name="s" version="1" type="` + kind + `"><file>` + file + `</file></artifact>`
	}
	good := map[string]string{
		"artifacts.xml": `<artifacts><artifact name="app" type="carbon/application">
			<dependency artifact="s" version="1" include="true" serverRole="EnterpriseIntegrator"/></artifact></artifacts>`,
		`any\artifact.xml`:      descriptor("synapse/sequence", "s.xml"),
		"any/s.xml":             "\ufeff" + `<sequence name="s"><log/></sequence>`,
		"unlisted/artifact.xml": `<artifact name="u" version="1" type="synapse/sequence"><file>absent.xml</file></artifact>`,
	}
	for want, changes := range map[string]map[string]string{
		"":                              {},
		"app.car!/any/s.xml:1:20":       {"any/s.xml": `<sequence name="s"><lgo/></sequence>`},
		"outside the archive":           {"../evil.xml": "x"},
		"artifact's own folder":         {`any\artifact.xml`: descriptor("synapse/sequence", "../../s.xml")},
		"cannot name a file outside":    {"any/s.xml": `<localEntry key="k" src="file:beside.txt"/>`},
		"need a JVM":                    {`any\artifact.xml`: descriptor("synapse/lib", "s.zip")},
		"has no artifact":               {`any\artifact.xml`: `<artifact name="s" version="2"/>`},
		"for a server with the role BP": {"artifacts.xml": strings.Replace(good["artifacts.xml"], "EnterpriseIntegrator", "BPS", 1)},
		"unpacks to more than":          {"bomb": ""},
	} {
		entries := maps.Clone(good)
		maps.Copy(entries, changes)
		var data bytes.Buffer
		z := zip.NewWriter(&data)
		for name, text := range entries {
			create := z.CreateHeader
			if name == "bomb" {
				create = z.CreateRaw
			}
			w, err := create(&zip.FileHeader{Name: name, UncompressedSize64: config.MaxArchiveSize + 1})
			if err != nil {
				t.Fatal(err)
			}
			fmt.Fprint(w, text)
		}
		z.Close()
		dir := t.TempDir()
		for name, content := range map[string][]byte{"app.car": data.Bytes(), "beside.txt": []byte("secret")} {
			if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		set, findings := loadPath(dir)
		if want == "" && (len(findings) > 0 || len(set.Sequences) != 1) || want != "" && (len(findings) != 1 || !strings.Contains(findings[0].String(), want)) {
			t.Errorf("want %q, got %v", want, findings)
		}
	}
}

func TestALocalEntryIsReadFromAFileAndFillsAParameter(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"limit.txt": "\ufeff5\r\n",
		"esb.xml": `<definitions><messageStore name="s" class="memory"><parameter name="max.messages" key="limit"/></messageStore>
			<localEntry key="limit" src="file:limit.txt"/><localEntry key="e"><endpoint><address uri="http://h"/></endpoint></localEntry></definitions>`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if set, findings := loadPath(dir); len(findings) != 1 || set.Stores[0].Params.Int("max.messages") != 5 || set.Endpoints["e"] == nil {
		t.Errorf("findings %v, stores %+v", findings, set.Stores)
	}
}

func TestEveryFileOfTheCorpusLoadsToFindingsWithPlaces(t *testing.T) {
	for _, file := range need.Shared(t, "corpus/*/*.[xc][ma][lr]") {
		_, findings := loadPath(file)
		for _, f := range findings {
			if f.Line == 0 || f.Message == "" {
				t.Errorf("a finding with no place or message: %+v", f)
			}
		}
	}
}
