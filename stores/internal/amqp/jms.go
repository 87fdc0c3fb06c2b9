package amqp

import (
	"errors"
	"strconv"
	"strings"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/esb/esb/stores/internal/broker"
)

// To WSO2 Message Broker's client, the content type tells the class of a JMS message.
const (
	jmsText  = "text/plain"
	jmsBytes = "application/octet-stream"
)

func asJMS(p *amqp091.Publishing, m *broker.Message) {
	if p.ContentType, p.ContentEncoding = jmsBytes, ""; m.Kind != broker.Bytes {
		p.ContentType, p.ContentEncoding = jmsText, "UTF-8"
	}
	if p.MessageId != "" && !strings.HasPrefix(p.MessageId, "ID:") && len(p.MessageId) < 250 {
		p.MessageId = "ID:" + p.MessageId
	}
}

// withQpidTimes writes both times as Qpid's client does, in milliseconds since 1970. Qpid would take
// RabbitMQ's time to live for a moment long past, and drop the message.
func withQpidTimes(p *amqp091.Publishing, m *broker.Message) {
	p.Timestamp = time.Unix(m.Timestamp.UnixMilli(), 0)
	if !m.Expiration.IsZero() {
		p.Expiration = strconv.FormatInt(m.Expiration.UnixMilli(), 10)
	}
}

// expiration is zero for none. RabbitMQ gives the time to live, and not how much of it the message has
// spent in the queue. So that counts from now, which is never too early.
func (l *link) expiration(d amqp091.Delivery) time.Time {
	ms, _ := strconv.ParseInt(d.Expiration, 10, 64)
	switch {
	case ms <= 0:
		return time.Time{}
	case l.isQpidOrMessageBroker():
		return time.UnixMilli(ms)
	}
	return time.UnixMilli(time.Now().UnixMilli() + ms)
}

func (l *link) received(d amqp091.Delivery) *broker.Message {
	m := &broker.Message{
		ID: d.MessageId, Body: d.Body, Properties: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding,
		CorrelationID: d.CorrelationId, Type: d.Type, ReplyTo: d.ReplyTo, Destination: d.RoutingKey, Priority: int(d.Priority),
		Timestamp: d.Timestamp, Persistent: d.DeliveryMode == amqp091.Persistent,
	}
	if d.Redelivered {
		m.Returns = l.returns(d)
		m.Redeliveries = max(m.Returns, 1)
	}
	// That client writes milliseconds where AMQP has seconds.
	if seconds := d.Timestamp.Unix(); seconds > 1e11 {
		m.Timestamp = time.UnixMilli(seconds)
	}
	m.Expiration = l.expiration(d)
	if !l.JMS {
		return m
	}
	switch d.ContentType {
	case jmsText:
		m.Kind, m.ContentType = broker.Text, ""
	case jmsBytes:
		m.ContentType = ""
	case "application/java-object-stream":
		m.Damage = broker.ErrJavaObject
	case "jms/map-message", "amqp/map", "jms/stream-message":
		m.Damage = errors.New("esb reads no map or stream message over AMQP")
	}
	return m
}

// A quorum queue counts a message's earlier deliveries in countHeader. From RabbitMQ 4.3 on, that
// has only those that count towards the delivery limit, and acquiredHeader has them all.
const (
	countHeader    = "x-delivery-count"
	acquiredHeader = "x-acquired-count"
)

// returns is how often a quorum queue has taken a message back.
func (l *link) returns(d amqp091.Delivery) int {
	_, counted := d.Headers[acquiredHeader]
	if counted && !l.olderThan(4, 3) {
		return l.count(d, acquiredHeader)
	}
	return l.count(d, countHeader)
}

// count reads a header only where the queue wrote it, since a sender may have copied it from another.
func (l *link) count(d amqp091.Delivery, header string) int {
	if !d.Redelivered || !l.facts.mayBeQuorum() {
		return 0
	}
	_, text := broker.Format(d.Headers[header])
	n, _ := strconv.Atoi(text)
	return n
}
