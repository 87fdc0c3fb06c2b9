package endpoint

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/http2"

	"github.com/esb/esb/internal/budget"
)

const (
	connectTimeout   = 10 * time.Second
	handshakeTimeout = 10 * time.Second
	// fileWait is how long a dial waits for another connection to close. It outlasts idleTimeout.
	fileWait = 5 * time.Second
)

// Dialer opens the connections of all transports, and bounds their number so that they leave
// files for esb's other work.
type Dialer struct {
	// open holds a value for each open socket.
	open    chan struct{}
	errFull error
	// transports has as its keys those that use the dialer.
	transports sync.Map
}

// NewDialer returns a dialer that keeps at most limit connections open.
func NewDialer(limit int) *Dialer {
	errFull := fmt.Errorf("%w: all %d connections to backends that its limit on open files allows are in use", budget.ErrBusy, limit)
	return &Dialer{open: make(chan struct{}, limit), errFull: errFull}
}

func (t *Transport) dialPlain(ctx context.Context, address string) (net.Conn, error) {
	stream, s, err := t.open(ctx, address)
	if err != nil {
		return nil, err
	}
	return newConnection(stream, s), nil
}

func (t *Transport) dialTLS(ctx context.Context, address string, protocols []string) (net.Conn, error) {
	stream, s, err := t.open(ctx, address)
	if err != nil {
		return nil, err
	}
	x := exchangeOf(ctx)
	secure, err := handshake(ctx, stream, address, t.profile.tlsConfig(x, protocols))
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	state := secure.ConnectionState()
	if state.Version < tls.VersionTLS13 {
		x.askedForCertificate.Store(false) // A refusal would have failed the handshake.
	}
	if state.NegotiatedProtocol == http2.NextProtoTLS {
		return secure, nil
	}
	return newConnection(secure, s), nil
}

// handshake starts TLS with the host of an address. It changes config.
func handshake(ctx context.Context, stream net.Conn, address string, config *tls.Config) (*tls.Conn, error) {
	config.ServerName, _, _ = net.SplitHostPort(address) // An address that is dialled has a port.
	secure := tls.Client(stream, config)
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	err := secure.HandshakeContext(ctx)
	if err != nil {
		return nil, &handshakeError{err}
	}
	return secure, nil
}

func (d *Dialer) dial(ctx context.Context, address string) (*socket, error) {
	err := d.reserve(ctx)
	if err != nil {
		return nil, err
	}
	dialer := net.Dialer{Timeout: connectTimeout, KeepAlive: 30 * time.Second}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		d.release()
		if isShortage(err) {
			d.closeIdle()
			return nil, fmt.Errorf("%w: it lacks a file or a port: %w", budget.ErrBusy, err)
		}
		return nil, err
	}
	return newSocket(conn.(*net.TCPConn), d.release)
}

// reserve counts a socket that is about to be opened. At the limit, idle connections give way.
func (d *Dialer) reserve(ctx context.Context) error {
	select {
	case d.open <- struct{}{}:
		return nil
	default:
	}
	// net/http lets a dial outlive its request, which may have got another connection meanwhile.
	x := exchangeOf(ctx)
	x.awaitsFile.Store(true)
	d.closeIdle()
	select {
	case d.open <- struct{}{}:
		x.awaitsFile.Store(false)
		return nil
	case <-x.ctx.Done():
	case <-time.After(fileWait):
	}
	return d.errFull
}

func (d *Dialer) release() { <-d.open }

func (d *Dialer) closeIdle() {
	for t := range d.transports.Range {
		t.(*Transport).closeIdle()
	}
}

// isShortage reports whether a dial failed for lack of something on this machine.
func isShortage(err error) bool {
	lookup, isLookup := errors.AsType[*net.DNSError](err)
	for _, lack := range []error{syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM} {
		// The resolver keeps only the text of a cause.
		if errors.Is(err, lack) || isLookup && strings.HasSuffix(lookup.Err, lack.Error()) {
			return true
		}
	}
	op, isOp := errors.AsType[*net.OpError](err)
	return isOp && errors.Is(err, syscall.EADDRNOTAVAIL) && hasSourceAddress(op.Addr)
}

// hasSourceAddress tells a lack of ports from a machine that has no address to reach a backend from,
// as with IPv6 turned off. A dial fails alike for both. Connecting a UDP socket sends nothing.
func hasSourceAddress(to net.Addr) bool {
	if to == nil {
		return false
	}
	probe, err := net.Dial("udp", to.String())
	if err != nil {
		return false
	}
	_ = probe.Close()
	return true
}
