package jms

import (
	"cmp"
	"encoding/xml"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/stores/internal/amqp"
	"github.com/esb/esb/stores/internal/broker"
)

// The names under which WSO2 gives and takes a JMS message's own fields.
const (
	deliveryCount = "jms.message.delivery.count"
	redelivered   = "JMS_REDELIVERED"
	correlationID = "JMS_COORELATION_ID" //nolint:misspell // WSO2's spelling
	jmsType       = "JMS_TYPE"
	priority      = "JMS_PRIORITY"
	replyTo       = "JMS_REPLY_TO"
)

const defaultPriority = 4

// fields returns a message's own fields as WSO2's transport headers.
func fields(m *broker.Message) [][2]string {
	millis := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return strconv.FormatInt(t.UnixMilli(), 10)
	}
	return [][2]string{
		{"JMS_MESSAGE_ID", m.ID}, {correlationID, m.CorrelationID}, {jmsType, m.Type}, {"JMS_DESTINATION", m.Destination}, {replyTo, m.ReplyTo},
		{"JMS_TIMESTAMP", millis(m.Timestamp)}, {"JMS_EXPIRATION", millis(m.Expiration)}, {priority, strconv.Itoa(m.Priority)},
		{"JMS_DELIVERY_MODE", map[bool]string{false: "1", true: "2"}[m.Persistent]}, {redelivered, strconv.FormatBool(m.Redeliveries > 0)},
	}
}

var allFields = fields(&broker.Message{})

// readPriority returns the default for anything but a number that JMS takes.
func readPriority(text string) int {
	if n, err := strconv.Atoi(text); err == nil && n >= 0 && n <= 9 {
		return n
	}
	return defaultPriority
}

// expiration is zero unless timeToLive is a number of milliseconds above 0.
func expiration(from time.Time, timeToLive string) time.Time {
	if ms, _ := strconv.ParseInt(timeToLive, 10, 42); ms > 0 {
		return from.Add(time.Duration(ms) * time.Millisecond)
	}
	return time.Time{}
}

// encodeStored keeps the headers in the record, where no broker's rules for names apply. The time to
// live stays there too: a broker that knew of it would remove the message where esb cannot see.
func (s *settings) encodeStored(r *sdk.Record) *broker.Message {
	m, room := broker.Bare(r), 0
	if s.amqp {
		room = amqp.PropertyRoom
	}
	m.Priority = readPriority(broker.Property(r, "", "JMS_PROD_PRIORITY"))
	m.AddChosen(r)
	m.Keep(r, room)
	return m
}

func (s *settings) encodeSent(r *sdk.Record) *broker.Message {
	m := broker.Bare(r)
	option := func(name string) string { return cmp.Or(broker.Property(r, "axis2", name), broker.Header(r, name)) }
	hyphen, changesHyphens := map[string]string{"replace": "_DASHED_", "delete": ""}[broker.Property(r, "axis2", "transport.jms.MessagePropertyHyphens")]
	m.AddHeaders(r, func(name string) string {
		switch {
		case slices.ContainsFunc(allFields, func(f [2]string) bool { return strings.EqualFold(f[0], name) }):
			return ""
		case !changesHyphens || !strings.Contains(name, "-"):
			return name
		case hyphen == "":
			return ""
		}
		return strings.ReplaceAll(name, "-", hyphen)
	})
	m.AddChosen(r)
	m.CorrelationID, m.Type, m.ReplyTo = option(correlationID), option(jmsType), option(replyTo)
	m.Priority = readPriority(option(priority))
	m.Expiration = expiration(m.Timestamp, option("JMS_TIME_TO_LIVE"))
	for _, rule := range s.contentTypes {
		m.Properties[rule.Value] = m.ContentType
	}
	switch kind := broker.Property(r, "axis2", "JMS_MESSAGE_TYPE"); {
	case kind == "JMS_BYTE_MESSAGE":
		m.Kind = broker.Bytes
	case kind == "JMS_TEXT_MESSAGE" && utf8.Valid(m.Body):
		m.Kind = broker.Text
	case m.Kind == broker.Text && !s.amqp:
		if entries, isMap := parseMap(m.Body); isMap {
			m.Kind, m.Map, m.Body = broker.Map, entries, nil
		}
	}
	return m
}

