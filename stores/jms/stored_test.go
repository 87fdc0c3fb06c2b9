package jms

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/esb/esb/stores/internal/amqp"
	"github.com/esb/esb/stores/internal/broker"
	"github.com/esb/esb/stores/internal/pinned"
)

// These tests pin what lies in users' queues and data directories. Every later release must read it.

func TestARecordIsStoredInThePinnedEnvelope(t *testing.T) {
	m := new(settings).encodeStored(pinned.Record())
	want := map[string]any{"esbRecord": pinned.WithoutBody}
	if !reflect.DeepEqual(m.Properties, want) || string(m.Body) != pinned.Body || m.Kind != broker.Text {
		t.Errorf("got %+v, want the body as text, and the properties %v", m, want)
	}
}

func TestARecordTooLargeForAnAMQPHeaderIsStoredInTheBody(t *testing.T) {
	r := pinned.Record()
	r.To = strings.Repeat("x", amqp.PropertyRoom)
	whole, err := r.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	m := (&settings{brokerURL: brokerURL{amqp: true}}).encodeStored(r)
	if !reflect.DeepEqual(m.Properties, map[string]any{"esbRecord": "body"}) || !bytes.Equal(m.Body, whole) || m.Kind != broker.Bytes {
		t.Errorf("got the kind %d, the properties %.80v and the body %.80q", m.Kind, m.Properties, m.Body)
	}
}

func TestThePinnedEnvelopesAreStillRead(t *testing.T) {
	for name, m := range map[string]*broker.Message{
		"in a property": {Kind: broker.Text, Body: []byte(pinned.Body), Properties: map[string]any{"esbRecord": pinned.WithoutBody}},
		"in the body":   {Kind: broker.Bytes, Body: pinned.Whole(), Properties: map[string]any{"esbRecord": "body"}},
	} {
		got, err := decodeStored(m)
		if err != nil || !reflect.DeepEqual(got, pinned.Record()) {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, pinned.Record())
		}
	}
}

// The file of the client "node" and its subscription "sub".
const (
	subscriptionFile    = "subscription-1876b404a9656ad2.json"
	subscriptionContent = `{"format":1,"topic":"prices","selector":"region = 'north'","noLocal":true}`
	// Those that are made now have one more field, which 9e36574 passes over.
	newSubscriptionContent = `{"format":1,"topic":"prices","selector":"region = 'north'","noLocal":true,"withClientID":true}`
)

func subscriber() *settings {
	s := new(settings)
	s.clientID = "node"
	s.durable = "sub"
	s.name = "prices"
	s.selector = "region = 'north'"
	s.noLocal = true
	return s
}

func TestASubscriptionIsRememberedInThePinnedFile(t *testing.T) {
	dir := t.TempDir()
	err := subscriber().guardSubscription(dir)
	if err != nil {
		t.Fatal(err)
	}
	got, err := os.ReadFile(filepath.Join(dir, subscriptionFile))
	if err != nil || string(got) != newSubscriptionContent {
		t.Errorf("got %s, %v; want %s", got, err, newSubscriptionContent)
	}
}

func TestThePinnedSubscriptionFileStillGuardsItsBacklog(t *testing.T) {
	dir := t.TempDir()
	err := os.WriteFile(filepath.Join(dir, subscriptionFile), []byte(subscriptionContent), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	s := subscriber()
	err = s.guardSubscription(dir)
	if err != nil {
		t.Errorf("the same subscription is refused: %v", err)
	}
	s.selector = ""
	err = s.guardSubscription(dir)
	if err == nil || !strings.Contains(err.Error(), "region = 'north'") {
		t.Errorf("got %v, want a refusal that names the old selector", err)
	}
}

func TestASubscriptionKeepsTheNameThatItWasMadeWith(t *testing.T) {
	for content, bare := range map[string]bool{
		`{"format":1,"topic":"prices","selector":"region = 'north'","noLocal":false}`:                     true,
		`{"format":1,"topic":"prices","selector":"region = 'north'","noLocal":false,"withClientID":true}`: false,
	} {
		dir := t.TempDir()
		err := os.WriteFile(filepath.Join(dir, subscriptionFile), []byte(content), 0o600)
		if err != nil {
			t.Fatal(err)
		}
		for range 2 {
			s := subscriber()
			s.noLocal = false
			err = s.guardSubscription(dir)
			if err != nil || s.bareName != bare {
				t.Errorf("%s gives a bare name: %t, %v", content, s.bareName, err)
			}
		}
	}
}

func TestADamagedSubscriptionFileLetsNoChangeThrough(t *testing.T) {
	damaged := []string{strings.Repeat("\x00", len(subscriptionContent)), "null", `{"format":1,"topic":"prices"}`}
	for i := range len(newSubscriptionContent) {
		flipped := []byte(newSubscriptionContent)
		flipped[i] ^= 1
		damaged = append(damaged, newSubscriptionContent[:i], string(flipped))
	}
	dir := t.TempDir()
	path := filepath.Join(dir, subscriptionFile)
	for _, content := range damaged {
		err := os.WriteFile(path, []byte(content), 0o600)
		if err != nil {
			t.Fatal(err)
		}
		for _, change := range []func(*settings){
			func(s *settings) { s.selector = "" },
			func(s *settings) { s.noLocal = false },
			func(s *settings) { s.selector, s.noLocal = "", false },
			func(s *settings) { s.name = "other" },
		} {
			s := subscriber()
			change(s)
			err = s.guardSubscription(dir)
			if err == nil || !strings.Contains(err.Error(), path) {
				t.Fatalf("with %q, got %v; want a refusal that names the file", content, err)
			}
		}
		got, err := os.ReadFile(path)
		if err != nil || string(got) != content {
			t.Fatalf("%q became %q, %v", content, got, err)
		}
	}
}
