package kafka

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"
)

const (
	// callTimeout bounds a call from esb, including its wait for a connection.
	callTimeout = 9 * time.Second
	dialTimeout = 3 * time.Second
	retryPause  = 100 * time.Millisecond
)

func init() { sarama.Logger = slog.NewLogLogger(debugLog{}, slog.LevelDebug) }

// debugLog passes sarama's log to whichever logger is the default when a line is written.
type debugLog struct{ slog.Handler }

func (debugLog) Enabled(ctx context.Context, l slog.Level) bool {
	return slog.Default().Enabled(ctx, l)
}

func (debugLog) Handle(ctx context.Context, r slog.Record) error {
	return slog.Default().Handler().Handle(ctx, r)
}

// config is for connections that end with ctx, which is the only way to interrupt sarama.
func (s *store) config(ctx context.Context) *sarama.Config {
	c := sarama.NewConfig()
	c.ClientID = "esb"
	c.Version = s.version
	c.Net.Proxy.Enable, c.Net.Proxy.Dialer = true, dialer{ctx}
	c.Net.ReadTimeout, c.Net.WriteTimeout = callTimeout, callTimeout
	c.Net.TLS.Enable, c.Net.TLS.Config = s.tlsConfig != nil, s.tlsConfig
	c.Metadata.Full = false
	c.Metadata.AllowAutoTopicCreation = false
	c.Metadata.Retry.Max = 0
	c.Admin.Retry.Max = 0
	c.Admin.Timeout = callTimeout - time.Second
	if s.mechanism != "" {
		sasl := &c.Net.SASL
		sasl.Enable, sasl.Mechanism, sasl.User, sasl.Password = true, sarama.SASLMechanism(s.mechanism), s.user, s.password
		hash := scram.SHA512
		if strings.HasSuffix(s.mechanism, "256") {
			hash = scram.SHA256
		}
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: hash} }
	}
	return c
}

type dialer struct{ ctx context.Context }

func (d dialer) Dial(network, addr string) (net.Conn, error) {
	c, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(d.ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return boundConn{c, context.AfterFunc(d.ctx, func() { _ = c.Close() })}, nil
}

type boundConn struct {
	net.Conn
	unbind func() bool
}

func (c boundConn) Close() error {
	c.unbind()
	return c.Conn.Close()
}

type scramClient struct {
	hash scram.HashGeneratorFcn
	*scram.ClientConversation
}

func (c *scramClient) Begin(user, password, authzID string) error {
	// Kafka does not normalize names and passwords.
	client, err := c.hash.NewClientUnprepped(user, password, authzID)
	if err == nil {
		c.ClientConversation = client.NewConversation()
	}
	return err
}

func (s *settings) loadTLS() (*tls.Config, error) {
	if !s.tls {
		return nil, nil
	}
	return s.files.Load()
}

// within gives up on a call when ctx ends, and leaves it to finish unseen.
func within[T any](ctx context.Context, call func() (T, error)) (T, error) {
	var value, zero T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return zero, context.Cause(ctx)
	}
}

// retry repeats a call while Kafka says that a leader or a coordinator is on its way.
func retry(ctx context.Context, call func() error) error {
	for deadline := time.Now().Add(callTimeout); ; {
		if err := call(); !passing(err) || time.Now().After(deadline) || !sleep(ctx, retryPause) {
			return err
		}
	}
}

// sleep reports whether ctx outlasted the pause.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// signal wakes all who wait for a change. Its owner's mutex guards it.
type signal struct{ c chan struct{} }

func (s *signal) next() <-chan struct{} {
	if s.c == nil {
		s.c = make(chan struct{})
	}
	return s.c
}

func (s *signal) fire() {
	if s.c != nil {
		close(s.c)
		s.c = nil
	}
}
