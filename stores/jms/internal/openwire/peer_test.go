package openwire

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"
)

// peer is a scripted broker.
type peer struct{ net.Conn }

// listen runs script for one connection, which then stays open and unread.
func listen(t *testing.T, script func(peer)) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	go func() {
		if socket, err := l.Accept(); err == nil {
			context.AfterFunc(t.Context(), func() { socket.Close() })
			script(peer{socket})
		}
	}()
	return l.Addr().String()
}

// next returns the next command that is not a keep-alive, or nil at the end.
func (p peer) next() []byte {
	for {
		if raw, err := readFrame(p, 1<<30); err != nil || raw[0] != typeKeepAlive {
			return raw
		}
	}
}

// say ignores errors, because the client may have hung up.
func (p peer) say(raw []byte) { _, _ = p.Write(raw) }

func (p peer) greet(options map[string]any) {
	p.say(greeting(12, options))
	p.next()
}

func (p peer) accept(command []byte) {
	if command != nil {
		p.say(sized(slices.Concat(unhex("1e 00000000 00"), command[1:5])))
	}
}

func (p peer) refuse(command []byte) {
	p.say(sized(slices.Concat(unhex("1f 00000000 00"), command[1:5], unhex("01 01 0001 45 01 0002 6e6f"))))
}

func (p peer) login(options map[string]any) {
	p.greet(options)
	for range 3 {
		p.accept(p.next())
	}
}

