package rabbitmq

import (
	"slices"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/pemfiles"
)

const (
	paramHost        = "rabbitmq.server.host.name"
	paramFactory     = "rabbitmq.connection.factory"
	paramQueue       = "rabbitmq.queue.name"
	paramExchange    = "rabbitmq.exchange.name"
	paramRoutingKey  = "rabbitmq.queue.routing.key"
	paramQos         = "rabbitmq.channel.consumer.qos"
	paramContentType = "rabbitmq.message.content.type"
	paramSSL         = "rabbitmq.connection.ssl.enabled"
	paramHeartbeat   = "rabbitmq.factory.heartbeat"
	paramService     = "rabbitmq.service.name"

	keyStore = "refused: esb reads no Java key store; give PEM files as tls.ca.file, tls.cert.file and tls.key.file"
	parks    = "refused: esb parks a message in the store NAME.failed, on the same broker"
)

// login is where WSO2 has a connection's parameters, which differs between stores and transports.
type login struct{ host, port, user, password, vhost string }

var (
	storeLogin     = login{"store.rabbitmq.host.name", "store.rabbitmq.host.port", "store.rabbitmq.username", "store.rabbitmq.password", "store.rabbitmq.virtual.host"}
	transportLogin = login{paramHost, "rabbitmq.server.port", "rabbitmq.server.user.name", "rabbitmq.server.password", "rabbitmq.server.virtual.host"}
)

func (l login) params() []sdk.Param {
	return slices.Concat([]sdk.Param{
		{Name: l.host, Help: "the broker's host, or several with commas between; by default localhost"},
		{Name: l.port, Help: "its port, or one for each host; by default 5672, or 5671 with TLS"},
		{Name: l.user, Default: "guest", Help: "the user"},
		{Name: l.password, Secret: true, Help: "the password; by default RabbitMQ's own for guest"},
		{Name: l.vhost, Default: "/", Help: "the virtual host"},
		{Name: paramHeartbeat, Type: sdk.Int, Default: "6", Help: "the heartbeat, in seconds"},
		{Name: paramSSL, Type: sdk.Bool, Help: "connect with TLS; any tls.*.file implies it"},
		{Name: "rabbitmq.connection.ssl.version", Ignored: true, Help: "esb speaks TLS 1.2 or later"},
		{Name: "rabbitmq.connection.ssl.keystore.*", Secret: true, Help: keyStore},
		{Name: "rabbitmq.connection.ssl.truststore.*", Secret: true, Help: keyStore},
		{Name: "rabbitmq.connection.retry.count", Ignored: true, Help: "esb keeps trying"},
		{Name: "rabbitmq.connection.retry.interval", Ignored: true, Help: "esb connects again as soon as it needs to"},
	}, pemfiles.Params)
}

var storeParams = slices.Concat([]sdk.Param{
	{Name: "store.rabbitmq.queue.name", Help: "the queue; by default the store's name"},
	{Name: "store.rabbitmq.exchange.name", Help: "the exchange to write through; by default none"},
	{Name: "store.rabbitmq.route.key", Help: "the routing key on that exchange; by default the queue's name"},
}, storeLogin.params())

var transportParams = slices.Concat([]sdk.Param{
	{Name: paramQueue, Help: "the queue"},
	{Name: paramExchange, Help: "the exchange that the queue is bound to"},
	{Name: paramRoutingKey, Help: "the routing key; by default the queue's name"},
	{Name: "rabbitmq.exchange.type", Default: "direct", Help: "the type of an exchange that esb declares"},
	{Name: "rabbitmq.exchange.durable", Type: sdk.Bool, Default: "true", Help: "whether an exchange that esb declares outlasts a restart of the broker"},
	{Name: "rabbitmq.exchange.auto.delete", Type: sdk.Bool, Help: "whether it goes with its last binding"},
	{Name: "rabbitmq.exchange.autodeclare", Type: sdk.Bool, Default: "true", Help: "whether esb declares a missing exchange"},
	{Name: "rabbitmq.queue.durable", Type: sdk.Bool, Default: "true", Help: "whether a queue that esb declares outlasts a restart of the broker"},
	{Name: "rabbitmq.queue.auto.delete", Type: sdk.Bool, Help: "whether it goes with its last consumer"},
	{Name: "rabbitmq.queue.exclusive", Type: sdk.Bool, Help: "whether it goes with esb's connection"},
	{Name: "rabbitmq.queue.autodeclare", Type: sdk.Bool, Default: "true", Help: "whether esb declares a missing queue"},
	{Name: "rabbitmq.queue.optional.*", Help: "refused: declare the queue yourself, or give it a policy; esb takes it as it is"},
	{Name: paramFactory, Help: "only a label; esb has no axis2.xml to look it up in"},
}, transportLogin.params())

var inboundParams = slices.Concat([]sdk.Param{
	{Name: "coordination", Type: sdk.Bool, Default: "true", Help: "one node consumes, and the others stand by"},
	{Name: paramContentType, Help: "the Content-Type of a message that names none; by default text/plain"},
	{Name: paramQos, Type: sdk.Int, Help: "the most messages that may be unacknowledged; by default esb chooses"},
	{Name: "rabbitmq.consumer.tag", Help: "the start of the consumer's name in the broker"},
	{Name: "rabbitmq.queue.auto.ack", Type: sdk.Bool, Help: "with either value, esb acknowledges after mediation"},
	{Name: "rabbitmq.message.error.exchange.name", Help: parks},
	{Name: "rabbitmq.message.error.queue.routing.key", Help: parks},
}, transportParams)

var outboundParams = slices.Concat([]sdk.Param{
	{Name: paramService, Help: "the address's path: the queue, where no other parameter names a destination"},
	{Name: "rabbitmq.queue.delivery.mode", Ignored: true, Help: "messages are always persistent"},
	{Name: "rabbitmq.publisher.confirms.enabled", Type: sdk.Bool, Help: "with either value, every send is confirmed"},
	{Name: "rabbitmq.replyto.name", Help: "refused: esb sends one way, and waits for no reply"},
}, transportParams)
