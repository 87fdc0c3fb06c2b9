// Command nats is the least that a relay on NATS JetStream must do to give esb's guarantee: it
// answers 202 after a synced write, and acknowledges a message after its delivery.
package main

import (
	"bytes"
	"context"
	"flag"
	"io"
	"log"
	"net/http"
	"runtime"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const subject = "bench"

func main() {
	listen := flag.String("listen", "", "the address to take messages at")
	path := flag.String("path", "", "the path to take messages at")
	backend := flag.String("backend", "", "the URL to deliver to")
	workers := flag.Int("workers", 1, "deliver this many at a time")
	flag.Parse()
	defer runtime.KeepAlive(make([]byte, 32<<20)) // As in esb, this makes collections rarer.

	// The server is embedded and reached without a socket, which is its fastest form.
	broker := must(server.NewServer(&server.Options{JetStream: true, StoreDir: "data", SyncAlways: true, DontListen: true, NoSigs: true}))
	broker.Start()
	if !broker.ReadyForConnections(time.Minute) {
		log.Fatal("the server did not start")
	}
	js := must(jetstream.New(must(nats.Connect("", nats.InProcessServer(broker)))))

	// Messages expire by age. A work queue would sync each removal too.
	ctx := context.Background()
	stream := must(js.CreateStream(ctx, jetstream.StreamConfig{Name: subject, Storage: jetstream.FileStorage, MaxAge: time.Hour}))
	consumer := must(stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: subject, AckPolicy: jetstream.AckExplicitPolicy}))
	leases := make(chan jetstream.Msg, 256)
	must(consumer.Consume(func(m jetstream.Msg) { leases <- m }))
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true}}
	for range *workers {
		go deliver(client, *backend, leases)
	}

	http.HandleFunc(*path, func(w http.ResponseWriter, r *http.Request) {
		body := make([]byte, max(r.ContentLength, 0))
		if _, err := io.ReadFull(r.Body, body); err != nil {
			w.WriteHeader(http.StatusBadRequest)
		} else if _, err := js.Publish(r.Context(), subject, body); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			w.WriteHeader(http.StatusAccepted)
		}
	})
	log.Fatal(http.ListenAndServe(*listen, nil))
}

func deliver(client *http.Client, url string, leases <-chan jetstream.Msg) {
	for m := range leases {
		resp, err := client.Post(url, "application/json", bytes.NewReader(m.Data()))
		if err == nil {
			err = resp.Body.Close()
		}
		settle := m.Ack // It does not wait for the server.
		if err != nil || resp.StatusCode/100 != 2 {
			settle = m.Nak
		}
		if err := settle(); err != nil {
			log.Fatal(err)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