func dial(t testing.TB, config Config) *Conn {
	t.Helper()
	c, err := Dial(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

func wait[T any](t testing.TB, ch <-chan T) T {
	t.Helper()
	select {
	case v := <-ch:
		return v
	case <-time.After(20 * time.Second):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestDialSaysWhatIsWrongWithThePeer(t *testing.T) {
	for want, script := range map[string]func(peer){
		`OpenWire (check the port, and whether it needs TLS): it sent "HTTP`: func(p peer) { p.say([]byte("HTTP/1.1 400 Bad Request\r\n")) },
		`it sent "hello"`:   func(p peer) { p.say(sized([]byte("hello"))) },
		"speaks OpenWire 9": func(p peer) { p.say(greeting(9, nil)) },
		"E: no":             func(p peer) { p.greet(nil); p.refuse(p.next()); p.Close() },
	} {
		_, err := Dial(t.Context(), Config{Address: listen(t, script)})
		wantError(t, err, want)
	}
	ctx, cancel := context.WithCancel(t.Context())
	_, err := Dial(ctx, Config{Address: listen(t, func(p peer) { p.next(); cancel() }), Inactivity: time.Hour})
	if !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestTLSChecksTheCertificate(t *testing.T) {
	donor := httptest.NewTLSServer(nil) // for its certificate
	donor.Close()
	script := func(p peer) {
		secure := peer{tls.Server(p.Conn, donor.TLS)}
		secure.login(nil)
		secure.accept(secure.next())
	}
	roots := x509.NewCertPool()
	_, err := Dial(t.Context(), Config{Address: listen(t, script), TLS: &tls.Config{RootCAs: roots}})
	wantError(t, err, "unknown authority")
	roots.AddCert(donor.Certificate())
	must(t, dial(t, Config{Address: listen(t, script), TLS: &tls.Config{RootCAs: roots}}).Close())
}

func TestABadOrFinalFrameEndsTheConnection(t *testing.T) {
	for want, raw := range map[string][]byte{
		"frame of 0 bytes":          unhex("00000000"),
		"frame of 2097152 bytes":    unhex("00200000"),
		"frame of 4294967295 bytes": unhex("ffffffff"),
		"malformed frame":           sized(unhex("15 00000000 00 01 63")),
		"nested more than":          sized(delivery{nested: unhex(strings.Repeat("6f 0000000000000000 01", 99))}.raw()),
		"E: no":                     sized(unhex("10 00000000 00 01 01 0001 45 01 0002 6e6f 00")),
		"shutting down":             sized(unhex("0b 00000000 00")),
		"closed a consumer":         sized(unhex("11 00000000 00 00 01 00 00000000 000000")),
	} {
		c := dial(t, Config{MaxFrame: 1 << 20, Address: listen(t, func(p peer) {
			p.login(nil)
			p.say(sized(unhex("63 0102"))) // an unknown frame is skipped
			p.say(raw)
		})})
		wait(t, c.Done())
		wantError(t, c.Err(), want)
		wantError(t, c.Send(t.Context(), Destination{Name: "q"}, []*Message{{}})[0], want)
	}
}

func TestSilenceEndsTheConnection(t *testing.T) {
	t.Parallel()
	heard := make(chan []byte, 1)
	c := dial(t, Config{Inactivity: time.Hour, Address: listen(t, func(p peer) {
		p.login(map[string]any{"MaxInactivityDuration": int64(1500)})
		raw, _ := readFrame(p, 100)
		heard <- raw
	})})
	if raw := wait(t, heard); len(raw) == 0 || raw[0] != typeKeepAlive {
		t.Errorf("heard %x, want a keep-alive", raw)
	}
	wait(t, c.Done())
	wantError(t, c.Err(), "silent for 1.5s")
}

func TestAFrozenBrokerHoldsUpNeitherSendNorClose(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	c := dial(t, Config{Inactivity: time.Hour, Address: listen(t, func(p peer) {
		p.login(nil)
		_, _ = io.CopyN(io.Discard, p, 1000)
		cancel()
	})})
	results := make(chan error)
	go func() {
		results <- c.Send(ctx, Destination{Name: "q"}, []*Message{{Kind: Bytes, Body: make([]byte, 64<<20)}})[0]
	}()
	if err := wait(t, results); !errors.Is(err, context.Canceled) || c.Err() == nil {
		t.Errorf("Send: %v; connection: %v", err, c.Err())
	}

	idle := dial(t, Config{Inactivity: time.Hour, Address: listen(t, func(p peer) { p.login(nil) })})
	go func() { results <- idle.Close() }()
	wantError(t, wait(t, results), "taking leave")
	wait(t, idle.Done())
}

func TestEachSendHasItsOwnResult(t *testing.T) {
	c := dial(t, Config{Address: listen(t, func(p peer) {
		p.login(map[string]any{"MaxFrameSize": int64(1000)})
		for raw := p.next(); raw != nil && len(raw) <= 1000; raw = p.next() {
			if strings.Contains(string(raw), "unwanted") {
				p.refuse(raw)
			} else {
				p.accept(raw)
			}
		}
		p.Close()
	})})
	results := c.Send(t.Context(), Destination{Name: "q"}, []*Message{
		{}, {Kind: Bytes, Body: make([]byte, 1000)}, {Kind: Text, Body: []byte{0xff}},
		{Properties: map[string]any{"n": 1}}, {Type: strings.Repeat("x", 1<<16)}, {Type: "unwanted"}, {},
	})
	tooLarge, _ := errors.AsType[*TooLargeError](results[1])
	if results[0] != nil || results[6] != nil || tooLarge == nil || tooLarge.Limit != 1000 {
		t.Errorf("got %v", results)
	}
	wantError(t, results[2], "Unicode")
	wantError(t, results[3], `"n": JMS has no type for a int`)
	wantError(t, results[4], "the type has 65536 bytes")
	wantError(t, results[5], "E: no")
}

func TestAcknowledgementsThatShareASyncCountOnlyOnceCommitted(t *testing.T) {
	for _, commits := range []bool{true, false} {
		c := dial(t, Config{Address: listen(t, func(p peer) {
			p.login(nil)
			for raw := p.next(); raw != nil; raw = p.next() {
				if !commits && raw[0] == typeTransactionInfo && raw[len(raw)-1] == commit {
					p.refuse(raw)
				} else {
					p.accept(raw)
				}
			}
			p.Close()
		})})
		consumer, _ := consume(t, c, Subscription{Destination: Destination{Name: "q"}})
		messages := []*Message{{receipt: new(receipt)}, {receipt: new(receipt)}}
		for _, m := range messages {
			consumer.receive(m)
		}
		if err := consumer.Ack(t.Context(), messages); (err == nil) != commits {
			t.Errorf("a broker that commits (%t) gave %v", commits, err)
		}
	}
}

func TestSendsThatShareASyncCountOnlyIfEachWasTakenAndAllCommitted(t *testing.T) {
	for _, broker := range []string{"works", "loses a send", "refuses the commit"} {
		c := dial(t, Config{OneQueue: true, Address: listen(t, func(p peer) {
			p.login(nil)
			for raw := p.next(); raw != nil; raw = p.next() {
				switch {
				case raw[0] == typeMessage && (broker != "loses a send" || !strings.Contains(string(raw), "second")):
					p.say(sized(unhex("13 00000000 00")))
				case raw[0] == typeMessage:
				case broker == "refuses the commit" && raw[0] == typeTransactionInfo && raw[len(raw)-1] == commit:
					p.refuse(raw)
				default:
					p.accept(raw)
				}
			}
			p.Close()
		})})
		ctx, cancel := context.WithTimeout(t.Context(), map[bool]time.Duration{true: 200 * time.Millisecond, false: time.Minute}[broker == "loses a send"])
		for _, err := range c.Send(ctx, Destination{Name: "q"}, []*Message{{}, {Type: "second"}, {}}) {
			if (err == nil) != (broker == "works") {
				t.Errorf("a broker that %s gave %v", broker, err)
			}
		}
		cancel()
	}
}
