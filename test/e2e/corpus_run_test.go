package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/beevik/etree"

	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/internal/harness"
	"github.com/esb/esb/test/manual"
)

// sample is a configuration, and what it must do with some requests. Bodies are compared by their [outline].
type sample struct {
	// file is in the corpus, and own is a companion for it or the whole configuration.
	file, own string
	// host is one that the file names without a port. It counts as port 80.
	host string
	// module is a Wasm mediator to install.
	module string
	// down lists the ports, as they are written, that refuse connections.
	down []string
	// request is a path, with a method before it if that is not POST. It is sent once for each reply.
	request, body string
	// replies are "STATUS BODY", and sent all that backends get as "PORT METHOD URI ACTION BODY", in any order.
	replies, sent []string
	logged        string
}

// ownPorts are those on which the samples' authors had the bus itself.
var ownPorts = []string{"8290", "8480"}

func TestOthersConfigurationsDoTheirWork(t *testing.T) {
	t.Parallel()
	for _, s := range corpusSamples {
		t.Run(cmp.Or(s.file, s.request[1:]), func(t *testing.T) {
			t.Parallel()
			s.run(t)
		})
	}
}

func (s sample) xml(t *testing.T) string {
	t.Helper()
	if s.file == "" {
		return "<definitions>" + s.own + "</definitions>"
	}
	return sharedFile(t, "corpus/"+s.file+".xml")
}

func (s sample) run(t *testing.T) {
	b, own, mocks := newBus(t), reservePort(t), map[string]*backend{}
	allowed := []string{own}
	install := func(name, xml string) {
		if s.host != "" {
			xml = strings.ReplaceAll(xml, "//"+s.host, "//localhost:80")
		}
		xml = regexp.MustCompile(`//[\w.-]+:\d+`).ReplaceAllStringFunc(xml, func(address string) string {
			_, port, _ := strings.Cut(address, ":")
			if slices.Contains(ownPorts, port) {
				return "//" + own
			}
			if mocks[port] == nil {
				mocks[port] = downBackend(t)
				if allowed = append(allowed, mocks[port].Addr); !slices.Contains(s.down, port) {
					mocks[port].up(stockQuotes(port, mocks[port].Addr))
				}
			}
			return "//" + mocks[port].Addr
		})
		if others := strayAddresses(parseXML(t, xml), allowed); others != nil {
			t.Fatalf("%s would send to %q, which are no mocks", name, others)
		}
		b.write("config/"+name, xml, 0o600)
	}
	install("sample.xml", s.xml(t))
	if s.file != "" && s.own != "" {
		install("companion.xml", "<definitions>"+s.own+"</definitions>")
	}
	if s.module != "" {
		module := filepath.Join(t.TempDir(), "mediator.wasm")
		check(t, build.Wasm(module, s.module))
		b.Program = newWasmBus(t).Program
		b.run(0, "plugin", "install", module)
	}
	b.start("--config", "config", "--http", own)

	method, path, named := strings.Cut(s.request, " ")
	if !named {
		method, path = http.MethodPost, s.request
	}
	headers := []string{"Content-Type", "application/json"}
	if strings.HasPrefix(s.body, "<") {
		headers = []string{"Content-Type", soapType, "SOAPAction", `"urn:ask"`}
	}
	var replies []string
	for range s.replies {
		r, err := b.try(method, "http://"+b.HTTP+path, s.body, headers...)
		check(t, err)
		replies = append(replies, strings.TrimSpace(fmt.Sprint(r.status, " ", outline(r.body), " ", r.header.Get("X-Mediated"))))
	}
	same(t, "the caller", replies, s.replies)
	var sent []string
	harness.Until(func() bool {
		sent = nil
		for port, mock := range mocks {
			for _, r := range mock.Requests() {
				_, action, _ := strings.Cut(r.Header.Get("Content-Type"), "action=")
				action = strings.Trim(cmp.Or(action, r.Header.Get("SOAPAction")), `"`)
				sent = append(sent, strings.Join(strings.Fields(fmt.Sprintln(port, r.Method, r.URI, action, outline(r.Body))), " "))
			}
		}
		return len(sent) >= len(s.sent)
	})
	same(t, "the backends", slices.Sorted(slices.Values(sent)), slices.Sorted(slices.Values(s.sent)))
	b.awaitLog(s.logged)
}

func parseXML(t *testing.T, xml string) *etree.Element {
	t.Helper()
	doc := etree.NewDocument()
	check(t, doc.ReadFromString(xml))
	return doc.Root()
}

var authority = regexp.MustCompile(`:/+([^/?#\s]*?)(?:\.\*)?(?:[/?#\s]|$)`)

