package handler

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/internal/budget"
)

const (
	// maxSignatures bounds the entries of one header. A sender has one for each of its secrets.
	maxSignatures = 10
	// timestampTolerance is how far a signed time may be from esb's, either way.
	timestampTolerance = 5 * time.Minute
)

var errTooManySignatures = fmt.Errorf("the header has more than %d signatures", maxSignatures)

// signature lets in a request whose body was signed with a shared secret.
type signature struct {
	scheme scheme
}

// scheme is one sender's way to sign. Its errors are for the log, and quote nothing of a request.
type scheme interface {
	// addSecret returns an error if the scheme's secrets have another form.
	addSecret(secret string) error
	// read checks all that can be checked without the body.
	read(http.Header) (signed, error)
	// matches reports whether any of the signatures was made with any of the secrets.
	matches(s signed, body []byte) bool
	// bodyCopies is how many times the body's size matches needs in memory.
	bodyCopies() int
	// removeSignature leaves the other headers, since a store may know a repeat by them.
	removeSignature(http.Header)
}

// signed is what the headers of a request claim.
type signed struct {
	id        string
	timestamp int64
	// signatures are in the form that the scheme compares.
	signatures [][]byte
}

func buildSignature(e *element) Handler {
	h := &signature{scheme: buildScheme(e)}
	secret, given := e.need("secret", "the secret that the sender signs with")
	if given {
		h.addSecret(secret)
	}
	previous := e.property("previous.secret")
	if previous.Set {
		h.addSecret(previous)
	}
	return h
}

func buildScheme(e *element) scheme {
	written := e.needText("scheme", "standard-webhooks, github, stripe or hmac")
	name := written.OneOf("", "standard-webhooks", "github", "stripe", "hmac")
	if name == "hmac" {
		return buildHMAC(e)
	}
	for _, property := range []string{"header", "algorithm", "encoding", "prefix"} {
		value := e.property(property)
		if value.Set && name != "" {
			value.Invalid("%s does not apply to the scheme %s; remove it, or use the scheme hmac", property, name)
		}
	}
	switch name {
	case "standard-webhooks":
		return &standardScheme{}
	case "stripe":
		return &stripeScheme{}
	default:
		// If the name was wrong, that has been reported, and the secrets are still checked.
		return newGitHubScheme()
	}
}

func (h *signature) addSecret(written config.Value) {
	secret, found := written.Secret()
	if !found {
		return
	}
	err := h.scheme.addSecret(secret.Trimmed())
	if err != nil {
		written.Invalid("%s %v", written.Name, err)
	}
}

func (h *signature) Check(r *Request) *Refusal {
	claimed, err := h.scheme.read(r.Header)
	if err != nil {
		return refuseSignature(err.Error())
	}
	body, err := r.ReadBody()
	if err != nil {
		return refuseSignature("the body cannot be read")
	}
	copies := int64(h.scheme.bodyCopies()) * int64(len(body))
	if copies > 0 {
		err = r.Memory.Take(copies)
		if err != nil {
			return refuseForMemory(err)
		}
		defer r.Memory.Give(copies)
	}
	if !h.scheme.matches(claimed, body) {
		return refuseSignature("no signature matches the body; the sender may have another secret")
	}
	h.scheme.removeSignature(r.Header)
	return nil
}

func refuseSignature(reason string) *Refusal {
	return &Refusal{Status: http.StatusUnauthorized, Challenge: `Signature realm="esb"`, Reason: reason}
}

func refuseForMemory(err error) *Refusal {
	if errors.Is(err, budget.ErrBusy) {
		return &Refusal{Status: http.StatusServiceUnavailable, RetryAfter: time.Second, Reason: err.Error()}
	}
	return &Refusal{Status: http.StatusRequestEntityTooLarge, Reason: err.Error()}
}

// soleHeader returns the value of a header that must be there once. The name is in canonical form.
func soleHeader(header http.Header, name string) (string, error) {
	values := header[name]
	if len(values) > 1 {
		return "", fmt.Errorf("the header %s is repeated", name)
	}
	if len(values) == 0 || values[0] == "" {
		return "", fmt.Errorf("the header %s is missing", name)
	}
	return values[0], nil
}

// parseTimestamp reads a time in seconds since 1970.
func parseTimestamp(text string) (int64, error) {
	seconds, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return 0, errors.New("the timestamp is no whole number")
	}
	return seconds, nil
}

func checkFresh(timestamp int64) error {
	now := time.Now()
	if timestamp < now.Add(-timestampTolerance).Unix() {
		return errors.New("the timestamp is missing or too old; the request may be a replay, or a clock is wrong")
	}
	if timestamp > now.Add(timestampTolerance).Unix() {
		return errors.New("the timestamp is in the future; it is not in seconds, or a clock is wrong")
	}
	return nil
}
