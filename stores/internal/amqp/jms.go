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

func (l *link) received(d amqp091.Delivery) *broker.Message {
	m := &broker.Message{
		ID: d.MessageId, Body: d.Body, Properties: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding,
		CorrelationID: d.CorrelationId, Type: d.Type, ReplyTo: d.ReplyTo, Destination: d.RoutingKey, Priority: int(d.Priority),
		Timestamp: d.Timestamp, Persistent: d.DeliveryMode == amqp091.Persistent, Token: d.DeliveryTag,
	}
	if m.Redeliveries = deliveryCount(d); d.Redelivered {
		m.Redeliveries = max(m.Redeliveries, 1)
	}
	// That client writes milliseconds where AMQP has seconds.
	if seconds := d.Timestamp.Unix(); seconds > 1e11 {
		m.Timestamp = time.UnixMilli(seconds)
	}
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

// countHeader is where a quorum queue counts a message's earlier deliveries.
const countHeader = "x-delivery-count"

func deliveryCount(d amqp091.Delivery) int {
	_, text := broker.Format(d.Headers[countHeader])
	n, _ := strconv.Atoi(text)
	return n
}
