package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/esb/esb/test/broker/brokertest"
	"github.com/esb/esb/test/need"
)

// The samples name the standard ports of their broker and backend, which tests cannot count on.
// Those ports are all that is changed.
func at61616(t *testing.T, xml string, broker *brokertest.Broker) string {
	return replace(t, xml, "localhost:61616", replace(t, broker.Addr, "127.0.0.1", "localhost"))
}

func TestWSO2sSamplesLoseNothingWhenActiveMQIsKilled(t *testing.T) {
	t.Parallel()
	article := sharedFile(t, "articles/000_c298536bb362f94a.txt")
	blocks := regexp.MustCompile(`(?ms)^<(?:messageStore|proxy|endpoint|messageProcessor) .*?^</\w+>`).FindAllString(article, -1)
	broker, cert, secure, plain := brokertest.ActiveMQ(t), certificate(t), downBackend(t), downBackend(t)
	secure.TLS = cert.TLS
	fromArticle := newBus(t, at61616(t, at9000(t, strings.Join(blocks, "\n"), secure), broker))
	fromArticle.installStore("jms")
	fromArticle.start("--ca-file", cert.CertFile)

	fromEIP := newBus(t)
	files := need.Shared(t, "corpus/eip/guaranteed-delivery/*.xml")
	ports := strings.NewReplacer("localhost:61616", broker.Addr, "localhost:9000", plain.Addr)
	for _, file := range files {
		fromEIP.write("eip/"+filepath.Base(file), ports.Replace(readFile(t, file)), 0o600)
	}
	fromEIP.installStore("jms")
	fromEIP.start("--config", "eip")

	bodies := []string{soap(1), soap(2), soap(3)}
	fromArticle.postSOAP("/services/SimpleProxy", bodies...)
	fromEIP.postSOAP("/services/GuaranteedDeliveryProxy", bodies...)
	fromArticle.awaitState("Forwarder", "deactivated")
	fromEIP.awaitState("ScheduledProcessor", "deactivated")
	broker.Kill()
	broker.Start()
	secure.up(nil)
	plain.up(nil)
	fromArticle.control("Forwarder", "activate")
	fromEIP.control("ScheduledProcessor", "activate")
	secure.awaitBodies(bodies...)
	plain.awaitBodies(bodies...)
	fromArticle.awaitDepth("JMSMS", 0)
	fromEIP.awaitDepth("JMStore", 0)
}

func TestTheDurableSubscriptionArticleRunsAsWritten(t *testing.T) {
	t.Parallel()
	blocks := regexp.MustCompile(`(?s)<inboundEndpoint .*</sequence>`).FindString(sharedFile(t, "articles/003_479e5debf0651377.txt"))
	for name, url := range map[string]func(*testing.T) string{
		"ActiveMQ": func(t *testing.T) string { return "tcp://" + brokertest.SharedActiveMQ(t).Addr },
		"RabbitMQ": func(t *testing.T) string { return brokertest.SharedRabbitMQ(t).MessageBrokerURL() },
		"Qpid":     func(t *testing.T) string { return brokertest.SharedQpid(t).MessageBrokerURL() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			subscribesDurably(t, blocks, "\ufeffconnectionfactory.TopicConnectionFactory = "+url(t)+" \r\n")
		})
	}
}

func subscribesDurably(t *testing.T, artifacts, jndi string) {
	node := func(artifacts string) *bus {
		b := newBus(t, artifacts)
		b.write("conf/jndi.properties", jndi, 0o600)
		b.installStore("jms")
		b.start()
		return b
	}
	publisher := node(proxy("Orders", oneWayTo("jms:/TestInboundTopicDurable?transport.jms.ConnectionFactoryJNDIName=TopicConnectionFactory&amp;transport.jms.DestinationType=topic")))
	published := 0
	publish := func(n int) {
		for range n {
			published++
			publisher.post(fmt.Sprintf(`{"n":"<%d>"}`, published))
		}
	}
	logs := func(b *bus, from int) {
		t.Helper()
		for n := from; n <= published; n++ {
			b.awaitLog(fmt.Sprintf("<%d>", n))
		}
	}
	first := node(artifacts)
	first.awaitLog("subscribed")
	first.stop()
	publish(3)
	first.start()
	logs(first, 1)

	// The subscription collects messages while its inbound endpoint is undeployed.
	first.configure()
	first.hangUp("no artifacts")
	publish(3)
	first.configure(artifacts)
	first.hangUp("1 inbound endpoint")
	logs(first, 4)

	second := node(artifacts)
	second.awaitLog("standing by")
	publish(20)
	logs(first, 7)
	if strings.Contains(second.Log(), "Payload") {
		t.Error("both nodes consume")
	}
	first.kill()
	publish(5)
	logs(second, 27)
}

