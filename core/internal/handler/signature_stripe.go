package handler

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"strconv"
	"strings"
)

const stripeHeader = "Stripe-Signature"

// stripeScheme is an HMAC of "TIMESTAMP.BODY", sent as "t=TIMESTAMP,v1=HEX,v1=HEX".
type stripeScheme struct {
	hmacSecrets
}

func (h *stripeScheme) read(header http.Header) (signed, error) {
	value, err := soleHeader(header, stripeHeader)
	if err != nil {
		return signed{}, err
	}
	// One of the entries is the timestamp, so there is a comma for each signature.
	if strings.Count(value, ",") > maxSignatures {
		return signed{}, errTooManySignatures
	}
	var s signed
	for entry := range strings.SplitSeq(value, ",") {
		if strings.Count(entry, "=") != 1 {
			return signed{}, errors.New("the header " + stripeHeader + " is malformed")
		}
		// As in Stripe's library, the last timestamp counts, and what is no v1 signature is passed over.
		name, text, _ := strings.Cut(entry, "=")
		switch name {
		case "t":
			s.timestamp, err = parseTimestamp(text)
			if err != nil {
				return signed{}, err
			}
		case "v1":
			decoded, err := hex.DecodeString(text)
			if err == nil && len(decoded) == sha256.Size {
				s.signatures = append(s.signatures, decoded)
			}
		}
	}
	if len(s.signatures) == 0 {
		return signed{}, errors.New("the header " + stripeHeader + " has no signature of version v1")
	}
	return s, checkFresh(s.timestamp)
}

func (h *stripeScheme) matches(s signed, body []byte) bool {
	start := strconv.FormatInt(s.timestamp, 10) + "."
	return h.anyMatches(sha256.New, s.signatures, []byte(start), body)
}

func (h *stripeScheme) removeSignature(header http.Header) {
	delete(header, stripeHeader)
}
