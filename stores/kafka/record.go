package kafka

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"golang.org/x/net/http/httpguts"

	"github.com/esb/esb/sdk"
)

// ourHeader holds all of a record but its body and transport headers. No HTTP header has this name.
const ourHeader = "esb:record"

// fetched is a record as Kafka has it.
type fetched struct {
	place
	offset int64
	at     time.Time
	*sarama.Record
	// before is the position from which this record is the next.
	before position
}

func recordOf(batch *sarama.RecordBatch, r *sarama.Record) fetched {
	f := fetched{offset: batch.FirstOffset + r.OffsetDelta, at: batch.FirstTimestamp.Add(r.TimestampDelta), Record: r}
	if batch.LogAppendTime {
		f.at = batch.MaxTimestamp
	}
	return f
}

func encode(topic string, r *sdk.Record) *sarama.ProducerMessage {
	m := &sarama.ProducerMessage{Topic: topic, Value: sarama.ByteEncoder(r.Body), Headers: make([]sarama.RecordHeader, 1, 1+len(r.Headers))}
	if r.Body == nil {
		m.Value = sarama.ByteEncoder{} // null would be a tombstone
	}
	rest := *r
	rest.Body, rest.Headers, rest.Properties = nil, nil, nil
	for _, p := range r.Properties {
		if p.Scope != sdk.ParamScope {
			rest.Properties = append(rest.Properties, p)
		} else if p.Name == "key" && p.Value != "" {
			m.Key = sarama.StringEncoder(p.Value)
		}
	}
	for _, h := range r.Headers {
		if endToEnd(h) {
			m.Headers = append(m.Headers, sarama.RecordHeader{Key: []byte(h.Name), Value: []byte(h.Value)})
		} else {
			rest.Headers = r.Headers // decode would take it for another client's, and leave it out
		}
	}
	ours, _ := rest.MarshalBinary()
	m.Headers[0] = sarama.RecordHeader{Key: []byte(ourHeader), Value: ours}
	return m
}

// endToEnd reports whether a header can be sent on over HTTP without disturbing the connection.
func endToEnd(h sdk.Header) bool {
	switch strings.ToLower(h.Name) {
	case "connection", "content-length", "expect", "host", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade":
		return false
	}
	return httpguts.ValidHeaderFieldName(h.Name) && httpguts.ValidHeaderFieldValue(h.Value)
}

// decode always returns a record, with the raw value if it is unreadable.
func (s *settings) decode(f fetched) (r *sdk.Record, unreadable error) {
	r = &sdk.Record{}
	i := slices.IndexFunc(f.Headers, func(h *sarama.RecordHeader) bool { return string(h.Key) == ourHeader })
	if i >= 0 {
		if err := r.UnmarshalBinary(f.Headers[i].Value); err != nil {
			unreadable = fmt.Errorf("header %s at offset %d of partition %d of topic %s: %w", ourHeader, f.offset, f.partition, f.topic, err)
		}
	}
	if i < 0 || unreadable != nil {
		*r = sdk.Record{StoredAt: f.at, Method: "POST"}
	}
	if r.ID == "" {
		r.ID = fmt.Sprintf("kafka:%s:%d:%d", f.topic, f.partition, f.offset)
	}
	r.Body = f.Value
	if len(r.Headers) == 0 {
		for _, raw := range f.Headers {
			if h := (sdk.Header{Name: string(raw.Key), Value: string(raw.Value)}); endToEnd(h) {
				r.Headers = append(r.Headers, h)
			}
		}
	}
	if s.inbound {
		s.describeOrigin(r, f)
	}
	return r, unreadable
}

func (s *settings) describeOrigin(r *sdk.Record, f fetched) {
	if s.contentType != "" {
		r.Headers = slices.DeleteFunc(r.Headers, func(h sdk.Header) bool { return strings.EqualFold(h.Name, "Content-Type") })
		r.Headers = append(r.Headers, sdk.Header{Name: "Content-Type", Value: s.contentType})
	}
	for _, p := range []sdk.Property{
		{Name: "topic", Value: f.topic},
		{Name: "partitionNo", Type: "INTEGER", Value: strconv.Itoa(int(f.partition))},
		{Name: "offset", Type: "LONG", Value: strconv.FormatInt(f.offset, 10)},
		{Name: "key", Value: strings.ToValidUTF8(string(f.Key), "\ufffd")},
		{Name: "timestamp", Type: "LONG", Value: strconv.FormatInt(f.at.UnixMilli(), 10)},
	} {
		r.Properties = slices.DeleteFunc(r.Properties, func(old sdk.Property) bool { return old.Scope == "" && old.Name == p.Name })
		r.Properties = append(r.Properties, p)
	}
}

// skips reports whether a record is no message.
func (s *settings) skips(f fetched) bool { return s.inbound && f.Value == nil }