func TestAChangeThatWouldDeleteASubscriptionsBacklogIsRefused(t *testing.T) {
	t.Parallel()
	q, shop := newQueue("jms", brokertest.SharedActiveMQ(t)), upBackend(t, nil)
	subscriber := func(selector string) string {
		return q.inbound(oneWayTo(shop.URL()), "", "transport.jms.ConnectionFactoryType=topic", "transport.jms.SubscriptionDurable=true",
			"transport.jms.DurableSubscriberName=s", "transport.jms.DurableSubscriberClientID="+q.name, "transport.jms.MessageSelector="+selector)
	}
	b := startWith(t, "jms", subscriber("size > 1"))
	b.awaitLog("subscribed")
	b.control(q.name, "deactivate")
	q.Java().Send("topic://"+q.name,
		brokertest.JMS{Kind: "text", Text: "small", Properties: map[string]any{"size": int32(1)}},
		brokertest.JMS{Kind: "text", Text: "big", Properties: map[string]any{"size": int32(2)}})
	b.configure(subscriber("size > 5"))
	b.hangUp("deletes its messages")
	b.control(q.name, "activate")
	shop.awaitBodies("big")
}

func TestTheFailedQueueArticleRunsOnTwoActiveMQQueues(t *testing.T) {
	t.Parallel()
	broker, shop := brokertest.SharedActiveMQ(t), upBackend(t, refusing("<b>é😀</b>"))
	xml := replace(t, readFile(t, checkout(t, "examples/failed-queue/esb.xml")), "127.0.0.1:9000", shop.Addr)
	for _, name := range []string{"stock_message_queue", "failed_stock_message_queue"} {
		xml = replace(t, xml, `<messageStore name="`+name+`" class="badger"/>`, queue{broker, "jms", name}.store(name))
	}
	b := newWasmBus(t)
	b.write("esb.xml", xml, 0o600)
	b.installStore("jms")
	b.run(0, "plugin", "install", "--wasm", checkout(t, "examples/failed-queue"))
	b.start()
	for _, body := range []string{"<a/>", "<b>é😀</b>", "<c/>"} {
		b.request(http.StatusAccepted, http.MethodPost, "/services/Stock", body, "Content-Type", "text/xml")
	}
	shop.awaitBodies("<a/>", "<b>é😀</b>", "<b>é😀</b>", "<b>é😀</b>", "<c/>")
	if got := broker.Java().Receive("queue://failed_stock_message_queue", 1)[0]; got.Kind != "text" || got.Text != "<b>é😀</b>" || !got.Persistent {
		t.Errorf("the Java client read %+v", got)
	}
}

func TestMessagesGoBothWaysWithTheJavaClient(t *testing.T) {
	t.Parallel()
	typed := map[string]any{
		"aBool": true, "aByte": int8(-7), "aShort": int16(300), "anInt": int32(-70000), "aLong": int64(1) << 40,
		"aFloat": float32(1.5), "aDouble": 0.1, "aString": "é😀", "twoLines": "a\nb",
	}
	entries := map[string]any{"raw": []byte{0, 255}, "no name": "<&>", "nul": "a\x00b"}
	for name, value := range typed {
		entries[name] = value
	}
	sent := []brokertest.JMS{
		{Kind: "text", Text: "é😀\x00<", Properties: typed, CorrelationID: "c1", Type: "order", Priority: 7},
		{Kind: "text", Text: strings.Repeat("long ", 50_000), Compress: true},
		{Kind: "bytes", Bytes: []byte{0, 1, 'a', 255}, Compress: true},
		{Kind: "bytes", Bytes: []byte("looks like text")},
		{Kind: "map", Map: entries},
	}
	for version, start := range map[string]func(testing.TB) *brokertest.Broker{
		"5": brokertest.SharedActiveMQ, "6": brokertest.ActiveMQ6,
	} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			broker := start(t)
			in, kept, out := newQueue("jms", broker), newQueue("jms", broker), newQueue("jms", broker)
			startWith(t, "jms", in.inbound(`<store messageStore="kept"/>`, ""), kept.store("kept"),
				processor("pass", "sampling", "kept", "interval=0", "sequence=out"),
				`<sequence name="out"><property name="addedByESB" value="5" type="INTEGER" scope="transport"/>`+out.send()+`</sequence>`)
			broker.Java().Send("queue://"+in.name, sent...)
			for i, got := range broker.Java().Receive("queue://"+out.name, len(sent)) {
				want := sent[i]
				if got.Kind != want.Kind || got.Text != want.Text || !reflect.DeepEqual(got.Bytes, want.Bytes) || !reflect.DeepEqual(got.Map, want.Map) ||
					got.CorrelationID != want.CorrelationID || got.Type != want.Type || want.Priority != 0 && got.Priority != want.Priority ||
					!got.Persistent || got.Properties["addedByESB"] != int32(5) {
					t.Errorf("message %d is\n%.600v, want\n%.600v", i, fmt.Sprint(got), fmt.Sprint(want))
				}
				for name, value := range want.Properties {
					if got.Properties[name] != value {
						t.Errorf("the property %s is %#v, want %#v", name, got.Properties[name], value)
					}
				}
			}
		})
	}
}

