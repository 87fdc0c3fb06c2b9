// Package pinned has one record, and the bytes that 9e36574 stored for it, for the tests of the
// stores that keep records on a broker. Such bytes lie in users' queues, so they never change here.
package pinned

import (
	"encoding/base64"
	"time"

	"github.com/esb/esb/sdk"
)

// Body is that of [Record].
const Body = `{"item":"thé"}`

// The encodings of [Record], in base 64.
const (
	WithoutBody          = "AQoEaWQtMRCA5Njkod6ywxgaA1BVVCILL29yZGVycz9xPTEqIAoMQ29udGVudC1UeXBlEhBhcHBsaWNhdGlvbi9qc29uKgwKBVgtVGFnEgNvbmUyFBIFY291bnQaB0lOVEVHRVIiAi03OikKBm9yZGVycxIHZGVsaXZlchiA5Njkod6ywxggAyj0AzIHcmVmdXNlZA=="
	WithoutBodyOrHeaders = "AQoEaWQtMRCA5Njkod6ywxgaA1BVVCILL29yZGVycz9xPTEyFBIFY291bnQaB0lOVEVHRVIiAi03OikKBm9yZGVycxIHZGVsaXZlchiA5Njkod6ywxggAyj0AzIHcmVmdXNlZA=="
)

// Record returns a record with something in each field.
func Record() *sdk.Record {
	at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	return &sdk.Record{
		ID:         "id-1",
		StoredAt:   at,
		Method:     "PUT",
		To:         "/orders?q=1",
		Headers:    []sdk.Header{{Name: "Content-Type", Value: "application/json"}, {Name: "X-Tag", Value: "one"}},
		Properties: []sdk.Property{{Name: "count", Type: "INTEGER", Value: "-7"}},
		Failure:    &sdk.Failure{Store: "orders", Processor: "deliver", At: at, Attempts: 3, Status: 500, Error: "refused"},
		Body:       []byte(Body),
	}
}

// Bytes decodes one of the encodings.
func Bytes(encoding string) []byte {
	data, err := base64.StdEncoding.DecodeString(encoding)
	if err != nil {
		panic(err)
	}
	return data
}

// Whole is the encoding of [Record] with its body, which is field 8.
func Whole() []byte {
	data := append(Bytes(WithoutBody), 8<<3|2, byte(len(Body)))
	return append(data, Body...)
}
