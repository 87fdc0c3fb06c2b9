package compat

import (
	"encoding/json"
	"flag"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/esb/esb/test/internal/harness"
)

// typedArchive was written by a binary built from 9e36574, with -write-typed-with.
const typedArchive = "testdata/typed-9e36574.tar.gz"

var typedWriter = flag.String("write-typed-with", "", "write "+typedArchive+" with this `program`")

// typedConfig stores a property of each type, and its sequence "show" uses them all. Each store has
// another kind of expression as its idempotency key.
const typedConfig = `<definitions>
  <messageStore name="typed" class="badger">
    <parameter name="idempotency.key">json-eval($.id)</parameter>
    <parameter name="idempotency.window">876000h</parameter>
  </messageStore>
  <proxy name="Typed"><target><inSequence>
    <property name="text" value="thé &amp; &quot;milk&quot;"/>
    <property name="flag" value="true" type="BOOLEAN"/>
    <property name="short" value="-3" type="SHORT"/>
    <property name="integer" value="-7" type="INTEGER"/>
    <property name="long" value="9007199254740993" type="LONG"/>
    <property name="float" value="1.5" type="FLOAT"/>
    <property name="double" value="2.25" type="DOUBLE"/>
    <property name="json" expression="json-eval($.customer)" type="JSON"/>
    <property name="om" type="OM"><line xmlns="urn:shop" n="1"><sku>A&amp;B</sku></line></property>
    <property name="region" value="north" scope="axis2"/>
    <property name="X-Count" value="4" type="INTEGER" scope="transport"/>
    <store messageStore="typed"/>
  </inSequence></target></proxy>
  <sequence name="show">
    <payloadFactory media-type="json">
      <format>{"text":"$1","flag":$2,"short":$3,"integer":$4,"long":$5,"float":$6,"double":$7,"json":$8,"sku":"$9","region":"$10"}</format>
      <args>
        <arg expression="$ctx:text"/><arg expression="$ctx:flag"/><arg expression="$ctx:short"/><arg expression="$ctx:integer"/>
        <arg expression="$ctx:long"/><arg expression="$ctx:float"/><arg expression="$ctx:double"/><arg expression="$ctx:json"/>
        <arg xmlns:s="urn:shop" expression="$ctx:om/s:sku/text()"/><arg expression="$axis2:region"/>
      </args>
    </payloadFactory>
    <call><endpoint key="shop"/></call>
  </sequence>
  <messageProcessor name="sample" class="sampling" messageStore="typed">
    <parameter name="sequence">show</parameter>
    <parameter name="interval">0</parameter>
    <parameter name="is.active">false</parameter>
  </messageProcessor>

  <messageStore name="asked" class="badger">
    <parameter name="idempotency.key">//question/@id</parameter>
    <parameter name="idempotency.window">876000h</parameter>
  </messageStore>
  <proxy name="Asked"><target><inSequence><store messageStore="asked"/></inSequence></target></proxy>
  <sequence name="answer"><log/></sequence>
  <messageProcessor name="ask" class="forwarding" messageStore="asked" targetEndpoint="shop">
    <parameter name="interval">0</parameter>
    <parameter name="message.processor.reply.sequence">answer</parameter>
  </messageProcessor>

  <endpoint name="shop"><address uri="BACKEND/shop"/></endpoint>
</definitions>`

const (
	customer = `{"name":"Ada \"A\" Byron","limit":12345678901234567890,"tags":["vip",null]}`
	// shown is what "show" makes of each typed message.
	shown = `{"text":"thé & \"milk\"","flag":true,"short":-3,"integer":-7,"long":9007199254740993,"float":1.5,"double":2.25,` +
		`"json":` + customer + `,"sku":"A&B","region":"north"}`
	// fragment is all that came of the reply to the question.
	fragment = `<answer>half`
)

