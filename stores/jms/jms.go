// Package jms keeps a message store in a JMS queue, feeds inbound endpoints and proxies from queues
// and topics, and sends to jms:/ addresses. It speaks OpenWire to ActiveMQ, and AMQP 0-9-1 to WSO2
// Message Broker.
//
// A write counts once the broker has confirmed it as persistent. A message is acknowledged on its
// own and only when esb says so, whatever the acknowledgement mode says.
package jms

import (
	"cmp"
	"context"
	"strings"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/amqp"
	"github.com/esb/esb/stores/internal/broker"
)

// Plugin returns the JMS store.
func Plugin() sdk.Plugin {
	return sdk.Plugin{
		Description: sdk.Description{
			Name:    "jms",
			Kind:    sdk.KindStore,
			Version: "1.0.0",
			Summary: "Keeps messages in a queue of ActiveMQ or WSO2 Message Broker that several nodes can share.",
			Classes: []string{
				"org.apache.synapse.message.store.impl.jms.JmsStore", "org.wso2.carbon.message.store.persistence.jms.JMSMessageStore",
			},
			Capabilities: []sdk.Capability{sdk.Durable, sdk.CanCount, sdk.CanBrowse, sdk.AcksAnyOrder},
			Params:       storeParams,
			Inbound: &sdk.Inbound{
				Protocol: "jms", Params: inboundParams, Destination: paramDestination,
				DeliveryCount: deliveryCount, Redelivered: redelivered,
				Aliases: map[string]string{
					"transport.jms.RetriesBeforeSuspension": "failure.suspend.after",
					"transport.jms.PollingSuspensionPeriod": "failure.suspend.period",
					"transport.jms.ConcurrentConsumers":     "concurrent.consumers",
				},
			},
			Outbound: &sdk.Outbound{Scheme: "jms", Params: outboundParams, Destination: paramDestination},
		},
		Check:         func(p sdk.Params) []sdk.Finding { return storeSettings(p, "").Findings },
		CheckInbound:  func(p sdk.Params) []sdk.Finding { return inboundSettings(p).Findings },
		CheckOutbound: func(p sdk.Params) []sdk.Finding { return outboundSettings(p).Findings },
		OpenStore:     open,
	}
}

func open(_ context.Context, config sdk.StoreConfig) (sdk.Store, error) {
	var s *settings
	switch p := config.Params; {
	case config.Outbound:
		s = outboundSettings(p)
	case config.Inbound:
		s = inboundSettings(p)
	default:
		s = storeSettings(p, config.Name)
	}
	if err := s.Err(); err != nil {
		return nil, err
	}
	if config.Derived {
		s.destination, s.subscription = destination{name: defaultQueue(config.Name)}, subscription{}
	}
	s.owner, s.ownQueue = config.Name, !config.Outbound
	c := broker.Config{
		Encode: s.encodeStored, Decode: decodeStored, Logger: config.Logger,
		Exclusive: func(c sdk.ConsumerConfig) bool { return c.Ordered },
	}
	if config.Outbound {
		c.Encode = s.encodeSent
	} else if config.Inbound && !config.Derived {
		// A durable subscription has one subscriber, with or without coordination.
		exclusive := config.Params.Bool("coordination") || s.durable != ""
		c.Decode, c.Exclusive = s.decodeInbound, func(sdk.ConsumerConfig) bool { return exclusive }
		// An exclusive consumer would shut out those with another selector too.
		if exclusive && (s.topic || s.selector != "") && s.clientID == "" {
			s.clientID = "esb " + config.Name
		}
		if err := s.guardSubscription(config.Dir); err != nil {
			return nil, err
		}
	}
	if c.Dial = s.dialOpenWire; s.amqp {
		over := s.overAMQP(config.Name)
		over.Logger, c.Dial, c.HidesDelivered = config.Logger, over.Dial, true
	}
	return broker.Open(c), nil
}

// overAMQP names things as WSO2 Message Broker's own client does.
func (s *settings) overAMQP(name string) *amqp.Config {
	c := &amqp.Config{
		User: s.user, Password: s.password, VHost: s.vhost, Login: s.login, Heartbeat: cmp.Or(s.inactivity, amqp.Heartbeat),
		JMS: true, ClientID: s.urlClientID, Selector: s.selector, NoLocal: s.noLocal,
		Queue: amqp.Entity{Name: s.name}, Exchange: amqp.Entity{Name: "amq.direct"}, RoutingKey: s.name, Lock: s.name,
	}
	for _, a := range s.addresses {
		if c.Addresses = append(c.Addresses, a.hostPort); a.secure {
			c.TLS = s.tls
		}
	}
	switch {
	case !s.topic && s.selector != "":
		c.Lock = name
		return c
	case !s.topic:
		return c
	case s.durable != "":
		c.Queue.Name = strings.TrimPrefix(s.vhost, "/") + ":" + s.durable
		c.Lock, c.Subscription = c.Queue.Name, true
	default:
		c.Queue.Name, c.Private, c.Lock = "", s.listens, name
	}
	c.Exchange.Name, c.Unheard = "amq.topic", true
	return c
}
