package load_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/esb/esb/core/internal/bustest"
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/load"
	"github.com/esb/esb/core/internal/pool"
	"github.com/esb/esb/processors/forwarding"
	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/memory"
)

var classes = []sdk.Plugin{forwarding.Plugin(), memory.Plugin()}

// In each case, ¶ marks where the one finding must point.
func TestAFindingHasItsPlaceCodeAndNextStep(t *testing.T) {
	const store = `<messageStore name="Orders" class="durable"/><endpoint name="e"><address uri="http://h"/></endpoint>`
	processor := func(inner string) string {
		return store + `<messageProcessor name="p" class="forwarding" messageStore="Orders" targetEndpoint="e">` + inner + `</messageProcessor>`
	}
	for _, c := range [][2]string{
		{"<sequence name=\"s\">\n  <log>\n  ¶</sequence>", `error invalid </sequence> does not close <log>, opened at esb.xml:2:3`},
		{`<sequence name="é" ¶name="b"/>`, `error invalid appears twice`},
		{`¶<x:proxy/>`, `error invalid prefix "x" is not declared`},
		{`¶<messagestore name="s"/>`, `error invalid did you mean "messageStore"?`},
		{`<sequence name="s">¶<lgo/></sequence>`, `error invalid did you mean "log"?`},
		{`<sequence name="s">¶<xslt key="k"/></sequence>`, `error unsupported <xslt> is not supported; `},
		{`<sequence name="s">¶<file.read/></sequence>`, `error unsupported connectors`},
		{`<sequence name="s">¶<log xmlns="urn:other"/></sequence>`, `error invalid namespace "urn:other"`},
		{`<sequence name="s"><drop>¶<log/></drop></sequence>`, `error invalid no part of <drop>`},
		{"<sequence name=\"s\"\n\t¶onErorr=\"h\"/>", `error invalid did you mean "onError"?`},
		{`<sequence name="s" ¶colour="red"/>`, `warning ignored no attribute colour`},
		{`<sequence name="s"/><sequence ¶name="s"/>`, `error invalid already defined at esb.xml:1:24`},
		{`<sequence name="s"><sequence ¶key="absent"/></sequence>`, `warning unresolved no sequence "absent"`},
		{store + `<sequence name="s"><store ¶messageStore="Order"/></sequence>`, `error unresolved no message store "Order"; did you mean "Orders"?`},
		{`<messageStore name="s" ¶class="durabel"/>`, `error invalid did you mean "durable"?`},
		{`<messageStore name="s" ¶class="com.example.Store"/>`, `error unsupported esb plugin install`},
		{`¶<messageStore name="s" class="org.apache.synapse.message.store.impl.memory.InMemoryStore"/>`, `warning risk loses them`},
		{`<endpoint name="e"><address ¶uri="localhost:9000/x"/></endpoint>`, `error invalid must start with http://`},
		{`<endpoint name="e"><address ¶uri="vfs:file:///x"/></endpoint>`, `error unsupported transport "vfs"`},
		{`<endpoint name="e"><address ¶uri="$SYSTEM:ESB_TEST_UNSET"/></endpoint>`, `error unresolved ESB_TEST_UNSET is not set`},
		{`<endpoint name="e"><address uri="http://h"><timeout>¶<duration>soon</duration></timeout></address></endpoint>`, `error invalid write milliseconds`},
		{`<sequence name="s"><property name="n" ¶value="1.5" type="INTEGER"/></sequence>`, `error invalid is no INTEGER`},
		{`<sequence name="s"><filter ¶xpath="//a[1"/></sequence>`, `error invalid XPath, at `},
		{`<sequence name="s"><filter ¶xpath="//p:a"/></sequence>`, `error invalid at character 3`},
		{`<sequence name="s"><filter ¶xpath="get-propery('a')"/></sequence>`, `error invalid did you mean "get-property"?`},
		{`<sequence name="s"><filter ¶xpath="tokenize('a', 'b')"/></sequence>`, `error unsupported XPath 2.0`},
		{`<sequence name="s"><filter ¶xpath="get-property('registry', 'a@b')"/></sequence>`, `error unsupported resource of its own`},
		{`<sequence name="s"><filter ¶xpath="${payload.a}"/></sequence>`, `error unsupported write XPath`},
		{`<sequence name="s"><filter ¶xpath="json-eval($.a[)"/></sequence>`, `error invalid JSONPath, at `},
		{`<sequence name="s"><filter source="//a" ¶regex="a)(b"/></sequence>`, `error invalid no regular expression`},
		{`<sequence name="s"><filter source="//a" ¶regex="(?!a).*"/></sequence>`, `error unsupported look-around`},
		{`<sequence name="s"><filter source="//a" ¶regex="[a-z&amp;&amp;[^x]]"/></sequence>`, `error unsupported nested class`},
		{`<sequence name="s"><payloadFactory media-type="json">¶<format>{a:1}</format></payloadFactory></sequence>`, `error invalid no JSON`},
		{`<sequence name="s"><enrich><source type="envelope"/>¶<target type="body"/></enrich></sequence>`, `error invalid by way of a property`},
		{`<localEntry key="k" ¶src="file:absent.xml"/>`, `error unresolved no file absent.xml`},
		{`<localEntry key="k" ¶src="http://127.0.0.1:1/a"/>`, `error unsupported not fetched`},
		{processor(`¶<parameter name="interval">fast</parameter>`), `error invalid "interval" is "fast"`},
		{processor(`¶<parameter name="cronExpression">61 * * * * ?</parameter>`), `error invalid cron`},
		{processor(`¶<parameter name="max.delivery.attemps">1</parameter>`), `warning ignored did you mean "max.delivery.attempts"?`},
		{processor(`¶<parameter name="message.processor.reply.sequence">r</parameter>`), `error unresolved no sequence "r"`},
		{processor(`¶<parameter name="message.processor.failMessagesStore">Orders</parameter>`), `error invalid go round for ever`},
		{processor(`¶<parameter name="interval">1</parameter><parameter name="interval">2</parameter>`), `warning ignored another value`},
		{store + `<messageProcessor name="p" class="forwarding" messageStore="Orders" ¶targetEndpoint="f"/>`, `error unresolved no endpoint "f"`},
	} {
		before, after, _ := strings.Cut("<definitions>"+c[0]+"</definitions>", "¶")
		lines := strings.Split(before, "\n")
		want := strings.SplitN(c[1], " ", 3)
		_, got := bustest.LoadFile([]byte(before+after), classes...)
		if len(got) != 1 || got[0].Line != len(lines) || got[0].Column != len([]rune(lines[len(lines)-1]))+1 ||
			got[0].Severity != want[0] || string(got[0].Code) != want[1] || !strings.Contains(got[0].Message, want[2]) {
			t.Errorf("%s\n got %v\nwant %s", c[0], got, c[1])
		}
	}
}

