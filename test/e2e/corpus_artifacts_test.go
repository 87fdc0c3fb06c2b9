package e2e

import (
	"archive/zip"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/esb/esb/test/internal/harness"
)

const synapseNS = ` xmlns="http://ws.apache.org/ns/synapse"`

// says answers with the value of an expression.
func says(expression string) string {
	return `<payloadFactory media-type="text"><format>[$1]</format><args><arg expression="` + expression + `"/></args></payloadFactory><respond/>`
}

func sayingAPI(attributes, text string) string {
	return `<api ` + attributes + `><resource methods="GET"><inSequence>` + says("'"+text+"'") + `</inSequence></resource></api>`
}

func (b *bus) answers(addr, path string, status int, body string) {
	b.t.Helper()
	r, err := b.try(http.MethodGet, "http://"+addr+path, "")
	check(b.t, err)
	if r.status != status || body != "" && r.body != body {
		b.t.Errorf("%s: got %d %q, want %d %q", path, r.status, r.body, status, body)
	}
}

func zipped(t *testing.T, files map[string]string) string {
	t.Helper()
	var data strings.Builder
	archive := zip.NewWriter(&data)
	for name, content := range files {
		w, err := archive.Create(name)
		check(t, err)
		fmt.Fprint(w, content)
	}
	check(t, archive.Close())
	return data.String()
}

func TestRegistryKeysAreReadFromEachLayoutAndStayInsideIt(t *testing.T) {
	t.Parallel()
	const (
		items = `<item><file>word.txt</file><path>/_system/config/texts</path></item>
			<collection><directory>flows</directory><path>/_system/governance/flows</path></collection>`
		escape = `<item><file>../secret.txt</file><path>/_system/config/texts</path></item>`
	)
	lookUp := `<definitions>` + proxy("Read", `<sequence key="gov:flows/read.xml"/>`) + `</definitions>`
	read := `<sequence` + synapseNS + `>` + says("get-property('registry', $url:key)") + `</sequence>`
	for name, c := range map[string]struct {
		files func(items string) map[string]string
		// link is where a link would be one of the resources, under the key linked.
		link, linked string
	}{
		"folder": {func(string) map[string]string {
			return map[string]string{"esb.xml": lookUp, "registry/config/texts/word.txt": "hello", "registry/governance/flows/read.xml": read}
		}, "registry/config/texts/link.txt", "conf:/texts/link.txt"},
		"project": {func(items string) map[string]string {
			return map[string]string{
				"flows/esb.xml": lookUp, "resources/word.txt": "hello", "resources/flows/read.xml": read,
				"resources/artifact.xml": `<artifacts><artifact name="r" type="registry/resource">` + items + `</artifact></artifacts>`,
			}
		}, "resources/flows/link.txt", "gov:/flows/link.txt"},
		"archive": {files: func(items string) map[string]string {
			return map[string]string{"esb.xml": lookUp, "app.car": zipped(t, map[string]string{
				"artifacts.xml":       `<artifacts><artifact name="app" version="1" type="carbon/application"><dependency artifact="r" version="1"/></artifact></artifacts>`,
				"r/artifact.xml":      `<artifact name="r" version="1" type="registry/resource"><file>registry-info.xml</file></artifact>`,
				"r/registry-info.xml": `<resources>` + items + `</resources>`, "r/secret.txt": "secret",
				"r/resources/word.txt": "hello", "r/resources/flows/read.xml": read,
			})}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBus(t)
			lay := func(items string) {
				for file, content := range c.files(items) {
					b.write("config/"+file, content, 0o600)
				}
			}
			lay(items)
			secret := filepath.Join(b.Dir, "config", "secret.txt")
			b.write("config/secret.txt", "secret", 0o600)
			if c.link != "" {
				check(t, os.Symlink(secret, filepath.Join(b.Dir, "config", c.link)))
				contains(t, b.run(0, "validate", "--config", "config").Stderr, "the link leads out of the registry's folder")
			}
			b.start("--config", "config")
			for _, key := range []string{"conf:/texts/word.txt", "conf:texts/word.txt", "/_system/config/texts/word.txt"} {
				b.answers(b.HTTP, "/services/Read?key="+url.QueryEscape(key), http.StatusOK, "[hello]")
			}
			for _, key := range []string{c.linked, "conf:/../../secret.txt", "gov:/flows/../../secret.txt", "../secret.txt", secret} {
				b.answers(b.HTTP, "/services/Read?key="+url.QueryEscape(key), http.StatusOK, "[]")
			}
			if name != "folder" {
				lay(items + escape)
				contains(t, b.run(2, "validate", "--config", "config").Stderr, "must name something inside the resource's own folder")
			}
		})
	}
}

