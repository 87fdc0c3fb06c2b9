package jms

import (
	"cmp"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/sdk/textfile"
)

// jndi is the entries of a properties file, and over them the parameters.
type jndi map[string]string

var (
	isURL = regexp.MustCompile(`^(?i)(failover|[a-z][a-z0-9+.-]+://)`)
	// knownProviders are the Java packages whose brokers speak OpenWire or AMQP 0-9-1.
	knownProviders = []string{"org.apache.activemq.", "org.wso2.andes.", "org.apache.qpid.jndi."}
)

func (s *settings) readJNDI(p sdk.Params) jndi {
	names := jndi{}
	provider := p[paramProvider]
	inFile := !isURL.MatchString(provider) || strings.HasPrefix(provider, "file:")
	if inFile {
		inline := slices.ContainsFunc(slices.Collect(maps.Keys(p)), func(name string) bool { return strings.HasPrefix(name, "connectionfactory.") })
		if err := names.load(provider); os.IsNotExist(err) && !inline {
			s.Report(paramProvider, sdk.Unresolved, "%s: there is no file %s; put it in the configuration's folder, or write the broker's URL, such as tcp://localhost:61616", paramProvider, provider)
		} else if err != nil && !os.IsNotExist(err) {
			s.Report(paramProvider, sdk.Invalid, "%s: %v", paramProvider, err)
		}
	}
	for name, value := range p {
		if name != paramProvider || !inFile {
			names[name] = value
		}
	}
	if initial := names[paramInitial]; initial != "" && !slices.ContainsFunc(knownProviders, func(known string) bool { return strings.HasPrefix(initial, known) }) {
		s.Report(paramInitial, sdk.Unsupported, "the JMS provider %s is not supported; esb speaks to ActiveMQ and WSO2 Message Broker", initial)
	}
	return names
}

func (j jndi) load(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	all, err := textfile.ParseProperties(data)
	if err != nil {
		return &os.PathError{Op: "read", Path: path, Err: err}
	}
	for name, value := range all {
		if kind, rest, ok := strings.Cut(name, "."); ok && slices.Contains([]string{"connectionfactory", "queue", "topic"}, strings.ToLower(kind)) {
			name = strings.ToLower(kind) + "." + rest
		}
		j[name] = strings.TrimSpace(value)
	}
	return nil
}

// factory returns the URL that a connection factory's name stands for.
func (j jndi) factory(s *settings, param, name string) (string, bool) {
	if url := cmp.Or(j["connectionfactory."+name], j["connection."+name+".brokerURL"]); url != "" {
		return url, true
	}
	var known []string
	if url := cmp.Or(j["brokerURL"], j[paramProvider]); url != "" {
		// These are what ActiveMQ's context has, unless it is told otherwise.
		list := cmp.Or(j["connectionFactoryNames"], "ConnectionFactory, XAConnectionFactory, QueueConnectionFactory, TopicConnectionFactory")
		if known = strings.Fields(strings.ReplaceAll(list, ",", " ")); slices.Contains(known, name) {
			return url, true
		}
	}
	for _, key := range slices.Sorted(maps.Keys(j)) {
		if other, ok := strings.CutPrefix(key, "connectionfactory."); ok {
			known = append(known, other)
		}
	}
	if s.Err() == nil {
		s.Report(param, sdk.Unresolved, "%s is %q, which JNDI lacks (it has %s); add connectionfactory.%s to the properties file, or as a parameter",
			param, name, cmp.Or(strings.Join(known, ", "), "none"), name)
	}
	return "", false
}

// destination looks a name up, and else takes it for the broker's own.
func (j jndi) destination(name string, topic bool) destination {
	asQueue, asTopic := j["queue."+name], j["topic."+name]
	if rest, ok := strings.CutPrefix(name, "dynamicQueues/"); ok {
		asQueue = rest
	} else if rest, ok := strings.CutPrefix(name, "dynamicTopics/"); ok {
		asTopic = rest
	}
	switch {
	case asTopic != "" && (topic || asQueue == ""):
		return destination{asTopic, true}
	case asQueue != "":
		return destination{asQueue, false}
	}
	return destination{name, topic}
}
