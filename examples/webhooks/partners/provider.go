package main

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

const (
	signedAmount = 1250
	forgedAmount = 999999
)

// event is a webhook's body.
type event struct {
	Type string  `json:"type"`
	Data payment `json:"data"`
}

type payment struct {
	ID       string `json:"payment"`
	Amount   int    `json:"amount"`
	Currency string `json:"currency"`
}

// send signs a payment of signedAmount, and sends it with amount, which makes a forgery if the two differ.
func send(id, currency string, amount int) error {
	secret, err := readSecret("webhook-secret")
	if err != nil {
		return err
	}
	signer, err := webhooks.NewWebhook(secret)
	if err != nil {
		return err
	}
	// As with a real provider, a retry has the same webhook-id and a new time.
	webhookID, now := "msg_"+id, time.Now()
	signature, err := signer.Sign(webhookID, now, body(id, currency, signedAmount))
	if err != nil {
		return err
	}

	request, err := http.NewRequest(http.MethodPost, "http://"+*esbAddress+"/payments", bytes.NewReader(body(id, currency, amount)))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(webhooks.HeaderWebhookID, webhookID)
	request.Header.Set(webhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(webhooks.HeaderWebhookSignature, signature)
	return call(request)
}

func body(id, currency string, amount int) []byte {
	// Strings and numbers always have a JSON form.
	text, _ := json.Marshal(event{Type: "payment.succeeded", Data: payment{ID: id, Amount: amount, Currency: currency}})
	return text
}
