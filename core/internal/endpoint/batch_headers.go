package endpoint

import (
	"net/http"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/credential"
)

// A batch has one set of headers. One that differs may say whose the message is, or what it means,
// so it ends the batch. Only those that are known to describe a single request are left out instead.

// The names of such headers, in lower case: whole, or how they start or end.
var (
	perRequestNames = []string{
		"accept", "accept-charset", "accept-encoding", "accept-language", "b3", "baggage", "cf-connecting-ip", "cf-ray",
		"content-encoding", "content-length", "content-type", "date", "forwarded", "origin", "referer", "sentry-trace",
		"traceparent", "tracestate", "true-client-ip", "user-agent", "via", "x-cloud-trace-context", "x-forwarded-for", "x-real-ip",
	}
	perRequestStarts = []string{"esb-", "sec-", "x-b3-", "x-datadog-", "x-envoy-"}
	perRequestEnds   = []string{
		"activityid", "correlation-id", "correlationid", "delivery", "event-id", "idempotency-key", "message-id", "messageid", "nonce",
		"request-id", "request-start", "requestid", "-seq", "sequence", "span-id", "timestamp", "trace-id", "traceid",
	}
)

func isPerRequest(name string) bool {
	lower := strings.ToLower(name)
	known := slices.Contains(perRequestNames, lower) ||
		slices.ContainsFunc(perRequestStarts, func(start string) bool { return strings.HasPrefix(lower, start) }) ||
		slices.ContainsFunc(perRequestEnds, func(end string) bool { return strings.HasSuffix(lower, end) }) ||
		message.IsDigest(name, "")
	return known && !credential.IsHeader(name)
}

// differingHeader returns the name of a header that keeps two requests out of one batch, or "".
func differingHeader(a, b http.Header) string {
	for _, header := range []http.Header{a, b} {
		for name := range header {
			if !slices.Equal(a[name], b[name]) && !isPerRequest(name) {
				return name
			}
		}
	}
	return ""
}
