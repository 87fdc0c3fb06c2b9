package kafka

import (
	"reflect"
	"testing"

	"github.com/IBM/sarama"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/pinned"
)

// These tests pin what lies in users' topics. Every later release must read it.

var pinnedHeaders = []sarama.RecordHeader{
	{Key: []byte("esb:record"), Value: pinned.Bytes(pinned.WithoutBodyOrHeaders)},
	{Key: []byte("Content-Type"), Value: []byte("application/json")},
	{Key: []byte("X-Tag"), Value: []byte("one")},
}

func TestARecordIsStoredInThePinnedEnvelope(t *testing.T) {
	r := pinned.Record()
	r.Properties = append(r.Properties, sdk.Property{Scope: sdk.ParamScope, Name: "key", Value: "customer-1"})
	want := &sarama.ProducerMessage{
		Topic:   "orders",
		Key:     sarama.StringEncoder("customer-1"),
		Value:   sarama.ByteEncoder(pinned.Body),
		Headers: pinnedHeaders,
	}
	got := encode("orders", r)
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got\n%+v, want\n%+v", got, want)
	}
}

func TestThePinnedEnvelopesAreStillRead(t *testing.T) {
	for name, headers := range map[string][]sarama.RecordHeader{
		"headers as Kafka's own": pinnedHeaders,
		// So a record is stored if one of its headers is not fit for HTTP. Kafka's own then do not count.
		"headers in the record": {{Key: []byte("esb:record"), Value: pinned.Bytes(pinned.WithoutBody)}, pinnedHeaders[2]},
	} {
		stored := &sarama.Record{Value: []byte(pinned.Body)}
		for _, h := range headers {
			stored.Headers = append(stored.Headers, &h)
		}
		got, err := new(settings).decode(fetched{Record: stored})
		if err != nil || !reflect.DeepEqual(got, pinned.Record()) {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, pinned.Record())
		}
	}
}

func TestTheStateTopicKeepsItsNameAndKeys(t *testing.T) {
	l := &link{store: &store{settings: &settings{topic: "orders", group: "a/b"}}, topicID: "ID"}
	for _, c := range []struct{ got, want string }{
		{l.stateTopic(), "orders.esb-state"},
		{l.stateKey("deliver now"), "1/state/a%2Fb/deliver%20now"},
		{l.createdKey(), "1/created/ID"},
		{l.markKey(), "1/mark/ID/a%2Fb"},
		{l.positionKey("a/b", 2), "1/position/ID/a%2Fb/2"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
