package rabbitmq

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/amqp"
	"github.com/esb/esb/stores/internal/broker"
	"github.com/esb/esb/stores/internal/pemfiles"
)

// maxName leaves room, in AMQP's 255 bytes, for the name of the queue's lock.
const maxName = 240

type settings struct {
	amqp.Config
	broker.Findings
}

func newSettings(p sdk.Params, l login, declared []sdk.Param) *settings {
	s := &settings{}
	for _, name := range slices.Sorted(maps.Keys(p)) {
		param, _ := sdk.Description{Params: declared}.Param(name)
		if why, refused := strings.CutPrefix(param.Help, "refused: "); refused {
			s.Report(name, sdk.Unsupported, "%s is not supported: %s", name, why)
		}
	}
	s.User, s.Password, s.VHost, s.Login = p[l.user], cmp.Or(p[l.password], "guest"), p[l.vhost], l.user+" and "+l.password
	if s.Heartbeat = time.Duration(p.Int(paramHeartbeat)) * time.Second; s.Heartbeat <= 0 {
		s.Report(paramHeartbeat, sdk.Invalid, "%s must be 1 or more, or a dead connection would go unnoticed", paramHeartbeat)
	}
	defaultPort := "5672"
	if files := pemfiles.Of(p); p.Bool(paramSSL) || files != (pemfiles.Files{}) {
		var err error
		if s.TLS, err = files.Load(); err != nil {
			s.Report("", sdk.Unresolved, "%v", err)
		}
		defaultPort = "5671"
	}
	hosts, ports := strings.Split(cmp.Or(p[l.host], "localhost"), ","), strings.Split(cmp.Or(p[l.port], defaultPort), ",")
	if len(ports) != 1 && len(ports) != len(hosts) {
		s.Report(l.port, sdk.Invalid, "%s has %d ports for %d hosts; write one, or one for each", l.port, len(ports), len(hosts))
		return s
	}
	for i, host := range hosts {
		host, port := strings.Trim(host, " \t\r\n[]"), strings.TrimSpace(ports[i%len(ports)])
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			s.Report(l.port, sdk.Invalid, "%s holds %q, which is no port", l.port, port)
		}
		if host == "" || strings.ContainsAny(host, "/@ ") || strings.Count(host, ":") == 1 {
			s.Report(l.host, sdk.Invalid, "%s must hold only hosts' names; the port goes in %s", l.host, l.port)
		}
		s.Addresses = append(s.Addresses, net.JoinHostPort(host, port))
	}
	return s
}

// route says where messages go. Without an exchange, only the queue's own name leads to it.
func (s *settings) route(queue, exchange amqp.Entity, key string) {
	if exchange.Name == "" && queue.Name != "" {
		key = queue.Name
	}
	s.Queue, s.Exchange, s.RoutingKey, s.Lock, s.Private = queue, exchange, cmp.Or(key, queue.Name), queue.Name, false
	for _, name := range []string{queue.Name, exchange.Name, key} {
		if len(name) > maxName {
			s.Report("", sdk.Invalid, "the name %.40q… has more than %d bytes, which is too long for AMQP", name, maxName)
			return
		}
	}
}

func storeSettings(p sdk.Params, name string) *settings {
	s := newSettings(p, storeLogin, storeParams)
	s.ExchangeType = "direct"
	exchange := amqp.Entity{Name: p["store.rabbitmq.exchange.name"]}
	s.route(amqp.Entity{Name: cmp.Or(p["store.rabbitmq.queue.name"], name), Own: true}, exchange, p["store.rabbitmq.route.key"])
	if key := p["store.rabbitmq.route.key"]; exchange.Name == "" && key != "" && key != s.Queue.Name {
		s.Report("store.rabbitmq.route.key", sdk.Ignored, "store.rabbitmq.route.key has no effect without store.rabbitmq.exchange.name")
	}
	return s
}

func transportSettings(p sdk.Params, declared []sdk.Param, queue string) *settings {
	s := newSettings(p, transportLogin, declared)
	if p[paramFactory] != "" && p[paramHost] == "" {
		s.Report(paramFactory, sdk.Unresolved, "%s names a connection of axis2.xml, which esb does not read; add %s and the login here", paramFactory, paramHost)
	}
	entity := func(kind, name string) amqp.Entity {
		prefix := "rabbitmq." + kind
		e := amqp.Entity{Name: name, Existing: !p.Bool(prefix + ".autodeclare"), Transient: !p.Bool(prefix + ".durable"), AutoDelete: p.Bool(prefix + ".auto.delete")}
		return e
	}
	s.reportRisks(p)
	s.ExchangeType = strings.ToLower(p["rabbitmq.exchange.type"])
	s.route(entity("queue", queue), entity("exchange", p[paramExchange]), p[paramRoutingKey])
	return s
}

// reportRisks names each parameter that gives up durability.
func (s *settings) reportRisks(p sdk.Params) {
	for _, risk := range []struct {
		param string
		value bool
		loss  string
	}{
		{"rabbitmq.queue.durable", false, "the queue's messages are lost when the broker restarts"},
		{"rabbitmq.queue.auto.delete", true, "the queue's messages are lost when its last consumer leaves"},
		{"rabbitmq.queue.exclusive", true, "the queue's messages are lost when esb's connection ends"},
		{"rabbitmq.exchange.durable", false, "the exchange's bindings are lost when the broker restarts, and its messages then miss their queues"},
	} {
		if p.Bool(risk.param) == risk.value {
			s.Report(risk.param, sdk.Risk, "with %s %t, %s; remove it", risk.param, risk.value, risk.loss)
		}
	}
}

func inboundSettings(p sdk.Params) *settings {
	s := transportSettings(p, inboundParams, p[paramQueue])
	s.Private, s.ConsumerTag = p.Bool("rabbitmq.queue.exclusive"), p["rabbitmq.consumer.tag"]
	if p[paramQueue] == "" {
		s.Report("", sdk.Invalid, "it needs the parameter %q", paramQueue)
	}
	if n := p.Int(paramQos); n < 0 || n > 65535 {
		s.Report(paramQos, sdk.Invalid, "%s is %d; write a number from 0 to 65535", paramQos, n)
	}
	if !httpguts.ValidHeaderFieldValue(p[paramContentType]) {
		s.Report(paramContentType, sdk.Invalid, "%s cannot be a header's value", paramContentType)
	}
	return s
}

func outboundSettings(p sdk.Params) *settings {
	queue := p[paramQueue]
	if queue == "" && p[paramExchange] == "" && p[paramRoutingKey] == "" {
		queue = p[paramService]
	}
	s := transportSettings(p, outboundParams, queue)
	if s.RoutingKey == "" && s.Exchange.Name == "" {
		s.Report("", sdk.Invalid, "the address names no destination; add %s, %s or %s", paramQueue, paramExchange, paramRoutingKey)
	}
	if p.Bool("rabbitmq.queue.exclusive") {
		s.Report("rabbitmq.queue.exclusive", sdk.Invalid, "nobody could read a queue that is exclusive to its sender; remove rabbitmq.queue.exclusive")
	}
	return s
}
