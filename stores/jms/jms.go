// Package jms keeps a message store in a JMS queue, feeds inbound endpoints and proxies from queues
// and topics, and sends to jms:/ addresses. It speaks OpenWire to ActiveMQ Classic and Artemis,
// and AMQP 0-9-1 to WSO2 Message Broker.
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
	if err := s.Err(); err != nil {
		return nil, err
	}
	if config.Derived {
		s.destination = destination{name: defaultQueue(config.Name)}
		s.subscription = subscription{}
	}
	s.owner = config.Name
	s.ownQueue = true
	return s.open(true, broker.Config{
		Encode: s.encodeStored, Decode: decodeStored, Dir: config.Dir, Logger: config.Logger,
		Exclusive: func(c sdk.ConsumerConfig) bool { return c.Ordered },
	}), nil
}

func openSource(_ context.Context, config sdk.TransportConfig) (sdk.Source, error) {
	s := inboundSettings(config.Params)
	if err := s.Err(); err != nil {
		return nil, err
	}
	// Nodes shut each other out on the broker under this name, so every release must use the same.
	s.owner = config.Name + " (inbound)"
	s.ownQueue = true
	// A durable subscription has one subscriber, with or without coordination.
	exclusive := config.Params.Bool("coordination") || s.durable != ""
	// An exclusive consumer would shut out those with another selector too.
	if exclusive && (s.topic || s.selector != "") && s.clientID == "" {
		s.clientID = "esb " + s.owner
	}
	if err := s.guardSubscription(config.Dir); err != nil {
		return nil, err
	}
	return s.open(false, broker.Config{
		Decode: s.decodeInbound, Dir: config.Dir, Logger: config.Logger,
		Exclusive: func(sdk.ConsumerConfig) bool { return exclusive },
	}), nil
}

func openSink(_ context.Context, config sdk.TransportConfig) (sdk.Sink, error) {
	s := outboundSettings(config.Params)
	if err := s.Err(); err != nil {
		return nil, err
	}
	s.owner = config.Name
	return s.open(false, broker.Config{Encode: s.encodeSent, Dir: config.Dir, Logger: config.Logger}), nil
}

// open chooses the protocol. A queue that is not a store's may be declared by other programs too.
func (s *settings) open(isStore bool, c broker.Config) *broker.Store {
	s.dir = c.Dir
	s.logger = c.Logger
	c.Dial = s.dialOpenWire
	if s.amqp {
		over := s.overAMQP(s.owner)
		over.Logger = c.Logger
		over.Queue.Own = over.Subscription || isStore
		c.Dial = over.Dial
		c.OnOpen = over.Inspect
	}
	return broker.Open(c)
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
