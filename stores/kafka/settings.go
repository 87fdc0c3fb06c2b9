package kafka

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/IBM/sarama"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/pemfiles"
)

// settings are the parameters of a store or an inbound endpoint, in one form.
type settings struct {
	brokers                   []string
	version                   sarama.KafkaVersion
	tls                       bool
	files                     pemfiles.Files
	mechanism, user, password string

	group          string
	sessionTimeout time.Duration

	topic                string
	partitions, replicas int
	truncateAfter        time.Duration
	ignoreHidden         bool // truncation goes on without the groups that esb cannot see

	inbound     bool
	topics      []string
	pattern     *regexp.Regexp
	fromLatest  bool
	contentType string

	findings []sdk.Finding
}

func (s *settings) report(param string, code sdk.Code, format string, args ...any) {
	s.findings = append(s.findings, sdk.Finding{Param: param, Code: code, Message: fmt.Sprintf(format, args...)})
}

func settingsOf(c sdk.StoreConfig) (*settings, error) {
	read := storeSettings
	if c.Inbound {
		read = inboundSettings
	}
	s := read(c.Params)
	for _, f := range s.findings {
		if f.Code != sdk.Risk && f.Code != sdk.Ignored {
			return nil, errors.New(f.Message)
		}
	}
	if c.Derived {
		s.inbound, s.pattern, s.fromLatest = false, nil, false
		s.topic, s.group, s.partitions = "", "", 1
	}
	if !s.inbound {
		s.topic = cmp.Or(s.topic, topicFor(c.Name))
		s.group = cmp.Or(s.group, "esb."+s.topic)
		s.topics = []string{s.topic}
	}
	return s, nil
}

func storeSettings(p sdk.Params) *settings {
	s := &settings{
		topic: p["topic"], group: p["group"], partitions: p.Int("partitions"), replicas: p.Int("replication.factor"),
		truncateAfter: p.Duration("truncate.after"), user: p["sasl.username"], password: p["sasl.password"],
		ignoreHidden: p.Bool(ignoreHiddenParam),
	}
	s.readConnection(p, "brokers", "session.timeout")
	if s.topic != "" {
		s.checkTopic("topic", s.topic, maxTopicName-len(stateSuffix))
	}
	if s.partitions < 1 || s.partitions > math.MaxInt16 {
		s.report("partitions", sdk.Invalid, "partitions must be from 1 to %d", math.MaxInt16)
	}
	if p["replication.factor"] != "" && (s.replicas < 1 || s.replicas > math.MaxInt16) {
		s.report("replication.factor", sdk.Invalid, "replication.factor must be from 1 to the number of brokers")
	}
	if s.replicas > 0 && s.replicas < safeReplicas {
		s.report("replication.factor", sdk.Risk, "with replication.factor %d, losing one broker's machine can lose messages; use %d", s.replicas, safeReplicas)
	}
	if s.tls && p["tls"] != "" && !p.Bool("tls") {
		s.report("tls", sdk.Invalid, "tls is false, but a tls.*.file is given; remove one")
	}
	s.tls = s.tls || p.Bool("tls")
	if all := s.mechanism + s.user + s.password; all != "" && (s.mechanism == "" || s.user == "" || s.password == "") {
		s.report("", sdk.Invalid, "SASL needs all of sasl.mechanism, sasl.username and sasl.password")
	}
	return s
}

func (s *settings) readConnection(p sdk.Params, brokers, timeout string) {
	for _, addr := range list(p[brokers]) {
		// Java's client lets an address start with the name of a listener.
		if _, rest, ok := strings.Cut(addr, "://"); ok && s.inbound {
			addr = rest
		}
		host, port, _ := net.SplitHostPort(addr)
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || host == "" {
			s.report(brokers, sdk.Invalid, "%s has %q; write host:port", brokers, addr)
		}
		s.brokers = append(s.brokers, addr)
	}
	if p[brokers] != "" && len(s.brokers) == 0 {
		s.report(brokers, sdk.Invalid, "%s names no broker; write host:port", brokers)
	}
	version := p["version"]
	if strings.Count(version, ".") == 1 {
		version += ".0"
	}
	var err error
	if s.version, err = sarama.ParseKafkaVersion(version); err != nil || !s.version.IsAtLeast(sarama.V2_1_0_0) {
		s.report("version", sdk.Invalid, "version is %q; write a Kafka version from 2.1.0 on", p["version"])
	}
	if s.sessionTimeout = p.Duration(timeout); s.sessionTimeout < 100*time.Millisecond || s.sessionTimeout > time.Hour {
		s.report(timeout, sdk.Invalid, "%s must be from 100ms to 1h; most brokers take 6s to 30m", timeout)
	}
	s.files = pemfiles.Of(p)
	s.tls = s.files != pemfiles.Files{}
	if (s.files.Cert == "") != (s.files.Key == "") {
		s.report("", sdk.Invalid, "tls.cert.file and tls.key.file go together; give both")
	}
	switch s.mechanism = strings.ToUpper(p["sasl.mechanism"]); s.mechanism {
	case "", sarama.SASLTypePlaintext, sarama.SASLTypeSCRAMSHA256, sarama.SASLTypeSCRAMSHA512:
	default:
		s.report("sasl.mechanism", sdk.Unsupported, "sasl.mechanism is %q; use PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512", p["sasl.mechanism"])
	}
}

func list(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

const maxTopicName = 249

var notInTopic = regexp.MustCompile(`[^a-zA-Z0-9._-]`)

func legalTopic(name string, longest int) bool {
	return name != "" && name != "." && name != ".." && len(name) <= longest && !notInTopic.MatchString(name)
}

func (s *settings) checkTopic(param, name string, longest int) {
	if !legalTopic(name, longest) {
		s.report(param, sdk.Invalid, "%q cannot name a topic: use at most %d of a-z, A-Z, 0-9, '.', '_' and '-'", name, longest)
	}
}

// topicFor makes a store's name legal. The hash keeps apart names that differ only in what is replaced.
func topicFor(name string) string {
	if legalTopic(name, maxTopicName-len(stateSuffix)) && !strings.HasSuffix(name, stateSuffix) {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%.200s-%x", notInTopic.ReplaceAllString(name, "-"), sum[:6])
}
