package kafka

import (
	"encoding/json"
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

const pinnedPositionText = "esb1 12 3 0102030405060708090a0b0c0d0e0f10 7bc8a5880a0b0c0d"

var pinnedPosition = position{
	offset:   12,
	epoch:    3,
	topicID:  sarama.Uuid{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16},
	checksum: 0x7bc8a5880a0b0c0d,
}

func TestPositionsKeepTheirForms(t *testing.T) {
	if got := pinnedPosition.String(); got != pinnedPositionText {
		t.Errorf("a position is written as %q", got)
	}
	// Release 9e36574 saved the offset alone.
	for text, want := range map[string]position{pinnedPositionText: pinnedPosition, "12": bareOffset(12)} {
		if got, ok := parsePosition(text); !ok || got != want {
			t.Errorf("%q is read as %v, %t", text, got, ok)
		}
	}
}

// With another checksum, every stored position would look like one in a log that has been replaced.
func TestARecordKeepsItsChecksum(t *testing.T) {
	f := fetched{at: pinned.Record().StoredAt, Record: &sarama.Record{Key: []byte("k"), Value: []byte(pinned.Body), Headers: []*sarama.RecordHeader{&pinnedHeaders[2]}}}
	if got := f.checksum(); got != 0x7ca98c886ffab691 {
		t.Errorf("got %#x", got)
	}
}

func TestTheMarkOf9e36574IsStillRead(t *testing.T) {
	var got mark
	must(t, json.Unmarshal([]byte(`{"at":"2026-01-02T03:04:05Z","offsets":{"0":7}}`), &got))
	if want := (mark{At: pinned.Record().StoredAt, Offsets: map[int32]int64{0: 7}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestTheStateTopicKeepsItsNameAndKeys(t *testing.T) {
	l := &link{store: &store{settings: &settings{topic: "orders", group: "a/b"}}, topicID: pinnedPosition.topicID}
	const id = "0102030405060708090a0b0c0d0e0f10"
	for _, c := range []struct{ got, want string }{
		{l.stateTopic(), "orders.esb-state"},
		{l.stateKey("deliver now"), "1/state/a%2Fb/deliver%20now"},
		{l.createdKey(), "1/created/" + id},
		{l.markKey(), "1/mark/" + id + "/a%2Fb"},
		{l.positionKey("a/b", 2), "1/position/" + id + "/a%2Fb/2"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
