package rabbitmq

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"github.com/esb/esb/stores/internal/amqp"
	"github.com/esb/esb/stores/internal/broker"
	"github.com/esb/esb/stores/internal/pinned"
)

// These tests pin what lies in users' queues. Every later release must read it.

func TestARecordIsStoredInThePinnedEnvelope(t *testing.T) {
	m := encodeStored(pinned.Record())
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
	m := encodeStored(r)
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
