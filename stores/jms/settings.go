package jms

import (
	"cmp"
	"crypto/tls"
	"log/slog"
	"strings"
	"sync/atomic"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/broker"
	"github.com/esb/esb/stores/internal/pemfiles"
)

type settings struct {
	broker.Findings
	brokerURL
	tls *tls.Config
	// login names the parameters that hold the user and the password.
	login string
	// owner is the name of the store.
	owner string
	// ownQueue is false for an address, which the broker may fan out.
	ownQueue bool
	// dir and logger are the store's.
	dir    string
	logger *slog.Logger

	refusals refusals
	// On Artemis, the store's other links must know of its subscription, and of when another node last
	// had the lock, in Unix nanoseconds.
	reading   atomic.Pointer[reader]
	refusedAt atomic.Int64

	destination
	subscription
	contentTypes contentRules
}

type destination struct {
	name  string
	topic bool
}

type subscription struct {
	listens, noLocal            bool
	durable, clientID, selector string
	// bareName is set for a subscription that Artemis keeps under its name alone.
	bareName bool
}

// connect finds the broker that a JNDI name stands for, and how to log in.
func (s *settings) connect(p sdk.Params, names jndi, factoryParam, factory, userParam, passwordParam string) {
	if text, found := names.factory(s, factoryParam, factory); found {
		s.readURL(text)
	}
	s.login = userParam + " and " + passwordParam
	for _, login := range [][2]string{
		{p[userParam], p[passwordParam]}, {s.user, s.password},
		{names["java.naming.security.principal"], names["java.naming.security.credentials"]}, {names["userName"], names["password"]},
	} {
		if login[0] != "" {
			s.user, s.password = login[0], login[1]
			break
		}
	}
	files := pemfiles.Of(p)
	var err error
	if s.tls, err = files.Load(); err != nil {
		s.Report("", sdk.Unresolved, "%v", err)
	}
	for _, a := range s.addresses {
		if !a.secure && files != (pemfiles.Files{}) {
			s.Report("", sdk.Invalid, "a tls.*.file is given, but the broker's URL asks for no TLS; write ssl:// in it")
			break
		}
	}
}

// defaultQueue is WSO2's name for a store's queue. ActiveMQ would take some characters for a pattern.
func defaultQueue(store string) string {
	return strings.NewReplacer("%", "%25", ",", "%2C", "*", "%2A", ">", "%3E", "?", "%3F").Replace(store) + "_Queue"
}

func storeSettings(p sdk.Params, name string) *settings {
	s := &settings{}
	names := s.readJNDI(p)
	s.connect(p, names, paramStoreFactory, p[paramStoreFactory], paramStoreUser, paramStorePassword)
	if s.destination = names.destination(cmp.Or(p[paramStoreDestination], defaultQueue(name)), false); s.topic {
		s.Report(paramStoreDestination, sdk.Invalid, "%s names the topic %q, and a store needs a queue", paramStoreDestination, s.name)
	}
	s.refuseCharacters(paramStoreDestination, ",*>?")
	return s
}

func (s *settings) refuseCharacters(param, characters string) {
	if i := strings.IndexAny(s.name, characters); i >= 0 && !s.amqp {
		s.Report(param, sdk.Invalid, "%s names %q, in which ActiveMQ takes %q for a pattern or an option; name one destination", param, s.name, s.name[i])
	}
}

func transportSettings(p sdk.Params) *settings {
	s := &settings{}
	names := s.readJNDI(p)
	kindParam := paramFactoryType
	if p[paramDestinationType] != "" {
		kindParam = paramDestinationType
	}
	kind := strings.ToLower(p[kindParam])
	if kind != "" && kind != "queue" && kind != "topic" && kind != "generic" {
		s.Report(kindParam, sdk.Invalid, "%s is %q; write queue or topic", kindParam, p[kindParam])
	}
	factoryParam := paramFactory
	if p[paramFactory] == "" && p[paramAxis2Factory] != "" {
		factoryParam = paramAxis2Factory
	}
	s.connect(p, names, factoryParam, cmp.Or(p[factoryParam], "QueueConnectionFactory"), paramUser, paramPassword)
	if s.destination = names.destination(p[paramDestination], kind == "topic"); s.name == "" && s.Err() == nil {
		s.Report("", sdk.Invalid, "it needs the parameter %q", paramDestination)
	}
	if factoryParam == paramAxis2Factory && kind == "" && names["queue."+p[paramDestination]]+names["topic."+p[paramDestination]] == "" {
		s.Report(factoryParam, sdk.Unresolved, "%s names a connection of axis2.xml, which also says whether the destination is a queue or a topic; say so with %s", factoryParam, paramDestinationType)
	}
	if p[paramReply] != "" {
		s.Report(paramReply, sdk.Unsupported, "%s is not supported: esb sends no reply over JMS, and waits for none", paramReply)
	}
	if property := p[paramTypeProperty]; property != "" {
		s.contentTypes = contentRules{{Kind: "jmsProperty", Value: property}}
	}
	return s
}

func outboundSettings(p sdk.Params) *settings {
	s := transportSettings(p)
	s.refuseCharacters(paramDestination, "*>?")
	return s
}

func inboundSettings(p sdk.Params) *settings {
	s := transportSettings(p)
	s.refuseCharacters(paramDestination, "?")
	s.subscription = subscription{listens: true, selector: p[paramSelector], noLocal: p.Bool(paramNoLocal), clientID: p[paramClientID]}
	s.readContentType(p[paramContentType])
	if p.Bool(paramShared) {
		s.Report(paramShared, sdk.Unsupported, "%s is not supported: ActiveMQ and WSO2 Message Broker share no subscription; set it to false, and one node consumes while the others stand by", paramShared)
	}
	switch durable := p.Bool(paramDurable); {
	case !s.topic:
		if s.clientID = ""; durable {
			s.Report(paramDurable, sdk.Ignored, "%s has no effect on a queue, which always keeps its messages; for a topic, set %s to topic", paramDurable, paramFactoryType)
		}
	case !durable:
		s.clientID = ""
		s.Report(paramDestination, sdk.Risk, "the topic's messages are lost to it while esb is away; set %s, %s and %s", paramDurable, paramSubscriber, paramClientID)
	default:
		if s.durable = p[paramSubscriber]; s.durable == "" {
			s.Report(paramDurable, sdk.Invalid, "a durable subscription needs the parameter %q", paramSubscriber)
		}
		if s.clientID = cmp.Or(s.clientID, s.urlClientID); s.clientID == "" {
			s.Report(paramDurable, sdk.Invalid, "a durable subscription needs the parameter %q", paramClientID)
		}
	}
	return s
}
