package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"math"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/esb/esb/test/broker/brokertest"
	"github.com/esb/esb/test/internal/harness"
)

func TestJavaGetsBackWhatItSentAcrossAKill(t *testing.T) {
	values := map[string]any{
		"yes": true, "byte": int8(-128), "short": int16(-300), "int": int32(70000), "long": int64(math.MaxInt64),
		"float": float32(0.1), "double": 1e-300, "endless": math.Inf(-1), "string": "grüß", "bytes": []byte{0, 255},
	}
	const text = "a\x00b 😀\n"
	sent := []brokertest.JMS{
		{Kind: "text", Text: text, Properties: values, CorrelationID: "c-1", Type: "order", Priority: 7},
		{Kind: "text", Text: strings.Repeat(text, 20_000), Compress: true},
		{Kind: "text"},
		{Kind: "bytes", Bytes: []byte{0, 1, 255}},
		{Kind: "bytes", Bytes: []byte{0, 1, 255}, Compress: true},
		{Kind: "bytes"},
		{Kind: "map", Map: values},
		{Kind: "object", Text: text},
		{Kind: "stream", Text: text},
	}
	withLogin := func(t testing.TB) *brokertest.Broker { return brokertest.ActiveMQ(t, brokertest.Login("me", "a=b c")) }
	for name, start := range map[string]func(testing.TB) *brokertest.Broker{"5": withLogin, "6": brokertest.ActiveMQ6} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := start(t)
			b.Java().Send("queue://kept", sent...)
			got := b.Java().Receive("queue://kept", 2)
			b.Kill()
			b.Start()
			got = append(got, b.Java().Receive("queue://kept", len(sent)-2)...)
			for i, want := range sent {
				if want.ID, want.Persistent = got[i].ID, true; want.Priority == 0 {
					want.Priority = 4
				}
				// Version 6 lists this among a message's own.
				if delete(got[i].Properties, "JMSXDeliveryCount"); len(got[i].Properties) == 0 {
					got[i].Properties = nil
				}
				if !strings.HasPrefix(want.ID, "ID:") || !reflect.DeepEqual(got[i], want) {
					t.Errorf("got %.800s\nwant %.800s", fmt.Sprint(got[i]), fmt.Sprint(want))
				}
			}
			b.Java().Receive("topic://news", 0)
			b.Java().Send("topic://news", sent[0])
			if got := b.Java().Receive("topic://news", 1); got[0].Text != text {
				t.Errorf("the topic gave %q", got[0].Text)
			}
		})
	}
}

func TestActiveMQServesTLSAndBlocksProducersWhileFull(t *testing.T) {
	t.Parallel()
	// It is only here for its certificate, which is for 127.0.0.1.
	web := httptest.NewTLSServer(nil)
	web.Close()
	key, err := x509.MarshalPKCS8PrivateKey(web.TLS.Certificates[0].PrivateKey)
	check(t, err)
	file := filepath.Join(t.TempDir(), "both.pem")
	check(t, os.WriteFile(file, slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})), 0o600))
	b := brokertest.ActiveMQ(t, brokertest.TLS(file, file), brokertest.StoreLimit(1<<20))

	roots := x509.NewCertPool()
	roots.AddCert(web.Certificate())
	conn, err := tls.Dial("tcp", b.TLSAddr, &tls.Config{RootCAs: roots})
	check(t, err)
	defer conn.Close()
	check(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
	greeting := make([]byte, 13)
	if _, err := io.ReadFull(conn, greeting); !strings.HasSuffix(string(greeting), "ActiveMQ") {
		t.Errorf("the TLS listener began with %q, %v", greeting, err)
	}

	// The blocked producer needs a JVM of its own.
	const count = 40
	producer, sent := b.NewJava(), make(chan struct{})
	go func() {
		defer close(sent)
		producer.Send("queue://full", slices.Repeat([]brokertest.JMS{{Kind: "bytes", Bytes: make([]byte, 50_000)}}, count)...)
	}()
	if !harness.Until(func() bool { return strings.Contains(b.Log(), "Stopping producer") }) {
		t.Errorf("no producer was blocked:\n%s", b.Log())
	}
	for range count {
		b.Java().Receive("queue://full", 1)
	}
	<-sent
}
