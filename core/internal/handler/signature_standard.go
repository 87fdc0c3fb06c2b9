package handler

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"golang.org/x/net/http/httpguts"

	"github.com/esb/esb/internal/credential"
)

const (
	webhookID        = "Webhook-Id"
	webhookTimestamp = "Webhook-Timestamp"
	webhookSignature = "Webhook-Signature"
	// webhookVersion starts a signature that is made with a shared secret.
	webhookVersion = "v1,"
)

// standardScheme is Standard Webhooks, which signs an ID, a timestamp and the body.
type standardScheme struct {
	signers []*standardwebhooks.Webhook
}

func (h *standardScheme) addSecret(secret string) error {
	signer, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		return errors.New("is not a secret of Standard Webhooks; write it as the sender shows it, which is whsec_ and then base64")
	}
	credential.Remember(strings.TrimPrefix(secret, "whsec_"))
	h.signers = append(h.signers, signer)
	return nil
}

func (h *standardScheme) read(header http.Header) (signed, error) {
	list, err := soleHeader(header, webhookSignature)
	if err != nil {
		return signed{}, err
	}
	var s signed
	s.signatures, err = standardSignatures(list)
	if err != nil {
		return signed{}, err
	}
	s.id, err = soleHeader(header, webhookID)
	if err != nil {
		return signed{}, err
	}
	// The listener removes the headers that Connection names. Without its ID a replay would pass for new.
	if httpguts.HeaderValuesContainsToken(header["Connection"], webhookID) {
		return signed{}, errors.New("the header Connection names " + webhookID)
	}
	timestamp, err := soleHeader(header, webhookTimestamp)
	if err != nil {
		return signed{}, err
	}
	s.timestamp, err = parseTimestamp(timestamp)
	if err != nil {
		return signed{}, err
	}
	return s, checkFresh(s.timestamp)
}

// standardSignatures returns the entries of version v1 as they were written, and passes over the others.
func standardSignatures(list string) ([][]byte, error) {
	var signatures [][]byte
	entries := 0
	for entry := range strings.FieldsSeq(list) {
		entries++
		if entries > maxSignatures {
			return nil, errTooManySignatures
		}
		encoded, isV1 := strings.CutPrefix(entry, webhookVersion)
		if isV1 && len(encoded) == base64.StdEncoding.EncodedLen(sha256.Size) {
			signatures = append(signatures, []byte(entry))
		}
	}
	if len(signatures) == 0 {
		return nil, errors.New("the header " + webhookSignature + " has no signature of version v1")
	}
	return signatures, nil
}

func (h *standardScheme) matches(s signed, body []byte) bool {
	for _, signer := range h.signers {
		expected, err := signer.Sign(s.id, time.Unix(s.timestamp, 0), body)
		if err == nil && isAmong([]byte(expected), s.signatures) {
			return true
		}
	}
	return false
}

// bodyCopies counts those that the library makes: a buffer, a string and that string's bytes.
func (h *standardScheme) bodyCopies() int { return 3 }

func (h *standardScheme) removeSignature(header http.Header) {
	delete(header, webhookSignature)
}