func TestAPublishedWSDLLeadsToTheProxyAndIsFetchedOnlyWhenAskedFor(t *testing.T) {
	t.Parallel()
	const elsewhere, schema = "http://elsewhere.invalid/old", `<schema xmlns="http://www.w3.org/2001/XMLSchema">%s</schema>`
	wsdl := quoteWSDL(elsewhere, "")
	origin := upBackend(t, func(w http.ResponseWriter, _ harness.Request) { fmt.Fprint(w, wsdl) })
	publishing := func(name, how string) string {
		return `<proxy name="` + name + `"><target><inSequence><respond/></inSequence></target>` + how + `</proxy>`
	}
	b := newBus(t, publishing("None", ""), publishing("File", `<publishWSDL uri="file:wsdl/quotes.wsdl"/>`),
		publishing("Key", `<publishWSDL key="contract"/>`), `<localEntry key="contract">`+wsdl+`</localEntry>`,
		publishing("Inline", `<publishWSDL>`+wsdl+`</publishWSDL>`), publishing("Remote", `<publishWSDL uri="`+origin.URL()+`/quotes?wsdl"/>`),
		publishing("Original", `<publishWSDL key="contract"/>`+parameters("useOriginalwsdl=true")))
	b.write("wsdl/quotes.wsdl", quoteWSDL(elsewhere, fmt.Sprintf(schema, `<import schemaLocation="types/quote.xsd"/>`)), 0o600)
	b.write("wsdl/types/quote.xsd", fmt.Sprintf(schema, `<element name="quote"/>`), 0o600)
	b.write("wsdl/other.xsd", fmt.Sprintf(schema, ""), 0o600)
	b.run(0, "validate")
	b.start()
	origin.staysAt(0)
	get := func(path string) string { return b.request(http.StatusOK, http.MethodGet, path, "").body }
	for _, name := range []string{"File", "Key", "Inline", "Remote"} {
		contains(t, get("/services/"+name+"?wsdl"), `location="http://`+b.HTTP+`/services/`+name+`"`)
	}
	same(t, "the origin", []string{origin.await(1)[0].URI}, []string{"/quotes?wsdl"})
	contains(t, get("/services/Original?wsdl"), elsewhere)
	imported := parseXML(t, get("/services/File?wsdl")).FindElement("//import").SelectAttrValue("schemaLocation", "")
	contains(t, get(replace(t, imported, "http://"+b.HTTP, "")), `name="quote"`)
	for _, path := range []string{"None?wsdl", "File?xsd=other.xsd", "File?xsd=../esb.xml"} {
		b.request(http.StatusNotFound, http.MethodGet, "/services/"+path, "")
	}
}

func TestEachVersionOfAnAPIHasItsOwnPath(t *testing.T) {
	t.Parallel()
	b := startBus(t, sayingAPI(`name="a" context="/a" version="1" version-type="url"`, "one"), sayingAPI(`name="a" context="/a" version="2" version-type="url"`, "two"),
		sayingAPI(`name="b" context="/{version}/b" version="v3" version-type="context"`, "three"))
	for path, want := range map[string]string{"/a/1": "[one]", "/a/2/more": "[two]", "/v3/b": "[three]"} {
		b.answers(b.HTTP, path, http.StatusOK, want)
	}
	for _, path := range []string{"/a", "/a/3", "/a/12", "/v1/b"} {
		b.answers(b.HTTP, path, http.StatusNotFound, "")
	}
}