var (
	// The keys are a string, a number, and a number that a float64 cannot hold.
	typedOrders = []order{
		{"string", "POST", "application/json", `{"id":"thé-1","customer":` + customer + `}`},
		{"number", "POST", "application/json", `{"id":42,"customer":` + customer + `}`},
		{"large", "POST", "application/json", `{"id":12345678901234567890,"customer":` + customer + `}`},
	}
	// The question was delivered, so only its key is left.
	question    = order{"question", "POST", "application/xml", `<question id="q-1"/>`}
	typedStores = []string{"typed", "asked", "ask.replies"}
)

func TestTypedMessagesKeysAndACutReplyOfTheReleaseOpenWhole(t *testing.T) {
	t.Parallel()
	if *typedWriter != "" {
		writer := newSite(t, *typedWriter)
		writer.fillTyped()
		writer.pack(typedArchive, "data")
	}
	s := newSite(t, esb(t))
	unpack(t, typedArchive, s.Dir)
	check(t, s.backend.Up(nil))
	s.start()
	var want listing
	s.decode([]byte(s.read(listingFile)), &want)

	t.Log("each caller repeats its key, and gets 202")
	for _, o := range typedOrders {
		s.send("Typed", o)
	}
	s.send("Asked", question)
	got := s.list(typedStores...)
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("the stores hold\n%+v\nwant\n%+v", got, want)
	}
	stores, err := s.esb.Stores()
	check(t, err)
	for _, store := range stores {
		if !slices.Contains(typedStores, store.Name) {
			s.awaitDepth(store.Name, 0) // a repeat is not parked either
		}
	}
	s.holds("typed", typedOrders[0].body, typedOrders[1].body, typedOrders[2].body)
	s.holds("ask.replies", fragment)

	s.command("processor", "activate", "sample")
	s.awaitDepth("typed", 0)
	requests := s.backend.Requests()
	if len(requests) != len(typedOrders) {
		t.Fatalf("the backend got %q, want the typed messages alone", s.backend.Bodies())
	}
	for _, r := range requests {
		if !reflect.DeepEqual(s.exactJSON(r.Body), s.exactJSON(shown)) || r.Header.Get("X-Count") != "4" {
			t.Errorf("the properties came out as\n%s with %v, want\n%s", r.Body, r.Header, shown)
		}
	}
	check(t, s.esb.Stop())
}

// fillTyped makes the data directory that typedArchive holds.
func (s *site) fillTyped() {
	s.write(configFile, typedConfig)
	s.start()
	for _, o := range typedOrders {
		s.send("Typed", o)
	}
	check(s.t, s.backend.Up(func(w http.ResponseWriter, _ harness.Request) {
		w.Header().Set("Content-Type", "application/xml")
		w.Header().Set("Content-Length", "1000")
		_, _ = io.WriteString(w, fragment)
	}))
	s.send("Asked", question)
	s.awaitDepth("ask.replies", 1)
	s.awaitDepth("asked", 0)

	held := s.list(typedStores...)
	types := map[string]bool{}
	for _, p := range held["typed"][0].Properties {
		types[p.Type] = true
	}
	want := []string{"BOOLEAN", "DOUBLE", "FLOAT", "INTEGER", "JSON", "LONG", "OM", "SHORT", "STRING"}
	if !slices.Equal(slices.Sorted(maps.Keys(types)), want) || !strings.Contains(held["ask.replies"][0].Failure.Error, "not whole") {
		s.t.Fatalf("the listing lacks what it is meant to pin: %+v", held)
	}
	s.saveListing(held)
	check(s.t, s.esb.Stop())
}

// holds fails unless a store has just these bodies.
func (s *site) holds(store string, want ...string) {
	s.t.Helper()
	messages, err := s.esb.Messages(store)
	check(s.t, err)
	var got []string
	for _, m := range messages {
		got = append(got, m.Body)
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("%s holds %q, want %q", store, got, want)
	}
}

// exactJSON keeps every digit of a number.
func (s *site) exactJSON(text string) any {
	s.t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var value any
	err := decoder.Decode(&value)
	if err != nil {
		s.t.Fatalf("%v in %s", err, text)
	}
	return value
}
