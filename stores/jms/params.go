package jms

import (
	"slices"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/pemfiles"
)

const (
	paramProvider = "java.naming.provider.url"
	paramInitial  = "java.naming.factory.initial"

	paramStoreFactory     = "store.jms.connection.factory"
	paramStoreDestination = "store.jms.destination"
	paramStoreUser        = "store.jms.username"
	paramStorePassword    = "store.jms.password"

	paramFactory         = "transport.jms.ConnectionFactoryJNDIName"
	paramAxis2Factory    = "transport.jms.ConnectionFactory"
	paramFactoryType     = "transport.jms.ConnectionFactoryType"
	paramDestination     = "transport.jms.Destination"
	paramDestinationType = "transport.jms.DestinationType"
	paramUser            = "transport.jms.UserName"
	paramPassword        = "transport.jms.Password"
	paramDurable         = "transport.jms.SubscriptionDurable"
	paramSubscriber      = "transport.jms.DurableSubscriberName"
	paramClientID        = "transport.jms.DurableSubscriberClientID"
	paramShared          = "transport.jms.SharedSubscription"
	paramSelector        = "transport.jms.MessageSelector"
	paramNoLocal         = "transport.jms.PubSubNoLocal"
	paramContentType     = "transport.jms.ContentType"
	paramTypeProperty    = "transport.jms.ContentTypeProperty"
	paramReply           = "transport.jms.ReplyDestination"

	anyVersion = "with any value, esb speaks the broker's own protocol"
	keptOpen   = "with any value, esb keeps its connections open"
	afterwards = "with any value, a message is acknowledged after its mediation"
)

var jndiParams = slices.Concat([]sdk.Param{
	{Name: paramProvider, Type: sdk.Path, Default: "conf/jndi.properties", Help: "the broker's URL, or a properties file of JNDI entries"},
	{Name: paramInitial, Help: "ActiveMQ's or WSO2 Message Broker's context factory; the URL decides the protocol"},
	{Name: "java.naming.security.principal", Help: "the user, where no other parameter gives one"},
	{Name: "java.naming.security.credentials", Secret: true, Help: "that user's password"},
	{Name: "connectionFactoryNames", Help: "the JNDI names of the broker at " + paramProvider},
	{Name: "connectionfactory.*", Secret: true, Help: "a JNDI entry: a broker's URL"},
	{Name: "queue.*", Help: "a JNDI entry: a queue's name in the broker"},
	{Name: "topic.*", Help: "a JNDI entry: a topic's name in the broker"},
}, pemfiles.Params)

var storeParams = slices.Concat([]sdk.Param{
	{Name: paramStoreDestination, Help: "the queue, by its JNDI name or its own; by default the store's name and _Queue"},
	{Name: paramStoreFactory, Default: "QueueConnectionFactory", Help: "the broker's JNDI name"},
	{Name: paramStoreUser, Help: "the user"},
	{Name: paramStorePassword, Secret: true, Help: "the password"},
	{Name: "store.jms.JMSSpecVersion", Help: anyVersion},
	{Name: "store.jms.cache.connection", Type: sdk.Bool, Help: keptOpen},
	{Name: "store.jms.ConsumerReceiveTimeOut", Ignored: true, Help: "messages are taken as they come"},
}, jndiParams)

var transportParams = slices.Concat([]sdk.Param{
	{Name: paramDestination, Help: "the queue or topic, by its JNDI name or its own"},
	{Name: paramFactory, Help: "the broker's JNDI name; by default QueueConnectionFactory"},
	{Name: paramAxis2Factory, Help: "a connection's name in axis2.xml, which esb looks up as a JNDI name"},
	{Name: paramFactoryType, Help: "queue or topic"},
	{Name: paramDestinationType, Help: "queue or topic; it beats " + paramFactoryType},
	{Name: paramUser, Help: "the user"},
	{Name: paramPassword, Secret: true, Help: "the password"},
	{Name: paramTypeProperty, Help: "the message property that holds the Content-Type"},
	{Name: paramReply, Help: "refused: esb sends no reply over JMS, and waits for none"},
	{Name: "transport.jms.JMSSpecVersion", Help: anyVersion},
	{Name: "transport.jms.CacheLevel", Help: keptOpen},
	{Name: "transport.jms.SessionTransacted", Type: sdk.Bool, Help: afterwards},
	{Name: "transport.jms.SessionAcknowledgement", Help: afterwards},
}, jndiParams)

var inboundParams = slices.Concat([]sdk.Param{
	{Name: "coordination", Type: sdk.Bool, Default: "true", Help: "one node consumes, and the others stand by"},
	{Name: paramDurable, Type: sdk.Bool, Help: "the broker keeps a topic's messages while esb is away"},
	{Name: paramSubscriber, Help: "the durable subscription's name"},
	{Name: paramClientID, Help: "the client id that the durable subscription belongs to"},
	{Name: paramShared, Type: sdk.Bool, Help: "only false: these brokers share no subscription"},
	{Name: paramSelector, Help: "a JMS selector"},
	{Name: paramNoLocal, Type: sdk.Bool, Help: "as in JMS; esb sends nothing on the connection that it consumes from"},
	{Name: paramContentType, Help: "the Content-Type of each message, or a proxy's <rules>"},
	{Name: "transport.jms.ReceiveTimeout", Ignored: true, Help: "messages are taken as they come"},
	{Name: "transport.jms.retry.duration", Ignored: true, Help: "esb connects again every second"},
	{Name: "transport.jms.ResetConnectionOnPollingSuspension", Ignored: true, Help: "esb keeps the message during the pause"},
}, transportParams)

var outboundParams = transportParams
