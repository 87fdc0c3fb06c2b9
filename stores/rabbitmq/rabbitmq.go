// Package rabbitmq keeps a message store in a RabbitMQ queue, feeds inbound endpoints and proxies
// from queues, and sends to rabbitmq:/ addresses.
//
// A write counts once the broker has confirmed it as persistent and routed to a queue. A message is
// acknowledged only when esb says so, whatever rabbitmq.queue.auto.ack says.
package rabbitmq

import (
	"cmp"
	"context"
	"strconv"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/amqp"
	"github.com/esb/esb/stores/internal/broker"
)

// Plugin returns the RabbitMQ store.
func Plugin() sdk.Plugin {
	return sdk.Plugin{
		Description: sdk.Description{
			Name:         "rabbitmq",
			Kind:         sdk.KindStore,
			Version:      "1.0.0",
			Summary:      "Keeps messages in a RabbitMQ queue that several nodes can share.",
			Classes:      []string{"org.apache.synapse.message.store.impl.rabbitmq.RabbitMQStore"},
			Capabilities: []sdk.Capability{sdk.Durable, sdk.CanCount, sdk.CanBrowse, sdk.AcksAnyOrder},
			Params:       storeParams,
			Inbound: &sdk.Inbound{
				Protocol: "rabbitmq", Params: inboundParams, Destination: paramQueue,
				Aliases: map[string]string{
					"rabbitmq.message.requeue.delay":           "failure.retry.interval",
					"rabbitmq.message.max.dead.lettered.count": "failure.retry.count",
					"rabbitmq.concurrent.consumer.count":       "concurrent.consumers",
				},
			},
			Outbound: &sdk.Outbound{Scheme: "rabbitmq", Params: outboundParams, Destination: paramService},
		},
		Check:         func(p sdk.Params) []sdk.Finding { return storeSettings(p, "").Findings },
		CheckInbound:  func(p sdk.Params) []sdk.Finding { return inboundSettings(p).Findings },
		CheckOutbound: func(p sdk.Params) []sdk.Finding { return outboundSettings(p).Findings },
		OpenStore:     openStore,
		OpenSource:    openSource,
		OpenSink:      openSink,
	}
}

func openStore(_ context.Context, config sdk.StoreConfig) (sdk.Store, error) {
	var s *settings
	if config.Inbound {
		s = inboundSettings(config.Params)
	} else {
		s = storeSettings(config.Params, config.Name)
	}
	if config.Derived {
		s.route(amqp.Entity{Name: config.Name, Own: true}, amqp.Entity{}, "")
	}
	return s.open(broker.Config{
		Encode: encodeStored, Decode: decodeStored, Dir: config.Dir, Logger: config.Logger,
		Exclusive: func(c sdk.ConsumerConfig) bool { return c.Ordered },
	})
}

func openSource(_ context.Context, config sdk.TransportConfig) (sdk.Source, error) {
	p := config.Params
	s := inboundSettings(p)
	s.Prefetch = p.Int(paramQos)
	return s.open(broker.Config{
		Dir: config.Dir, Logger: config.Logger,
		Decode:    func(m *broker.Message) (*sdk.Record, error) { return decodeInbound(m, p[paramContentType]) },
		Exclusive: func(sdk.ConsumerConfig) bool { return p.Bool("coordination") },
	})
}

func openSink(_ context.Context, config sdk.TransportConfig) (sdk.Sink, error) {
	return outboundSettings(config.Params).open(broker.Config{Encode: encodeSent, Dir: config.Dir, Logger: config.Logger})
}

func (s *settings) open(c broker.Config) (sdk.Store, error) {
	s.Logger = c.Logger
	c.Dial = s.Dial
	c.OnOpen = s.Inspect
	if err := s.Err(); err != nil {
		return nil, err
	}
	return broker.Open(c), nil
}

func encodeStored(r *sdk.Record) *broker.Message {
	m := broker.Bare(r)
	m.Keep(r, amqp.PropertyRoom)
	return m
}

func decodeStored(m *broker.Message) (*sdk.Record, error) {
	r, _, unreadable := m.Record()
	return r, unreadable
}

// The names under which WSO2 gives and takes a message's own fields.
const (
	correlationID = "rabbitmq.message.correlation.id"
	messageID     = "rabbitmq.message.id"
	replyTo       = "RABBITMQ_REPLY_TO"
)

func encodeSent(r *sdk.Record) *broker.Message {
	m := broker.Bare(r)
	m.AddHeaders(r, func(name string) string {
		if name == "Content-Type" && len(m.ContentType) <= 255 || name == "Content-Encoding" {
			return ""
		}
		return name
	})
	m.AddChosen(r)
	m.CorrelationID = broker.Property(r, "axis2", correlationID)
	if priority, err := strconv.ParseUint(broker.Property(r, "axis2", "rabbitmq.message.priority"), 10, 8); err == nil {
		m.Priority = int(priority)
	}
	return m
}

func decodeInbound(m *broker.Message, contentType string) (*sdk.Record, error) {
	r, _, unreadable := m.Record()
	// As in WSO2, the sender's word beats the parameter.
	broker.SetHeader(r, "Content-Type", cmp.Or(broker.Header(r, "Content-Type"), contentType, "text/plain"))
	for _, field := range [][2]string{{correlationID, m.CorrelationID}, {messageID, m.ID}, {replyTo, m.ReplyTo}} {
		if field[1] != "" {
			broker.SetProperty(r, sdk.Property{Scope: "axis2", Name: field[0], Value: field[1]})
		}
	}
	return r, unreadable
}
