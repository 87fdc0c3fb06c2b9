package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/esb/esb/test/broker/brokertest"
	"github.com/esb/esb/test/broker/launch"
	"github.com/esb/esb/test/internal/harness"
)

func TestKafkasJavaClientAndESBUnderstandEachOther(t *testing.T) {
	t.Parallel()
	broker := brokertest.SharedKafka(t)
	java := func(t *testing.T, verb, topic string) string {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), 3*harness.Patience)
		defer cancel()
		var stderr strings.Builder
		cmd := exec.CommandContext(ctx, "java", launch.JavaArgs(brokertest.KafkaClasspath(t), "testdata/kafka/Client.java", verb, broker.Addr, topic)...)
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("the Java client: %v\n%s", err, &stderr)
		}
		return string(out)
	}

	t.Run("Java reads what esb wrote", func(t *testing.T) {
		t.Parallel()
		k := newTopic(t, broker)
		b := startWith(t, "kafka", k.store("orders", "partitions=3", "key=$trp:Customer"), intake)
		bodies := []string{`{ "tea": "茶" }`, "\x00\xff\r\n", "", strings.Repeat("long ", 50_000), "five", "six"}
		for i, body := range bodies {
			b.request(http.StatusAccepted, http.MethodPost, ordersPath, body, "Customer", fmt.Sprint("customer-", i), "Content-Type", "application/x-order")
		}

		records := map[string]string{}
		for line := range strings.Lines(java(t, "read", k.name)) {
			var r struct {
				Partition, PartitionForKey int
				Key, Value                 []byte
				Headers                    []struct{ Name, Value []byte }
			}
			check(t, json.Unmarshal([]byte(line), &r))
			key := string(r.Key)
			if _, repeated := records[key]; repeated {
				t.Errorf("key %q was written twice", key)
			}
			records[key] = string(r.Value)
			if r.Value == nil {
				t.Errorf("key %q has a null value, which other clients take for a deletion", key)
			}
			if r.Partition != r.PartitionForKey {
				t.Errorf("key %q is in partition %d, and Java would put it in %d", key, r.Partition, r.PartitionForKey)
			}
			var headers []string
			for _, h := range r.Headers {
				headers = append(headers, fmt.Sprintf("%s: %s", h.Name, h.Value))
			}
			for _, want := range []string{"Customer: " + key, "Content-Type: application/x-order"} {
				if !slices.Contains(headers, want) {
					t.Errorf("%q is missing from the headers %q", want, headers)
				}
			}
		}
		if len(records) != len(bodies) {
			t.Errorf("Java read %d keys, want %d", len(records), len(bodies))
		}
		for i, body := range bodies {
			if got, found := records[fmt.Sprint("customer-", i)]; !found || got != body {
				t.Errorf("the value of customer-%d is %.40q (found: %t), want %.40q", i, got, found, body)
			}
		}
	})

	t.Run("esb delivers what Java wrote and did not abort", func(t *testing.T) {
		t.Parallel()
		k, shop := newTopic(t, broker), upBackend(t, nil)
		k.create()
		b := startWith(t, "kafka", k.store("orders"), intake, forwarder(shop, unlimited))
		java(t, "write", k.name)
		want := []string{
			"plain", "\x00\xff\r\n", `{"tea":"茶"}`, "gzip", "snappy", "lz4", "zstd",
			"committed a1", "committed a2", "committed b1", "committed b2",
		}
		requests := shop.awaitBodies(want...)
		if got := requests[2].Header.Get("Content-Type"); got != "application/json" {
			t.Errorf("the record's Content-Type header arrived as %q", got)
		}
		// Aborted records and the marks that end transactions take up offsets, but are not waiting messages.
		b.awaitDepth("orders", 0)
		b.post("after")
		shop.awaitBodies(append(want, "after")...)
	})
}
