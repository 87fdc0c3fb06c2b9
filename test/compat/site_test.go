package compat

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/esb/esb/test/internal/harness"
)

// An archive holds these two files beside the data: the configuration, and what the stores listed.
const (
	configFile  = "site.xml"
	listingFile = "messages.json"
)

const config = `<definitions>
  <messageStore name="orders" class="badger">
    <parameter name="idempotency.key">$trp:X-Order</parameter>
    <parameter name="idempotency.window">876000h</parameter>
  </messageStore>
  <messageStore name="rejected" class="badger"/>
  <proxy name="Orders"><target><inSequence>
    <property name="text" value="thé"/>
    <property name="count" value="-7" type="INTEGER"/>
    <property name="total" value="9007199254740993" type="LONG"/>
    <property name="price" value="2.5" type="DOUBLE"/>
    <property name="urgent" value="true" type="BOOLEAN"/>
    <property name="region" value="north" scope="axis2"/>
    <store messageStore="orders"/>
  </inSequence></target></proxy>
  <endpoint name="shop"><address uri="BACKEND/shop"/></endpoint>
  <messageProcessor name="deliver" class="forwarding" messageStore="orders" targetEndpoint="shop">
    <parameter name="interval">0</parameter>
    <parameter name="message.processor.failMessagesStore">rejected</parameter>
    <parameter name="fail.status.codes">422</parameter>
  </messageProcessor>
</definitions>`

const deployed = `<proxy name="Deployed"><target><inSequence><store messageStore="orders"/></inSequence></target></proxy>`

type order struct{ key, method, contentType, body string }

func (o order) query() string { return "?order=" + o.key + "&q=a%20b" }

// The archives hold these, so they never change. The first was parked by the processor, the second
// by an operator, and the others are queued.
var (
	orders = []order{
		{"refused", "POST", "application/json", `{ "item": "théière" }`},
		{"moved", "POST", "application/xml", `<order  id='2'/>`},
		{"binary", "PUT", "application/octet-stream", "\x00\xff\xfe\r\n"},
		{"large", "POST", "text/plain; charset=ISO-8859-1", strings.Repeat("caf\xe9 ", 20_000)},
		{"small", "PATCH", "application/json", `[]`},
	}
	tags       = []string{"one", "two"}
	storeNames = []string{"orders", "rejected", "orders.failed"}
)

// listing is each store's messages, with the admin API's fields.
type listing map[string][]message

type message struct {
	ID, StoredAt, Method, To string
	Headers                  any
	Properties               []property
	Failure                  struct {
		Store, Processor, Error string
		Attempts, Status        int
	}
}

type property struct{ Scope, Name, Type, Value string }

// site is a folder with a data directory, its esb and its backend.
type site struct {
	harness.Install
	t       *testing.T
	backend *harness.Backend
	esb     *harness.ESB
}

func newSite(t *testing.T, program string) *site {
	backend, err := harness.NewBackend()
	check(t, err)
	t.Cleanup(backend.Close)
	return &site{Install: harness.Install{Program: program, Dir: t.TempDir()}, t: t, backend: backend}
}

// fill makes the data directory that an archive holds.
func (s *site) fill() {
	s.write(configFile, config)
	s.start()
	check(s.t, s.backend.Up(func(w http.ResponseWriter, _ harness.Request) { w.WriteHeader(http.StatusUnprocessableEntity) }))
	s.send("Orders", orders[0])
	s.awaitDepth("rejected", 1)
	s.awaitDepth("orders", 0)
	s.command("processor", "deactivate", "deliver")
	s.send("Orders", orders[1])
	s.command("store", "move", "orders", "--to", "orders.failed")
	for _, o := range orders[2:] {
		s.send("Orders", o)
	}
	s.write("deployed.xml", deployed)
	s.command("deploy", "deployed.xml")

	held := s.list(storeNames...)
	if m := held["rejected"][0]; m.Failure.Status != http.StatusUnprocessableEntity || m.Headers == nil || m.StoredAt == "" ||
		!slices.ContainsFunc(m.Properties, func(p property) bool { return strings.EqualFold(p.Type, "long") }) {
		s.t.Fatalf("the listing lacks what it is meant to pin: %+v", m)
	}
	s.saveListing(held)
	check(s.t, s.esb.Stop())
}

func (s *site) saveListing(held listing) {
	text, err := json.MarshalIndent(held, "", " ")
	check(s.t, err)
	s.write(listingFile, string(text))
}

// pack moves the data or its backup, and the two files beside it, into an archive.
func (s *site) pack(archive, data string) {
	dir := s.t.TempDir()
	for _, name := range []string{data, configFile, listingFile} {
		check(s.t, os.Rename(filepath.Join(s.Dir, name), filepath.Join(dir, name)))
	}
	pack(s.t, archive, dir)
}

// arguments writes the configuration with the backend's address, and returns the flags of esb start.
func (s *site) arguments() []string {
	s.write("esb.xml", strings.ReplaceAll(s.read(configFile), "BACKEND", s.backend.URL()))
	return []string{"--data", "data"}
}

func (s *site) start() {
	running, err := s.Start(s.arguments()...)
	check(s.t, err)
	s.t.Cleanup(running.Kill)
	s.esb = running
}

func (s *site) command(args ...string) {
	s.t.Helper()
	if result, err := s.Run(append(args, "--admin", s.esb.Admin)...); err != nil || result.Exit != 0 {
		s.t.Fatalf("esb %v: %v, %v", args, err, result)
	}
}

func (s *site) send(proxy string, o order) {
	s.t.Helper()
	request, err := http.NewRequest(o.method, "http://"+s.esb.HTTP+"/services/"+proxy+o.query(), strings.NewReader(o.body))
	check(s.t, err)
	request.Header, request.Close = http.Header{"Content-Type": {o.contentType}, "X-Order": {o.key}, "X-Tag": tags}, true
	answer, err := (&http.Client{Timeout: harness.Patience}).Do(request)
	check(s.t, err)
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusAccepted {
		s.t.Fatalf("%s answered %s with %s", proxy, o.key, answer.Status)
	}
}

func (s *site) list(stores ...string) listing {
	s.t.Helper()
	all := listing{}
	for _, store := range stores {
		body, err := s.esb.API(http.MethodGet, "/stores/"+store+"/messages")
		check(s.t, err)
		var page struct{ Messages []message }
		s.decode(body, &page)
		all[store] = page.Messages
	}
	return all
}

func (s *site) awaitDepth(store string, want int) {
	s.t.Helper()
	if !harness.Until(func() bool { n, err := s.esb.Depth(store); return err == nil && n == want }) {
		s.t.Fatalf("%s never held %d messages:\n%s", store, want, s.esb.Log())
	}
}

func (s *site) decode(text []byte, into any) { check(s.t, json.Unmarshal(text, into)) }

func (s *site) read(name string) string {
	s.t.Helper()
	text, err := os.ReadFile(filepath.Join(s.Dir, name))
	check(s.t, err)
	return string(text)
}

func (s *site) write(name, text string) {
	s.t.Helper()
	check(s.t, os.WriteFile(filepath.Join(s.Dir, name), []byte(text), 0o600))
}
