package jms

import (
	"cmp"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/esb/esb/sdk"
)

// brokerURL is what a connection factory's URL says. No finding quotes one, since it may hold a password.
type brokerURL struct {
	amqp bool
	// addresses are tried in order.
	addresses                          []address
	user, password, vhost, urlClientID string
	inactivity                         time.Duration
}

type address struct {
	hostPort string
	secure   bool
}

var (
	failoverURL = regexp.MustCompile(`^(?is)failover:(?://)?(?:\((.*)\)\s*(?:\?(.*))?|([^(].*))$`)
	// amqpURL is amqp://USER:PASSWORD@CLIENT/VHOST?OPTIONS, whose options nest in quotes.
	amqpURL      = regexp.MustCompile(`^(?is)amqp://(?:([^:@]*)(?::(.*?))?@)?([^/?@]*)(?:/([^?]*))?\?(.*brokerlist\s*=.*)$`)
	listedBroker = regexp.MustCompile(`(?i)(tcp|ssl)://([^?;'&\s]+)([^;]*)`)
	amqpOption   = regexp.MustCompile(`(\w+)\s*=\s*'([^']*)'`)
)

func (s *settings) readURL(text string) {
	if parts := amqpURL.FindStringSubmatch(text); parts != nil {
		s.readAMQP(parts)
		return
	}
	list := []string{text}
	if parts := failoverURL.FindStringSubmatch(text); parts != nil {
		list = strings.Split(parts[1]+parts[3], ",")
		s.readOptions(parts[2])
	}
	for _, one := range list {
		scheme, rest, _ := strings.Cut(strings.TrimSpace(one), "://")
		place, options, _ := strings.Cut(rest, "?")
		switch scheme = strings.ToLower(scheme); scheme {
		case "tcp", "nio", "auto", "auto+nio", "ssl", "nio+ssl", "auto+ssl", "auto+nio+ssl":
			s.addAddress(strings.TrimSuffix(place, "/"), "61616", strings.HasSuffix(scheme, "ssl"))
			s.readOptions(options)
		case "amqp", "amqps":
			s.Report(paramProvider, sdk.Unsupported, "an amqp:// URL with no brokerlist is AMQP 1.0, which esb does not speak; write amqp://USER:PASSWORD@CLIENT/VHOST?brokerlist='tcp://HOST:5672', or ActiveMQ's tcp://HOST:61616")
		default:
			s.Report(paramProvider, sdk.Unsupported, "the broker's URL must start with tcp://, ssl://, failover: or amqp://")
		}
	}
}

func (s *settings) addAddress(place, defaultPort string, secure bool) {
	u, err := url.Parse("//" + place)
	if err != nil || u.Hostname() == "" || u.User != nil || u.Path != "" {
		s.Report(paramProvider, sdk.Invalid, "the broker's URL must name HOST:PORT, and nothing else before its options")
		return
	}
	s.addresses = append(s.addresses, address{net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPort)), secure})
}

func (s *settings) readOptions(query string) {
	for pair := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
		switch value = unescape(value); strings.TrimPrefix(name, "nested.") {
		case "":
		case "jms.userName":
			s.user = value
		case "jms.password":
			s.password = value
		case "jms.clientID":
			s.urlClientID = value
		case "wireFormat.maxInactivityDuration":
			if ms, _ := strconv.Atoi(value); ms > 0 {
				s.inactivity = time.Duration(ms) * time.Millisecond
			} else {
				s.Report(paramProvider, sdk.Ignored, "the URL's option %s has no effect: esb always watches its connections", name)
			}
		default:
			if name != "randomize" || value != "false" {
				s.Report(paramProvider, sdk.Ignored, "the URL's option %.60q has no effect: it is for ActiveMQ's Java client", name)
			}
		}
	}
}

func (s *settings) readAMQP(parts []string) {
	s.amqp, s.user, s.password, s.urlClientID = true, unescape(parts[1]), unescape(parts[2]), parts[3]
	s.vhost = cmp.Or(unescape(parts[4]), "/")
	// The list's own quote would pair with that of its first option.
	options := strings.ToLower(strings.Replace(parts[5], "brokerlist='", "", 1))
	secure := strings.Contains(options, "ssl://")
	for _, option := range amqpOption.FindAllStringSubmatch(options, -1) {
		switch name, value := option[1], option[2]; name {
		case "ssl":
			secure = secure || value == "true"
		case "heartbeat":
			seconds, _ := strconv.Atoi(value)
			s.inactivity = time.Duration(max(seconds, 0)) * time.Second
		case "trust_store", "key_store":
			s.Report(paramProvider, sdk.Unsupported, "the URL's option %s names a Java key store, which esb does not read; give PEM files as tls.ca.file, tls.cert.file and tls.key.file", name)
		default:
			s.Report(paramProvider, sdk.Ignored, "the URL's option %.60q has no effect: it is for the Java client", name)
		}
	}
	for _, listed := range listedBroker.FindAllStringSubmatch(parts[5], -1) {
		s.addAddress(listed[2], "5672", secure)
	}
	if s.addresses == nil && s.Err() == nil {
		s.Report(paramProvider, sdk.Invalid, "the URL's brokerlist names no broker; write brokerlist='tcp://HOST:5672'")
	}
}

// unescape leaves a text with a bare % as it is, as a password may have one.
func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}