func decodeStored(m *broker.Message) (*sdk.Record, error) {
	r, foreign, unreadable := read(m)
	if foreign {
		for _, field := range fields(m)[1:3] {
			broker.SetHeader(r, field[0], field[1])
		}
		broker.SetContentType(r, contentRules(nil).of(m, r, ""), m.Kind)
	}
	return r, unreadable
}

func (s *settings) decodeInbound(m *broker.Message) (*sdk.Record, error) {
	r, _, unreadable := read(m)
	for _, field := range fields(m) {
		broker.SetHeader(r, field[0], field[1])
	}
	broker.SetProperty(r, sdk.Property{Name: deliveryCount, Type: "INTEGER", Value: strconv.Itoa(m.Redeliveries + 1)})
	// As in WSO2, a text of no known type is taken for SOAP.
	broker.SetContentType(r, s.contentTypes.of(m, r, "text/xml"), m.Kind)
	return r, unreadable
}

// read also gives a stored message the expiration that its record asks for.
func read(m *broker.Message) (r *sdk.Record, foreign bool, unreadable error) {
	if m.Kind == broker.Map && m.Damage == nil {
		m.Body = writeMap(m.Map)
	}
	r, foreign, unreadable = m.Record()
	// A parked message waits for an operator.
	if !foreign && r.Failure == nil && m.Expiration.IsZero() {
		m.Expiration = expiration(cmp.Or(r.StoredAt, m.Timestamp), broker.Property(r, "", "JMS_PROD_TIME_TO_LIVE"))
	}
	return r, foreign, unreadable
}

// contentRules say where a message's Content-Type comes from. The first that gives one wins.
type contentRules []contentRule

type contentRule struct{ Kind, Value string }

func (s *settings) readContentType(text string) {
	if !strings.HasPrefix(text, "<") {
		s.addContentRule("default", text)
		return
	}
	var rules struct {
		All []struct {
			XMLName xml.Name
			Value   string `xml:",chardata"`
		} `xml:",any"`
	}
	if err := xml.Unmarshal([]byte(text), &rules); err != nil {
		s.Report(paramContentType, sdk.Invalid, "%s: %v", paramContentType, err)
	}
	for _, rule := range rules.All {
		s.addContentRule(rule.XMLName.Local, strings.TrimSpace(rule.Value))
	}
}

func (s *settings) addContentRule(kind, value string) {
	switch {
	case !slices.Contains([]string{"jmsProperty", "textMessage", "bytesMessage", "default"}, kind):
		s.Report(paramContentType, sdk.Invalid, "%s has no rule <%s>; use jmsProperty, textMessage, bytesMessage or default", paramContentType, kind)
	case !httpguts.ValidHeaderFieldValue(value):
		s.Report(paramContentType, sdk.Invalid, "%s cannot be a header's value", paramContentType)
	case value != "":
		s.contentTypes = append(s.contentTypes, contentRule{kind, value})
	}
}

// of returns a message's Content-Type. That of a text which nothing describes is ofText.
func (rules contentRules) of(m *broker.Message, r *sdk.Record, ofText string) string {
	if m.Kind == broker.Map {
		return "application/xml"
	}
	for _, rule := range rules {
		switch named, _ := m.Properties[rule.Value].(string); {
		case rule.Kind == "jmsProperty" && named != "":
			return named
		case rule.Kind == "default", rule.Kind == "textMessage" && m.Kind == broker.Text, rule.Kind == "bytesMessage" && m.Kind == broker.Bytes:
			return rule.Value
		}
	}
	if own := broker.Header(r, "Content-Type"); own != "" || strings.Contains(m.Type, "/") {
		return cmp.Or(own, m.Type)
	}
	if m.Kind == broker.Bytes {
		return "application/octet-stream"
	}
	return ofText
}
