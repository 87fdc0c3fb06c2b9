// Command relay is the benchmark's yardstick: the least that net/http must do to take a message and
// pass it on. It stores nothing and retries nothing.
package main

import (
	"bytes"
	"flag"
	"io"
	"log"
	"net/http"
)

func main() {
	listen := flag.String("listen", "", "the address to take messages at")
	backend := flag.String("backend", "", "the URL to deliver to")
	workers := flag.Int("workers", 0, "answer 202 at once and deliver this many at a time; 0 passes the backend's answer through")
	room := flag.Int("room", 0, "how many messages may wait for a worker")
	flag.Parse()

	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true}}
	deliver := func(body []byte) (int, []byte) {
		resp, err := client.Post(*backend, "application/json", bytes.NewReader(body))
		if err != nil {
			log.Fatal(err)
		}
		defer resp.Body.Close()
		reply, err := io.ReadAll(resp.Body)
		if err != nil {
			log.Fatal(err)
		}
		return resp.StatusCode, reply
	}
	queue := make(chan []byte, *room)
	for range *workers {
		go func() {
			for body := range queue {
				deliver(body)
			}
		}()
	}

	log.Fatal(http.ListenAndServe(*listen, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := make([]byte, max(r.ContentLength, 0))
		if _, err := io.ReadFull(r.Body, body); err != nil {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		if *workers > 0 {
			queue <- body
			w.WriteHeader(http.StatusAccepted)
			return
		}
		status, reply := deliver(body)
		w.WriteHeader(status)
		_, _ = w.Write(reply)
	})))
}
