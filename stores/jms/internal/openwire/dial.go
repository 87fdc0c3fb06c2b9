package openwire

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"time"
)

// Config says how to reach a broker.
type Config struct {
	// OneQueue promises that each message is sent to one real queue, and so is acknowledged once. That
	// lets several share a sync.
	OneQueue bool
	// Address is host:port.
	Address string
	// TLS is nil for a plain connection. An empty ServerName is Address's host.
	TLS            *tls.Config
	User, Password string
	// ClientID is the connection's random id if empty.
	ClientID string
	// Inactivity is how long either side may be silent, 10 s if 0. The broker's
	// setting wins if it is lower.
	Inactivity time.Duration
	// MaxFrame bounds a message with its headers, 1 GiB if 0. For sends, the
	// broker's limit wins if it is lower.
	MaxFrame int
}

const (
	magic         = "ActiveMQ"
	oldestVersion = 10
	newestVersion = 12

	// envelope is the room above MaxFrame for what the broker wraps a delivery
	// in. Without it, a message could be sent and never received.
	envelope    = 64 << 10
	maxGreeting = 64 << 10
	bufferSize  = 64 << 10
)

// Dial connects and logs in. ctx bounds only that.
func Dial(ctx context.Context, c Config) (*Conn, error) {
	if c.Inactivity < 0 || c.MaxFrame < 0 {
		return nil, errors.New("the inactivity time and the frame limit cannot be negative")
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", c.Address)
	if err != nil {
		return nil, err
	}
	id := "ID:esb-" + rand.Text() + "-1"
	var encodedID encoder
	encodedID.string("connection id", id)
	limit := min(cmp.Or(c.MaxFrame, 1<<30), math.MaxInt32-envelope)
	conn := &Conn{
		socket:     socket,
		id:         encodedID.buf,
		clientID:   cmp.Or(c.ClientID, id),
		inactivity: max(cmp.Or(c.Inactivity, 10*time.Second), minInactivity),
		sendLimit:  limit,
		readLimit:  limit + envelope,
		writing:    make(chan struct{}, 1),
		sending:    make(chan struct{}, 1),
		taken:      make(chan struct{}, chunkMessages), oneQueue: c.OneQueue,
		pinged:    make(chan struct{}, 1),
		done:      make(chan struct{}),
		pending:   map[int32]chan error{},
		consumers: map[int64]*Consumer{},
	}
	stop := context.AfterFunc(ctx, func() { conn.fail(ctx.Err()) })
	err = conn.greet(c)
	if !stop() {
		err = fmt.Errorf("waiting for the OpenWire greeting of %s: %w", c.Address, ctx.Err())
	}
	if err == nil {
		conn.running.Go(conn.read)
		conn.running.Go(conn.keepAlive)
		err = conn.login(ctx, c)
	}
	if err != nil {
		conn.fail(err)
		conn.running.Wait()
		return nil, err
	}
	return conn, nil
}

// greet exchanges WireFormatInfo and settles the limits.
func (c *Conn) greet(config Config) error {
	stream := c.socket
	if config.TLS != nil {
		settings := config.TLS.Clone()
		if settings.ServerName == "" {
			settings.ServerName, _, _ = net.SplitHostPort(config.Address) // it has been dialled
		}
		secure := tls.Client(c.socket, settings)
		_ = c.socket.SetReadDeadline(time.Now().Add(c.inactivity))
		if err := secure.Handshake(); err != nil {
			return fmt.Errorf("TLS with %s: %w", config.Address, err)
		}
		stream = secure
	}
	c.in = bufio.NewReaderSize(watched{stream, &c.inactivity}, bufferSize)
	c.out = bufio.NewWriterSize(stream, bufferSize)

	_, _ = c.out.Write(greeting(newestVersion, map[string]any{
		"TightEncodingEnabled": false, "CacheEnabled": false, "SizePrefixDisabled": false,
		"StackTraceEnabled": false, "TcpNoDelayEnabled": true,
		"MaxInactivityDuration":            c.inactivity.Milliseconds(),
		"MaxInactivityDurationInitalDelay": c.inactivity.Milliseconds() / 3, // the broker's spelling
		"MaxFrameSize":                     int64(c.readLimit),
	}))
	err := c.out.Flush()
	var version int32
	var options map[string]any
	if err == nil {
		version, options, err = readGreeting(c.in)
	}
	if err != nil {
		return fmt.Errorf("%s does not answer in OpenWire (check the port, and whether it needs TLS): %w", config.Address, c.explain(err))
	}
	if version < oldestVersion {
		return fmt.Errorf("%s speaks OpenWire %d, and the oldest supported is %d (ActiveMQ 5.9)", config.Address, version, oldestVersion)
	}
	if ms, _ := options["MaxInactivityDuration"].(int64); ms > 0 && ms < c.inactivity.Milliseconds() {
		c.inactivity = max(time.Duration(ms)*time.Millisecond, minInactivity)
	}
	if size, _ := options["MaxFrameSize"].(int64); size > 0 && size < int64(c.sendLimit) {
		c.sendLimit = int(size)
	}
	return nil
}

func greeting(version int32, options map[string]any) []byte {
	encoded, _ := encodeMap(options) // only bools and int64s
	e := encoder{buf: make([]byte, 4)}
	e.byte(typeWireFormat)
	e.raw([]byte(magic))
	e.int32(version)
	e.bytes(encoded)
	binary.BigEndian.PutUint32(e.buf, uint32(len(e.buf)-4))
	return e.buf
}

func readGreeting(in *bufio.Reader) (version int32, options map[string]any, err error) {
	start, err := in.Peek(4)
	if err != nil {
		return 0, nil, err
	}
	if binary.BigEndian.Uint32(start) > maxGreeting {
		start, _ = in.Peek(min(in.Buffered(), 24))
		return 0, nil, fmt.Errorf("it sent %q", start)
	}
	raw, err := readFrame(in, maxGreeting)
	if err != nil {
		return 0, nil, err
	}
	d := decoder{buf: raw}
	if d.byte() != typeWireFormat || string(d.take(len(magic))) != magic {
		return 0, nil, fmt.Errorf("it sent %.24q", raw)
	}
	version = d.int32()
	options, err = decodeMap(d.bytes())
	return version, options, cmp.Or(d.err, err)
}

func (c *Conn) login(ctx context.Context, config Config) error {
	e := c.command(typeConnectionInfo, true)
	c.connectionID(&e.encoder)
	e.string("client id", c.clientID)
	e.string("password", config.Password)
	e.string("user name", config.User)
	e.zeros(3)   // brokerPath, masterConnector, manageable
	e.bool(true) // clientMaster
	e.zeros(3)   // faultTolerant, failoverReconnect, clientIp
	// Alone, because a broker that closes with bytes unread resets the
	// connection, and its reason can be lost.
	if err := c.call(ctx, e); err != nil {
		return err
	}
	producer := c.command(typeProducerInfo, true)
	c.producerID(&producer.encoder)
	producer.zeros(3)             // destination, brokerPath, dispatchAsync
	producer.int32(math.MaxInt32) // a window, which has the broker acknowledge sends that ask for no reply
	return c.call(ctx, c.sessionInfo(), producer)
}
