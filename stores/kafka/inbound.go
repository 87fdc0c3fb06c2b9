package kafka

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/esb/esb/sdk"
)

const (
	zooKeeperForm = `belongs to the ZooKeeper consumer, which esb does not have; use class="org.wso2.carbon.inbound.kafka.KafkaMessageConsumer" with bootstrap.servers, group.id, topic.name or topic.pattern, and contentType`
	keyStoreForm  = "belongs to a Java key store, which esb does not read; give PEM files as tls.ca.file, tls.cert.file and tls.key.file"
)

var (
	zooKeeperParams = []string{
		"zookeeper.connect", "topics", "topic.filter", "consumer.type", "content.type", "thread.count", "simple.topic",
		"simple.brokers", "simple.port", "simple.partition", "simple.max.messages.to.read",
	}
	keyStoreParams = []string{
		"ssl.keystore.location", "ssl.keystore.password", "ssl.keystore.type", "ssl.key.password",
		"ssl.truststore.location", "ssl.truststore.password", "ssl.truststore.type",
	}
	jaasOption = regexp.MustCompile(`([\w.]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+))`)
	jaasEscape = regexp.MustCompile(`\\(.)`)
)

func inboundParams() []sdk.Param {
	params := append([]sdk.Param{
		{Name: "bootstrap.servers", Help: "host:port of one or more brokers, separated by commas"},
		{Name: "group.id", Help: "the consumer group"},
		{Name: "topic.name", Aliases: []string{"topic.names"}, Help: "the topics to read, separated by commas"},
		{Name: "topic.pattern", Help: "a regular expression that matches the whole name of each topic to read"},
		{Name: "contentType", Help: "the Content-Type of each message"},
		{Name: "poll.timeout", Ignored: true, Help: "esb takes records as soon as they arrive"},
		{Name: "key.deserializer", Help: "Kafka's StringDeserializer or ByteArrayDeserializer"},
		{Name: "value.deserializer", Help: "Kafka's StringDeserializer or ByteArrayDeserializer"},
		{Name: "enable.auto.commit", Type: sdk.Bool, Help: "with either value, esb commits after mediation"},
		{Name: "auto.offset.reset", Default: "latest", Help: "where a new group starts: earliest or latest"},
		{Name: "session.timeout.ms", Type: sdk.Duration, Default: "10000", Help: "how long a silent node keeps its partitions"},
		{Name: "security.protocol", Default: "PLAINTEXT", Help: "PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL"},
		{Name: "sasl.jaas.config", Secret: true, Help: "a login module with a username and a password"},
	}, connectionParams...)
	for _, name := range zooKeeperParams {
		params = append(params, sdk.Param{Name: name, Help: "refused: " + zooKeeperForm})
	}
	for _, name := range keyStoreParams {
		params = append(params, sdk.Param{Name: name, Secret: strings.HasSuffix(name, "password"), Help: "refused: " + keyStoreForm})
	}
	return params
}

func inboundSettings(p sdk.Params) *settings {
	s := &settings{inbound: true, group: p["group.id"], topics: list(p["topic.name"]), contentType: p["contentType"], truncateAfter: time.Hour}
	given := func(name string) bool { return p[name] != "" }
	if i := slices.IndexFunc(zooKeeperParams, given); i >= 0 {
		s.report(zooKeeperParams[i], sdk.Unsupported, "%s %s", zooKeeperParams[i], zooKeeperForm)
		return s
	}
	if i := slices.IndexFunc(keyStoreParams, given); i >= 0 {
		s.report(keyStoreParams[i], sdk.Unsupported, "%s %s", keyStoreParams[i], keyStoreForm)
	}
	for _, name := range []string{"bootstrap.servers", "group.id"} {
		if !given(name) {
			s.report("", sdk.Invalid, "a Kafka inbound endpoint needs the parameter %q", name)
		}
	}
	s.readConnection(p, "bootstrap.servers", "session.timeout.ms")
	s.readTopics(p["topic.pattern"])
	s.readSecurity(p)
	if !httpguts.ValidHeaderFieldValue(s.contentType) {
		s.report("contentType", sdk.Invalid, "contentType is %q, which cannot be a header's value", s.contentType)
	}
	for _, name := range []string{"key.deserializer", "value.deserializer"} {
		switch strings.TrimPrefix(p[name], "org.apache.kafka.common.serialization.") {
		case "", "StringDeserializer", "ByteArrayDeserializer":
		default:
			s.report(name, sdk.Unsupported, "%s is %q, but esb passes bytes on as they are; use org.apache.kafka.common.serialization.StringDeserializer or ByteArrayDeserializer", name, p[name])
		}
	}
	reset := strings.ToLower(p["auto.offset.reset"])
	if s.fromLatest = reset == "latest"; !s.fromLatest && reset != "earliest" {
		s.report("auto.offset.reset", sdk.Unsupported, "auto.offset.reset is %q; use earliest or latest", p["auto.offset.reset"])
	}
	return s
}

func (s *settings) readTopics(pattern string) {
	if (len(s.topics) == 0) == (pattern == "") {
		s.report("", sdk.Invalid, "a Kafka inbound endpoint needs either topic.name or topic.pattern, and not both")
	}
	for _, topic := range s.topics {
		s.checkTopic("topic.name", topic, maxTopicName)
	}
	if pattern != "" {
		_, err := regexp.Compile(pattern)
		if err == nil {
			s.pattern, err = regexp.Compile("^(?:" + pattern + ")$")
		}
		if err != nil {
			s.report("topic.pattern", sdk.Invalid, "topic.pattern: %v", err)
		}
	}
}

func (s *settings) readSecurity(p sdk.Params) {
	protocol := strings.ToUpper(p["security.protocol"])
	if !slices.Contains([]string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}, protocol) {
		s.report("security.protocol", sdk.Invalid, "security.protocol is %q; use PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL", p["security.protocol"])
		return
	}
	encrypted := strings.HasSuffix(protocol, "SSL")
	if s.tls && !encrypted {
		s.report("security.protocol", sdk.Invalid, "a tls.*.file needs security.protocol SSL or SASL_SSL")
	}
	s.tls = encrypted
	if !strings.HasPrefix(protocol, "SASL") {
		if s.mechanism != "" || p["sasl.jaas.config"] != "" {
			s.report("security.protocol", sdk.Invalid, "sasl.mechanism and sasl.jaas.config need security.protocol SASL_PLAINTEXT or SASL_SSL")
		}
		return
	}
	if s.mechanism == "" {
		s.report("security.protocol", sdk.Unsupported, "without sasl.mechanism, SASL means Kerberos, which esb does not have; use PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
	}
	options := map[string]string{}
	for _, m := range jaasOption.FindAllStringSubmatch(p["sasl.jaas.config"], -1) {
		options[m[1]] = jaasEscape.ReplaceAllString(cmp.Or(m[2], m[3], m[4]), "$1")
	}
	if s.user, s.password = options["username"], options["password"]; s.user == "" || s.password == "" {
		s.report("sasl.jaas.config", sdk.Invalid, `SASL needs sasl.jaas.config with username="…" and password="…"`)
	}
}