// strayAddresses finds every host that a configuration names, other than in a namespace, and may not.
func strayAddresses(e *etree.Element, allowed []string) (stray []string) {
	texts := []string{e.Text()}
	for _, a := range e.Attr {
		if a.Key == "hostName" || a.Key == "fragment" && (a.Value == "host" || a.Value == "port") {
			stray = append(stray, a.Key+"="+a.Value)
		} else if a.Space != "xmlns" && a.Key != "xmlns" {
			texts = append(texts, a.Value)
		}
	}
	for _, match := range authority.FindAllStringSubmatch(strings.Join(texts, " "), -1) {
		if !slices.Contains(allowed, match[1]) {
			stray = append(stray, match[1])
		}
	}
	for _, child := range e.ChildElements() {
		stray = append(stray, strayAddresses(child, allowed)...)
	}
	return stray
}

func TestASampleThatNamesAnotherHostIsNotRun(t *testing.T) {
	t.Parallel()
	xml := `<a xmlns="http://name.invalid"><b uri="http://127.0.0.1:1/x"/><b uri="https://one.invalid"/><c>jms:/two</c><member hostName="three"/></a>`
	same(t, "the check", strayAddresses(parseXML(t, xml), []string{"127.0.0.1:1"}), []string{"one.invalid", "two", "hostName=three"})
}

// outline writes XML as name(content), without prefixes, attributes or a SOAP envelope. Other text stays.
func outline(body string) string {
	doc := etree.NewDocument()
	if !strings.HasPrefix(body, "<") || doc.ReadFromString(body) != nil {
		return strings.TrimSpace(body)
	}
	var inside func(*etree.Element) string
	inside = func(e *etree.Element) string {
		text := strings.TrimSpace(e.Text())
		for _, child := range e.ChildElements() {
			text += child.Tag + "(" + inside(child) + ")"
		}
		return text
	}
	return inside(cmp.Or(doc.FindElement("Envelope/Body"), &doc.Element))
}

func envelope(content string) string {
	return `<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/" xmlns:m="http://services.samples" xmlns:x="http://services.samples/xsd">` +
		`<s:Body>` + content + `</s:Body></s:Envelope>`
}

// stockQuotes answers with the symbol that it was asked for and its own port, in the form of the request.
func stockQuotes(port, addr string) harness.Answer {
	return func(w http.ResponseWriter, r harness.Request) {
		w.Header().Set("Content-Type", soapType)
		switch symbol := regexp.MustCompile(`symbol\((\w+)`).FindStringSubmatch(outline(r.Body)); {
		case strings.HasSuffix(r.URI, "?wsdl"):
			fmt.Fprint(w, quoteWSDL("http://"+addr+"/from-wsdl", ""))
		case symbol != nil:
			fmt.Fprint(w, envelope("<m:getQuoteResponse><m:return><x:name>"+symbol[1]+"@"+port+"</x:name></m:return></m:getQuoteResponse>"))
		default:
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"got":%s}`, cmp.Or(r.Body, "null"))
		}
	}
}

func quoteWSDL(address, types string) string {
	return `<definitions xmlns="http://schemas.xmlsoap.org/wsdl/" xmlns:soap="http://schemas.xmlsoap.org/wsdl/soap/"><types>` + types + `</types>
		<service name="SimpleStockQuoteService"><port name="SimpleStockQuoteServiceHttpSoap11Endpoint"><soap:address location="` + address + `"/></port></service></definitions>`
}

// noteKinds records the mediators and kinds of endpoint below an element.
func noteKinds(e *etree.Element, seen map[string]bool) {
	holdsMediators := slices.Contains([]string{"sequence", "inSequence", "outSequence", "faultSequence", "in", "out", "case", "then", "else", "onComplete"}, e.Tag)
	if e.Tag == "endpoint" && e.SelectAttr("template") != nil {
		seen["endpoint template"] = true
	}
	for _, child := range e.ChildElements() {
		if e.Tag == "endpoint" {
			seen["endpoint "+child.Tag] = true
		} else if holdsMediators {
			seen[child.Tag] = true
		}
		if child.Tag != "format" {
			noteKinds(child, seen)
		}
	}
}

func TestTheSamplesCoverEveryMediatorAndKindOfEndpoint(t *testing.T) {
	t.Parallel()
	files, inCorpus, inOwn := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, s := range corpusSamples {
		seen := inOwn
		if s.file != "" {
			files[s.file], seen = true, inCorpus
		}
		noteKinds(parseXML(t, s.xml(t)), seen)
	}
	if len(files) < 30 {
		t.Errorf("only these files run: %q", slices.Collect(maps.Keys(files)))
	}
	kinds := append(manual.Names(t, manual.Runs, "Mediators"), "endpoint template")
	for _, kind := range manual.Names(t, manual.Runs, "Endpoints") {
		kinds = append(kinds, "endpoint "+kind)
	}
	kinds = slices.DeleteFunc(kinds, func(kind string) bool { return inCorpus[kind] })
	same(t, "the list of kinds that no file of the corpus covers", notInCorpus, slices.Sorted(slices.Values(kinds)))
	for _, kind := range notInCorpus {
		if !inOwn[kind] {
			t.Errorf("no sample has %s", kind)
		}
	}
}