func TestAFileMeansTheSameHoweverItIsSaved(t *testing.T) {
	const clean = "<definitions>\n<messageStore name=\"café\" class=\"memory\">\n<parameter name=\"max.messages\">5</parameter>\n</messageStore>\n</definitions>"
	declared := func(name string) string { return `<?xml version="1.0" encoding="` + name + `"?>` + clean }
	latin1, _ := charmap.ISO8859_1.NewEncoder().String(declared("iso-8859-1"))
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(declared("UTF-16"))
	for name, text := range map[string]string{
		"clean": clean, "BOM": "\ufeff" + clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "Latin-1": latin1, "UTF-16": wide,
		"mislabelled":     declared("utf-16"),
		"leading blank":   "\n " + declared("UTF-8"),
		"spaces and case": strings.NewReplacer(">5<", ">\n  5\n<", `"café"`, `" café "`, "max.messages", "Max.Messages").Replace(clean),
		"prefix":          strings.NewReplacer("<definitions", `<s:definitions xmlns:s="`+config.Namespace+`"`, "</", "</s:", "<", "<s:").Replace(clean),
	} {
		set, findings := bustest.LoadFile([]byte(text), classes...)
		if len(findings) != 1 || findings[0].Code != sdk.Risk || set.Stores[0].Name != "café" || set.Stores[0].Params.Int("max.messages") != 5 {
			t.Errorf("%s: %v", name, findings)
		}
	}
	undeclared, _ := charmap.ISO8859_1.NewEncoder().String(clean)
	if _, findings := bustest.LoadFile([]byte(undeclared)); len(findings) != 1 || findings[0].Line != 2 || !strings.Contains(findings[0].Message, "not UTF-8") {
		t.Errorf("undeclared Latin-1: %v", findings)
	}
}

func TestAFolderTreeIsReadOnceWithItsProperties(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("ESB_TEST_LIMIT", "7")
	for name, text := range map[string]string{
		"stores/deep/s.XML": `<messageStore name="s" class="memory"><parameter name="max.messages">$SYSTEM:ESB_TEST_LIMIT</parameter>
			<parameter name="max.bytes"> $FILE:bytes </parameter></messageStore>`,
		"conf/file.properties": "\ufeffbytes = 1MiB\r\n",
		"pom.xml":              `<project xmlns="http://maven.apache.org/POM/4.0.0"/>`,
		"target/s.xml":         `<messageStore name="s"/>`,
		".git/s.xml":           `<messageStore name="s"/>`,
		"README.md":            "text",
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink(dir, filepath.Join(dir, "stores", "loop")); err != nil {
		t.Fatal(err)
	}
	var report config.Report
	set := load.Build(config.Artifacts(report.Read([]string{dir, filepath.Join(dir, "stores")})), bustest.Classes(classes...), new(pool.Pool).NewHolder())
	if findings := report.Finish(); report.Failed() || len(findings) != 2 {
		t.Fatalf("findings: %v", findings)
	}
	if want := (sdk.Params{"max.messages": "7", "max.bytes": "1MiB"}); len(set.Stores) != 1 || !reflect.DeepEqual(set.Stores[0].Params, want) {
		t.Errorf("stores: %+v", set.Stores)
	}
}

func TestNestingBeyondTheLimitIsRefused(t *testing.T) {
	_, findings := bustest.Load(`<sequence name="s">` + strings.Repeat("<in>", 100_000))
	if len(findings) != 1 || !strings.Contains(findings[0].Message, fmt.Sprint(config.MaxDepth)) {
		t.Errorf("findings: %v", findings)
	}
}

func FuzzLoad(f *testing.F) {
	examples, _ := filepath.Glob("../../../examples/*/*.xml")
	for _, path := range examples {
		data, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Add([]byte(`<api name="a" context="/a"><resource uri-template="/{a}?b={c}"><inSequence><send><endpoint><http uri-template="http://h/{uri.var.a}"/></endpoint></send></inSequence></resource></api>`))
	f.Add([]byte(`<sequence name="s"><switch source="json-eval($.a[?(@.b)].{$ctx:k})"><case regex="\p{Alpha}"><enrich><source xpath="//a[1]"/><target type="body"/></enrich>
		<payloadFactory media-type="json"><format>{"a":$1}</format><args><arg expression="get-property('SYSTEM_DATE', 'yy')"/></args></payloadFactory></case></switch></sequence>`))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, findings := bustest.LoadFile(data, classes...)
		for _, finding := range findings {
			if finding.Line < 1 || finding.Column < 1 || strings.Contains(finding.String(), "\n") {
				t.Errorf("a finding without a place, or on several lines: %+v", finding)
			}
		}
	})
}
