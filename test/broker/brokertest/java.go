package brokertest

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/esb/esb/test/broker/launch"
	"github.com/esb/esb/test/internal/harness"
)

//go:embed JavaClient.java
var javaClientSource string

// JMS is a message as ActiveMQ's Java client sees it.
type JMS struct {
	// Kind is text, bytes, map, object or stream. It is empty for a received message with no body.
	Kind string
	// Text is also the String inside an object or stream message.
	Text  string
	Bytes []byte
	// The values are bool, int8, int16, int32, int64, float32, float64, string, []byte or nil.
	// Whichever of Bytes, Map and Properties is received empty is nil.
	Map, Properties map[string]any
	// ID is only reported, since the client makes its own.
	ID, CorrelationID, Type string
	// Priority 0 is sent as the default, 4.
	Priority int
	// Persistent is only reported: every message is sent persistent.
	Persistent bool
	Compress   bool
}

// JavaClient is ActiveMQ's own client, in a JVM. Its methods fail the test. A destination is
// queue://name or topic://name. It connects again after the broker has been restarted.
type JavaClient struct {
	t   testing.TB
	mu  sync.Mutex
	jvm *launch.JVM
}

// Java returns the client of this ActiveMQ's version. It starts on first use, and ends with the test.
func (b *Broker) Java() *JavaClient {
	b.t.Helper()
	b.javaMu.Lock()
	defer b.javaMu.Unlock()
	if b.java == nil {
		b.java = b.NewJava()
	}
	return b.java
}

// NewJava starts one more client, for a test that must call two at once.
func (b *Broker) NewJava() *JavaClient {
	b.t.Helper()
	jvm, err := b.server.StartClient(context.Background(), "JavaClient", javaClientSource)
	require(b.t, err)
	b.t.Cleanup(jvm.Close)
	return &JavaClient{t: b.t, jvm: jvm}
}

// Send returns once the broker has confirmed each message.
func (c *JavaClient) Send(destination string, messages ...JMS) {
	c.t.Helper()
	var list []wireJMS
	for _, m := range messages {
		entries, err1 := toEntries(m.Map)
		properties, err2 := toEntries(m.Properties)
		require(c.t, errors.Join(err1, err2))
		list = append(list, wireJMS{m, entries, properties})
	}
	c.call(destination, map[string]any{"Send": list})
}

// Receive takes and acknowledges the next n messages, and fails the test if they do not come.
// For a topic, the first call subscribes until the test ends: make it with n = 0 before any send.
func (c *JavaClient) Receive(destination string, n int) []JMS {
	c.t.Helper()
	var messages []JMS
	for _, w := range c.call(destination, map[string]any{"Receive": n, "Millis": harness.Patience.Milliseconds()}) {
		m := w.JMS
		var err1, err2 error
		m.Map, err1 = fromEntries(w.Map)
		m.Properties, err2 = fromEntries(w.Properties)
		require(c.t, errors.Join(err1, err2))
		if len(m.Bytes) == 0 {
			m.Bytes = nil
		}
		messages = append(messages, m)
	}
	return messages
}

func (c *JavaClient) call(destination string, request map[string]any) []wireJMS {
	c.t.Helper()
	if !strings.HasPrefix(destination, "queue://") && !strings.HasPrefix(destination, "topic://") {
		c.t.Fatalf("the destination %q is neither queue://name nor topic://name", destination)
	}
	request["Destination"] = destination
	line, err := json.Marshal(request)
	require(c.t, err)
	c.mu.Lock()
	defer c.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), 3*harness.Patience)
	defer cancel()
	line, err = c.jvm.Call(ctx, line)
	require(c.t, err)
	var reply struct {
		Messages []wireJMS
		Error    string
	}
	if err := json.Unmarshal(line, &reply); err != nil {
		c.t.Fatalf("the Java client answered %s: %v", bytes.TrimSpace(line), err)
	}
	if reply.Error != "" {
		c.t.Fatalf("the Java client, on %s: %s\n%s", destination, reply.Error, c.jvm.Log())
	}
	return reply.Messages
}

// wireJMS names each value's Java class, which JSON alone would lose.
type wireJMS struct {
	JMS
	Map, Properties []entry
}

type entry struct{ Name, Class, Value string }

var javaClasses = map[string]string{
	"<nil>": "null", "bool": "Boolean", "int8": "Byte", "int16": "Short", "int32": "Integer", "int64": "Long",
	"float32": "Float", "float64": "Double", "string": "String", "[]uint8": "byte[]",
}

func toEntries(values map[string]any) (entries []entry, err error) {
	for name, value := range values {
		e := entry{name, javaClasses[fmt.Sprintf("%T", value)], fmt.Sprint(value)}
		switch value := value.(type) {
		case []byte:
			e.Value = base64.StdEncoding.EncodeToString(value)
		case float32, float64:
			e.Value = strings.Replace(e.Value, "Inf", "Infinity", 1)
		}
		if e.Class == "" {
			return nil, fmt.Errorf("%s is a %T, which JMS does not have", name, value)
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func fromEntries(entries []entry) (values map[string]any, err error) {
	for _, e := range entries {
		if values == nil {
			values = map[string]any{}
		}
		if values[e.Name], err = e.value(); err != nil {
			return nil, fmt.Errorf("%s: %w", e.Name, err)
		}
	}
	return values, nil
}

func (e entry) value() (any, error) {
	switch e.Class {
	case "null":
		return nil, nil
	case "Boolean":
		return strconv.ParseBool(e.Value)
	case "Byte":
		return parseInt[int8](e.Value)
	case "Short":
		return parseInt[int16](e.Value)
	case "Integer":
		return parseInt[int32](e.Value)
	case "Long":
		return parseInt[int64](e.Value)
	case "Float":
		f, err := strconv.ParseFloat(e.Value, 32)
		return float32(f), err
	case "Double":
		return strconv.ParseFloat(e.Value, 64)
	case "String":
		return e.Value, nil
	case "byte[]":
		return base64.StdEncoding.DecodeString(e.Value)
	}
	return nil, fmt.Errorf("a Java %s has no counterpart here", e.Class)
}

func parseInt[T int8 | int16 | int32 | int64](s string) (T, error) {
	n, err := strconv.ParseInt(s, 10, 64)
	return T(n), err
}
