// Command stripe signs and checks webhooks with Stripe's own library, for the test that compares esb's
// signature handler with it. It is a module of its own, to keep that library out of esb's.
//
// It reads a JSON list of webhooks, and writes it back with their headers and verdicts.
package main

import (
	"encoding/json"
	"log"
	"os"
	"time"

	"github.com/stripe/stripe-go/v85/webhook"
)

// webhookCase is a webhook. One that has no header is signed first, with the time Timestamp.
type webhookCase struct {
	Secret    string
	Body      []byte
	Timestamp int64
	Header    string
	// Valid is the library's verdict.
	Valid bool
}

func main() {
	var cases []webhookCase
	err := json.NewDecoder(os.Stdin).Decode(&cases)
	if err != nil {
		log.Fatal(err)
	}
	for i := range cases {
		c := &cases[i]
		if c.Header == "" {
			unsigned := &webhook.UnsignedPayload{Payload: c.Body, Secret: c.Secret, Timestamp: time.Unix(c.Timestamp, 0)}
			c.Header = webhook.GenerateTestSignedPayload(unsigned).Header
		}
		c.Valid = webhook.ValidatePayload(c.Body, c.Header, c.Secret) == nil
	}
	err = json.NewEncoder(os.Stdout).Encode(cases)
	if err != nil {
		log.Fatal(err)
	}
}
