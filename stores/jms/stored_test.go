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
	if err != nil || string(got) != subscriptionContent {
		t.Errorf("got %s, %v; want %s", got, err, subscriptionContent)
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
