package openwire

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Destination is a queue or a topic. The broker reads a comma, *, > and ? in
// Name as a pattern. A temporary destination is reported as a plain one.
type Destination struct {
	Name  string
	Topic bool
}

// Kind is the JMS type of a message's body.
type Kind byte

// The kinds, in the order of their type bytes.
const (
	Empty Kind = iota
	Bytes
	Map
	Object
	Stream
	Text
	Blob
)

// Message is a JMS message.
type Message struct {
	// ID is what Java's getJMSMessageID shows. Send ignores it.
	ID string
	// Sequence grows with each message that the broker takes. Send ignores it.
	Sequence int64
	Kind     Kind
	// Body is standard UTF-8 for Text, the URL for Blob, and otherwise the
	// content, inflated.
	Body []byte
	// Map and Properties hold nil, bool, int8, Char, int16, int32, int64,
	// float32, float64, string, []byte, []any and map[string]any. For Kind Map,
	// Send encodes Map and ignores Body.
	Map, Properties map[string]any

	CorrelationID, Type, GroupID string
	ReplyTo, Destination         Destination
	// Priority is sent as it is. The default in JMS is 4.
	Priority byte
	// Timestamp and Expiration are zero for none.
	Timestamp, Expiration time.Time
	// Persistent is only reported: Send is always persistent.
	Persistent   bool
	Redeliveries int

	// Damage says why the message could not be decoded. Body then holds the
	// content as it arrived. The message can still be acknowledged.
	Damage error
	// RawProperties holds the properties if they could not be decoded.
	RawProperties []byte

	receipt *receipt
}

// A receipt is what acknowledges a delivery. It shares no memory with the
// frame, so holding it does not hold the body.
type receipt struct {
	consumer        *Consumer
	destination, id []byte // encoded, as the broker sent them
	expires         bool
}

// maxInflated bounds what compressed content may grow to.
const maxInflated = 256 << 20

// A payload is the part of a message that is encoded before its ids are known.
type payload struct {
	*Message
	content, properties []byte
}

func newPayload(m *Message) (p payload, err error) {
	p.Message = m
	switch m.Kind {
	case Empty:
		if len(m.Body) > 0 {
			err = errors.New("a message of the empty kind cannot have one")
		}
	case Blob:
	case Bytes, Object, Stream:
		p.content = m.Body
	case Text:
		p.content, err = toModified(m.Body)
	case Map:
		p.content, err = encodeMap(m.Map)
	default:
		err = fmt.Errorf("unknown kind %d", m.Kind)
	}
	if err != nil {
		return p, fmt.Errorf("the body: %w", err)
	}
	if len(m.Properties) > 0 {
		if p.properties, err = encodeMap(m.Properties); err != nil {
			return p, fmt.Errorf("the property %w", err)
		}
	}
	return p, nil
}

func (p payload) size() int {
	size := len(p.content) + len(p.properties) + len(p.CorrelationID) + len(p.Type) + len(p.GroupID) + len(p.ReplyTo.Name)
	if p.Kind == Blob {
		size += len(p.Body)
	}
	return size
}

// messageFrame encodes a send. A transaction of 0 is none.
func (c *Conn) messageFrame(p payload, to Destination, transaction int64) (frame, error) {
	e := c.command(typeMessage+byte(p.Kind), transaction == 0)
	e.buf = slices.Grow(e.buf, 384+len(p.properties))
	c.producerID(&e.encoder)
	e.destination(to)
	c.transactionID(&e.encoder, transaction)
	e.zeros(1) // originalDestination
	e.object(typeMessageID)
	e.zeros(1) // textView
	c.producerID(&e.encoder)
	e.int64(c.serial.Add(1)) // never reused: the broker drops a repeated id silently
	e.zeros(8 + 1)           // brokerSequence, originalTransactionId
	e.string("group id", p.GroupID)
	e.zeros(4) // groupSequence
	e.string("correlation id", p.CorrelationID)
	e.bool(true) // persistent
	e.int64(toMillis(p.Expiration))
	e.byte(p.Priority)
	e.destination(p.ReplyTo)
	e.int64(toMillis(p.Timestamp))
	e.string("type", p.Type)
	switch {
	case p.Kind == Text:
		e.bool(true)
		e.int32(int32(4 + len(p.content)))
		e.int32(int32(len(p.content)))
	case len(p.content) > 0:
		e.bool(true)
		e.int32(int32(len(p.content)))
	default:
		e.bool(false)
	}
	split := len(e.buf)
	e.bytes(p.properties)
	e.zeros(37) // dataStructure to groupFirst, which are the broker's to set
	if p.Kind == Blob {
		e.string("URL", string(p.Body))
		e.zeros(2) // mimeType, deletedByBroker
	}
	return e.frameAround(split, p.content)
}

func toMillis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

func fromMillis(ms int64) time.Time {
	// A time to live too long for an int64 makes a negative one, which brokers take for none.
	if ms <= 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms)
}

