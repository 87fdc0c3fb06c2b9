package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	"google.golang.org/protobuf/encoding/protowire"
)

// These subjects are durable delivery with telemetry on. Each is checked after its run, since a
// figure would gain from whatever was left out.

func withAccessLog() subject {
	s := esb(durable(16), "--access-log").called("access log")
	s.check = func(r *rig, messages int) (string, error) {
		lines := strings.Count(r.nodes[0].Log(), " msg=request ")
		if lines != messages {
			return "", fmt.Errorf("the access log has %d lines for %d requests", lines, messages)
		}
		return "", nil
	}
	return s
}

func withTracing() subject {
	s := esb(durable(16)).called("tracing")
	s.traced = true
	s.check = func(r *rig, messages int) (string, error) {
		spans := r.spans.Load()
		if spans == 0 {
			return "", errors.New("no span arrived")
		}
		return fmt.Sprintf("%.2f spans arrived for each message", float64(spans)/float64(messages)), nil
	}
	return s
}

// startCollector runs an OTLP receiver that only counts spans, and returns the variables that lead to it.
func (r *rig) startCollector() []string {
	server := httptest.NewServer(countSpans(&r.spans))
	r.onClose(server.Close)
	return []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + server.URL,
		"OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf",
		"OTEL_EXPORTER_OTLP_COMPRESSION=none",
	}
}

func countSpans(total *atomic.Int64) http.HandlerFunc {
	// In an export request, these are the numbers of the fields resource_spans, scope_spans and spans.
	path := []protowire.Number{1, 2, 2}
	return func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		total.Add(countFields(body, path))
		w.Header().Set("Content-Type", "application/x-protobuf")
	}
}

// countFields counts the messages at a path of fields. It decodes none, which would take esb's processor time.
func countFields(encoded []byte, path []protowire.Number) int64 {
	if len(path) == 0 {
		return 1
	}
	var count int64
	for len(encoded) > 0 {
		number, kind, size := protowire.ConsumeField(encoded)
		if size < 0 {
			break
		}
		if number == path[0] && kind == protowire.BytesType {
			inner, _ := protowire.ConsumeBytes(encoded[protowire.SizeTag(number):])
			count += countFields(inner, path[1:])
		}
		encoded = encoded[size:]
	}
	return count
}
