// Command benthos is Benthos with its HTTP input and output, for the benchmark. It keeps messages
// only in memory.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"runtime"

	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"
)

// With a buffer, the input answers once a message is in it. Without one, it waits for the output.
const config = `
http: {enabled: false}
metrics: {none: {}}
logger: {level: WARN}
input:
  http_server: {address: %q, path: %q, timeout: 60s}
buffer: {%s: {}}
output:
  http_client:
    url: %q
    verb: POST
    headers: {Content-Type: application/json}
    max_in_flight: %d
    propagate_response: %t
`

func main() {
	listen := flag.String("listen", "", "the address to take messages at")
	path := flag.String("path", "", "the path to take messages at")
	backend := flag.String("backend", "", "the URL to deliver to")
	workers := flag.Int("workers", 0, "answer at once and deliver this many at a time; 0 passes the backend's answer through")
	tuned := flag.Bool("tuned", false, "keep idle connections for all requests in flight, for which Benthos has no setting")
	flag.Parse()

	if *tuned {
		transport := http.DefaultTransport.(*http.Transport)
		transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 1024, 1024
		defer runtime.KeepAlive(make([]byte, 32<<20)) // As in esb, this makes collections rarer.
	}
	buffer, inFlight := "memory", *workers
	if *workers == 0 {
		buffer, inFlight = "none", 64
	}
	builder := service.NewStreamBuilder()
	if err := builder.SetYAML(fmt.Sprintf(config, *listen, *path, buffer, *backend, inFlight, *workers == 0)); err != nil {
		log.Fatal(err)
	}
	stream, err := builder.Build()
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(stream.Run(context.Background()))
}