func TestActiveMQIsReachedOverTLSBehindAFailoverURL(t *testing.T) {
	t.Parallel()
	cert, shop := certificate(t), upBackend(t, nil)
	broker := brokertest.ActiveMQ(t, brokertest.TLS(cert.CertFile, cert.KeyFile))
	url := "java.naming.provider.url=failover:(ssl://" + downBackend(t).Addr + ",ssl://" + broker.TLSAddr + ")"
	if startWith(t, "jms", store("orders", "jms", url), intake).offer("untrusted") {
		t.Error("a broker with an unknown certificate was trusted")
	}
	startWith(t, "jms", store("orders", "jms", url, "tls.ca.file="+cert.CertFile), intake, forwarder(shop)).post("A")
	shop.awaitBodies("A")
}

func TestAChangedJNDIFileTakesEffectOnReload(t *testing.T) {
	t.Parallel()
	q := newQueue("jms", brokertest.SharedActiveMQ(t))
	b := newBus(t, store("orders", "jms", "store.jms.destination=Orders"), intake)
	b.installStore("jms")
	contains(t, b.run(2, "validate").String(), `message store "orders"`, "conf/jndi.properties", "unresolved")
	jndi := func(queue string) {
		b.write("conf/jndi.properties", "connectionfactory.QueueConnectionFactory=tcp://"+q.Addr+"\nqueue.Orders="+queue, 0o600)
	}
	jndi(q.name + "a")
	b.start()
	b.post("A")
	jndi(q.name + "b")
	b.hangUp("1 message store")
	b.post("B")
	b.awaitStored("orders", "B")
}

func TestTheActiveMQExamplesRunAsTheirREADMEsSay(t *testing.T) {
	t.Parallel()
	broker := brokertest.SharedActiveMQ(t)
	w := newWalkthrough(t, "examples/activemq", "127.0.0.1:61616", broker.Addr)
	contains(t, w.through("store browse"), "/services/Orders")
	w.through("backend")
	await(t, "the order", func() bool { return strings.Contains(w.backend.Log(), "teapot") })
	same(t, "the README's rest", w.commands, nil)

	w = newWalkthrough(t, "examples/durable-subscriber", "127.0.0.1:61616", broker.Addr)
	w.through("esb start")
	w.awaitLog("subscribed")
	w.through("curl")
	w.awaitLog("new price = 11")
	w.through("processor activate")
	w.awaitLog("new price = 12")
	same(t, "the README's rest", w.commands, nil)
}

func TestInboundEndpointsOfOneNodeDoNotShutEachOtherOut(t *testing.T) {
	t.Parallel()
	q, shop := newQueue("jms", brokertest.SharedActiveMQ(t)), upBackend(t, nil)
	inbound := func(name string, params ...string) string {
		return `<inboundEndpoint protocol="jms" sequence="take" name="` + q.name + name + `">` + parameters(append(q.transportParams(), params...)...) + `</inboundEndpoint>`
	}
	durable := func(name string) string {
		return inbound(name, "transport.jms.DestinationType=topic", "transport.jms.SubscriptionDurable=true",
			"transport.jms.DurableSubscriberName="+name, "transport.jms.DurableSubscriberClientID="+q.name)
	}
	b := startWith(t, "jms", `<sequence name="take">`+oneWayTo(shop.URL())+`</sequence>`, durable("c"), durable("d"),
		inbound("a", "transport.jms.MessageSelector=kind='a'"), inbound("b", "transport.jms.MessageSelector=kind='b'"))
	for _, kind := range []string{"a", "b"} {
		q.Java().Send("queue://"+q.name, brokertest.JMS{Kind: "text", Text: kind, Properties: map[string]any{"kind": kind}})
	}
	shop.awaitEach("a", "b")
	b.awaitLog("give each its own transport.jms.DurableSubscriberClientID")
}
