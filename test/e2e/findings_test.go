package e2e

import (
	"strings"
	"testing"
)

func TestAMigrationReportGroupsFindingsWhateverTheirNamesHold(t *testing.T) {
	t.Parallel()
	b := newBus(t)
	b.write("project/esb.xml", `<definitions>`+badgerStore+
		proxy("A", `<store messageStore="order"/>`)+
		proxy("B", `<store messageStore="in; out"/>`)+
		proxy("C", `<store messageStore='the "other"'/>`)+`</definitions>`, 0o600)
	contains(t, b.run(2, "validate", "--config", "project").Stdout, `3  no message store "…"`)
}

func TestUndeployingWarnsOfTheArtifactsThatStillNameIt(t *testing.T) {
	t.Parallel()
	const name = `old\audit`
	b := startBus(t, `<sequence name="`+name+`"><log/></sequence>`, proxy("A", `<sequence key="`+name+`"/><sequence key="absent"/>`))
	got := b.ask("undeploy", "sequence", name, "--json")
	if strings.Count(got, `"unresolved"`) != 1 || strings.Contains(got, "absent") {
		t.Errorf("want one finding, about %s: %s", name, got)
	}
}