// dispatch reads a MessageDispatch. The message is nil at the end of a browse.
func (d *decoder) dispatch() (consumer int64, m *Message) {
	consumer = d.consumerID()
	mark := d.buf
	d.destination()
	destination := bytes.Clone(d.since(mark))
	// The counter ends the frame. Reading it first lets a message be
	// delivered even when its own end cannot be found.
	fields := decoder{buf: d.take(len(d.buf) - 4)}
	redeliveries := d.int32()
	if d.err == nil && fields.bool() {
		m = fields.message()
		m.Redeliveries = int(redeliveries)
		m.receipt.destination = destination
	}
	if fields.err != nil {
		d.fail(fields.err)
	}
	return consumer, m
}

func (d *decoder) consumerID() int64 {
	d.object(typeConsumerID)
	d.skip("sl", 0)
	return d.int64()
}

func (d *decoder) messageID() (id string, brokerSequence int64) {
	d.object(typeMessageID)
	view := d.string()
	var producer string
	var value, session int64
	if view == "" {
		d.object(typeProducerID)
		producer, value, session = d.string(), d.int64(), d.int64()
	} else {
		d.skip("o", 0)
	}
	sequence := d.int64()
	brokerSequence = d.int64()
	if view != "" {
		return "ID:" + strings.TrimPrefix(view, "ID:"), brokerSequence
	}
	return producer + ":" + strconv.FormatInt(session, 10) + ":" + strconv.FormatInt(value, 10) + ":" + strconv.FormatInt(sequence, 10), brokerSequence
}

func (d *decoder) message() *Message {
	m := &Message{Kind: Kind(d.byte() - typeMessage), receipt: &receipt{}}
	if m.Kind > Blob {
		d.fail(fmt.Errorf("type %d is not a message", byte(m.Kind)+typeMessage))
	}
	d.skip("izo", 0)
	m.Destination = d.destination()
	d.skip("oo", 0)
	mark := d.buf
	m.ID, m.Sequence = d.messageID()
	m.receipt.id = bytes.Clone(d.since(mark))
	d.skip("o", 0)
	m.GroupID = d.string()
	d.skip("i", 0)
	m.CorrelationID = d.string()
	m.Persistent = d.bool()
	m.Expiration = fromMillis(d.int64())
	m.Priority = d.byte()
	m.ReplyTo = d.destination()
	m.Timestamp = fromMillis(d.int64())
	m.Type = d.string()
	content, properties := d.bytes(), d.bytes()
	if d.err != nil {
		return m
	}
	d.skip("o", 0) // what an advisory is about
	if d.err != nil && errors.As(d.err, new(unknownType)) {
		m.Damage, d.err = d.err, nil
	}
	if m.Damage == nil {
		d.skip("o", 0)
		compressed := d.bool()
		d.skip("ialszzallz", 0)
		if m.Kind == Blob {
			content, compressed = []byte(d.string()), false
			d.skip("sz", 0)
		}
		if d.err != nil {
			return m
		}
		if err := m.setContent(content, compressed); err != nil {
			m.Damage = fmt.Errorf("the content cannot be read: %w", err)
		}
	}
	var err error
	if m.Properties, err = decodeMap(properties); err != nil {
		m.RawProperties = bytes.Clone(properties)
		m.Damage = errors.Join(m.Damage, fmt.Errorf("the properties cannot be read: %w", err))
	}
	if m.Damage != nil {
		m.Body = content
	}
	return m
}

func (m *Message) setContent(content []byte, compressed bool) (err error) {
	if len(content) == 0 {
		return nil
	}
	if m.Kind == Empty {
		return errors.New("a message of the empty kind has some")
	}
	if compressed {
		if content, err = inflate(content, m.Kind == Bytes, maxInflated); err != nil {
			return err
		}
	}
	m.Body = content
	switch m.Kind {
	case Map:
		m.Map, err = decodeMap(content)
	case Text:
		switch {
		case len(content) == 4 && int32(binary.BigEndian.Uint32(content)) < 0:
			m.Body = nil // Java's null
		case len(content) < 4 || uint64(binary.BigEndian.Uint32(content)) > uint64(len(content)-4):
			err = errShort
		default:
			m.Body, err = fromModified(content[4:][:binary.BigEndian.Uint32(content)])
		}
	}
	return err
}

// inflate undoes compression. A bytes message is counted: its length comes
// first, because Java compresses the padding of its buffer too.
func inflate(content []byte, counted bool, limit int) ([]byte, error) {
	d, length := decoder{buf: content}, 0
	if counted {
		length = int(d.int32())
	}
	r, err := zlib.NewReader(bytes.NewReader(d.buf))
	if err != nil {
		return nil, err
	}
	plain, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	switch {
	case err != nil:
		return nil, err
	case len(plain) > limit:
		return nil, fmt.Errorf("it inflates beyond %d bytes", limit)
	case !counted:
		return plain, nil
	case length < 0 || length > len(plain):
		return nil, fmt.Errorf("it inflates to %d bytes but claims %d", len(plain), length)
	}
	return plain[:length], nil
}
