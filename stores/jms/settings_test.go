package jms

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/esb/esb/sdk"
)

func TestBrokerURLsAreReadAsUsersWriteThem(t *testing.T) {
	for text, want := range map[string]brokerURL{
		"TCP://mq":                              {addresses: []address{{"mq:61616", false}}},
		"failover:(tcp://a:1, ssl://[::1]:2/)":  {addresses: []address{{"a:1", false}, {"[::1]:2", true}}},
		"failover:tcp://a:1,tcp://b:2":          {addresses: []address{{"a:1", false}, {"b:2", false}}},
		"failover://(tcp://a:1)?jms.clientID=c": {addresses: []address{{"a:1", false}}, urlClientID: "c"},
		"amqp://u:p%40@c/carbon?brokerlist='tcp://a:5675'": {
			amqp: true, user: "u", password: "p@", urlClientID: "c", vhost: "carbon", addresses: []address{{"a:5675", false}},
		},
		"amqp://u:p@ss@c/?failover='roundrobin'&brokerlist='tcp://a:1?ssl='true'&retries='5';tcp://b?ssl='true''": {
			amqp: true, user: "u", password: "p@ss", urlClientID: "c", vhost: "/", addresses: []address{{"a:1", true}, {"b:5672", true}},
		},
	} {
		s := &settings{}
		if s.readURL(text); s.Err() != nil || !reflect.DeepEqual(s.brokerURL, want) {
			t.Errorf("%s is %+v, %v; want %+v", text, s.brokerURL, s.Err(), want)
		}
	}
}

func TestFindingsNameTheParameterAndNoPassword(t *testing.T) {
	const topic = "transport.jms.ConnectionFactoryType=topic transport.jms.SubscriptionDurable=true "
	for given, want := range map[string]string{
		"transport.jms.ConnectionFactoryJNDIName=Missing":                  `ConnectionFactoryJNDIName is "Missing", which JNDI lacks`,
		topic + "transport.jms.DurableSubscriberName=s":                    `needs the parameter "transport.jms.DurableSubscriberClientID"`,
		topic + "transport.jms.DurableSubscriberClientID=c":                `needs the parameter "transport.jms.DurableSubscriberName"`,
		"transport.jms.ConnectionFactoryType=topic":                        "lost to it while esb is away",
		"transport.jms.SharedSubscription=true":                            "SharedSubscription is not supported",
		"java.naming.provider.url=amqp://u:hunter2@mq":                     "AMQP 1.0",
		"java.naming.provider.url=tcp://u:hunter2@mq":                      "HOST:PORT",
		"java.naming.provider.url=no/such.properties":                      "there is no file no/such.properties",
		"java.naming.factory.initial=weblogic.jndi.WLInitialContextFactor": "provider weblogic",
	} {
		params := map[string]string{paramProvider: "tcp://mq", paramDestination: "d"}
		for pair := range strings.FieldsSeq(given) {
			name, value, _ := strings.Cut(pair, "=")
			params[name] = value
		}
		values, _ := sdk.Description{Params: inboundParams}.Resolve(params)
		if got := inboundSettings(values).Findings; len(got) != 1 || !strings.Contains(got[0].Message, want) || strings.Contains(fmt.Sprint(got), "hunter2") {
			t.Errorf("%s: %v; want one finding with %q", given, got, want)
		}
	}
}

func FuzzBrokerURL(f *testing.F) {
	f.Add("failover:(tcp://a:1?x=y,ssl://b)?jms.password=p")
	f.Add("amqp://u:p@c/v?brokerlist='tcp://a:1?heartbeat='5''")
	f.Fuzz(func(t *testing.T, text string) {
		s := &settings{}
		if s.readURL(text); s.Err() == nil && len(s.addresses) == 0 {
			t.Errorf("%q is accepted, and names no broker", text)
		}
	})
}

func FuzzMapMessage(f *testing.F) {
	f.Add("key", "a\r\n<&> ")
	f.Add("no name", `nul\x00 xmlns=""`)
	f.Fuzz(func(t *testing.T, key, value string) {
		if key == "" || strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > 0xd000 }) || strings.ToValidUTF8(value, "") != value {
			return
		}
		want := map[string]any{key: value}
		if got, ok := parseMap(writeMap(want)); !ok || !reflect.DeepEqual(got, want) {
			t.Errorf("%q came back as %q", want, got)
		}
	})
}