func TestHTTPInboundEndpointsDispatchAndFollowReloads(t *testing.T) {
	t.Parallel()
	inbound := func(attributes, addr string, params ...string) string {
		_, port, _ := strings.Cut(addr, ":")
		return `<inboundEndpoint protocol="http" ` + attributes + `>` + parameters(append(params, "inbound.http.port="+port)...) + `</inboundEndpoint>`
	}
	plain, filtered := reservePort(t), reservePort(t)
	always := inbound(`name="plain" sequence="inbound"`, plain) + `<sequence name="inbound">` + says("'inbound'") + `</sequence>` +
		sayingAPI(`name="open" context="/open"`, "open") + sayingAPI(`name="other" context="/other"`, "other") +
		sayingAPI(`name="bound" context="/bound" binds-to="plain"`, "bound")
	b := startBus(t, always)
	b.answers(plain, "/open", http.StatusOK, "[inbound]")
	b.answers(plain, "/bound", http.StatusOK, "[bound]")
	b.answers(b.HTTP, "/bound", http.StatusNotFound, "")

	b.configure(always, inbound(`name="filtered"`, filtered, "dispatch.filter.pattern=/open.*"))
	b.hangUp("msg=reloaded")
	b.answers(filtered, "/open", http.StatusOK, "[open]")
	b.answers(filtered, "/other", http.StatusNotFound, "")
	b.answers(filtered, "/bound", http.StatusNotFound, "")

	b.configure(always)
	b.hangUp("msg=reloaded")
	if conn, err := net.Dial("tcp", filtered); err == nil {
		t.Errorf("the port of an inbound endpoint that is gone is open; closing: %v", conn.Close())
	}
	b.answers(plain, "/bound", http.StatusOK, "[bound]")
}

func TestTasksFireOnScheduleAndAReloadRestartsOnlyThoseThatChanged(t *testing.T) {
	t.Parallel()
	task := func(name, trigger, into, target string) string {
		return fmt.Sprintf(`<task name=%[1]q class="org.apache.synapse.startup.tasks.MessageInjector"><trigger %[2]s/><property name="format" value="pox"/>
			<property name="message"><%[1]s xmlns=""/></property><property name="injectTo" value=%[3]q/><property name="%[3]sName" value=%[4]q/></task>`, name, trigger, into, target)
	}
	counted, clock, proxied := upBackend(t, nil), upBackend(t, nil), upBackend(t, nil)
	sender := func(name string, to *backend) string {
		return `<sequence name="` + name + `"><property name="OUT_ONLY" value="true"/><send>` + endpoint("to", to.URL()) + `</send></sequence>`
	}
	always := sender("counted", counted) + sender("clock", clock) + sender("proxied", proxied) + `<proxy name="P"><target inSequence="proxied"/></proxy>` +
		task("thrice", `interval="50ms" count="3"`, "sequence", "counted")
	b := startBus(t, always, task("tick", `cron="* * * * * ?"`, "sequence", "clock"), task("once", `once="true"`, "proxy", "P"))
	got := func(from *backend, n int) (all []string) {
		for _, r := range from.await(n) {
			all = append(all, outline(r.Body))
		}
		return all
	}
	same(t, "the cron task", got(clock, 2)[:2], texts("tick()", "tick()"))
	same(t, "the proxy", got(proxied, 1), texts("once()"))
	same(t, "the counted task", got(counted, 3), texts("thrice()", "thrice()", "thrice()"))

	b.configure(always, task("once", `count="1"`, "proxy", "P"))
	b.hangUp("msg=reloaded")
	same(t, "the proxy", got(proxied, 2), texts("once()", "once()"))
	counted.staysAt(3)
	for ticks, i := len(clock.Requests()), 0; i < 3; i++ {
		clock.staysAt(ticks)
	}
}

func TestValidateEndsAProjectWithAMigrationReport(t *testing.T) {
	t.Parallel()
	const script = `<script language="js">1</script>`
	b := newBus(t)
	for name, xml := range map[string]string{
		"fine": proxy("Fine", "<respond/>"), "store": `<messageStore name="volatile" class="memory"/>`,
		"a": proxy("A", `<dblookup/>`+script+script), "b": `<sequence name="b">` + script + `</sequence>`, "user": proxy("User", `<sequence key="b"/>`),
	} {
		b.write("project/"+name+".xml", xml, 0o600)
	}
	lines := strings.Split(strings.TrimSpace(b.run(2, "validate", "--config", "project").Stdout), "\n")
	want := texts("Artifacts that run as they are: 2 of 5", "Artifacts that only use one that is blocked: 1", "What blocks the others",
		"2  <script> is not supported; write that step as a Wasm mediator", "1  <dblookup> is not supported", "What could lose messages", "memory")
	if len(lines) != len(want) {
		t.Fatalf("the report is %q", lines)
	}
	for i, line := range lines {
		contains(t, line, want[i])
	}
}
