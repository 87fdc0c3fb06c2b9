package handler

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/esb/esb/internal/credential"
)

const (
	defaultKeyHeader = "X-Api-Key"
	digestPrefix     = "sha256:"
)

type digest = [sha256.Size]byte

// apiKey lets in a caller who sends one of a file's keys.
type apiKey struct {
	header string
	// callers has the names by their keys' digests. The time that a look-up takes can tell at most
	// something of a digest, which is no step towards its key.
	callers map[digest]string
}

func buildAPIKey(e *element) Handler {
	h := &apiKey{header: defaultKeyHeader, callers: map[digest]string{}}
	header, found := e.property("header").Injected()
	if found && header.Set {
		h.header = http.CanonicalHeaderKey(header.Trimmed())
		if !httpguts.ValidHeaderFieldName(h.header) {
			header.Invalid("header is %q; write the name of an HTTP header, such as %s", header.Trimmed(), defaultKeyHeader)
		}
	}
	keys, given := e.need("keys", "a file with a line NAME=KEY for each caller")
	if given {
		readEntries(keys, "NAME=KEY", h.add)
	}
	return h
}

// add takes a line of the file. A name may have several keys, as it does while one replaces another.
func (h *apiKey) add(line string) error {
	name, key, _ := strings.Cut(line, "=")
	name = strings.TrimSpace(name)
	key = strings.TrimSpace(key)
	// What looks like a name before nothing but "=" is a bare key in base64.
	if name == "" || strings.Trim(key, "=") == "" {
		return errors.New("write NAME=KEY or NAME=sha256:HEX")
	}
	sum, err := digestOf(key)
	if err != nil {
		return err
	}
	_, taken := h.callers[sum]
	if taken {
		return errors.New("an earlier line has the same key; give each caller its own")
	}
	h.callers[sum] = name
	return checkName(name)
}

func digestOf(key string) (digest, error) {
	if !strings.HasPrefix(strings.ToLower(key), digestPrefix) {
		if !httpguts.ValidHeaderFieldValue(key) {
			return digest{}, errors.New("the key has a control character, which no header can carry")
		}
		if len(key) > 1 && strings.ContainsAny(key[:1], `"'`) && key[0] == key[len(key)-1] {
			return digest{}, errors.New("the key is in quotes; remove them")
		}
		credential.RememberKey(key)
		return sha256.Sum256([]byte(key)), nil
	}
	sum, err := hex.DecodeString(strings.TrimSpace(key[len(digestPrefix):]))
	if err != nil || len(sum) != sha256.Size {
		return digest{}, fmt.Errorf("%s must be followed by %d hexadecimal digits", digestPrefix, 2*sha256.Size)
	}
	if digest(sum) == sha256.Sum256(nil) {
		return digest{}, errors.New("this is the digest of an empty key")
	}
	return digest(sum), nil
}

func (h *apiKey) credentialHeader() string { return h.header }

func (h *apiKey) Check(r *Request) *Refusal {
	key, err := soleHeader(r.Header, h.header)
	if err != nil {
		return h.refuse(err.Error())
	}
	name, known := h.callers[sha256.Sum256([]byte(key))]
	if !known {
		return h.refuse("the key is not known")
	}
	delete(r.Header, h.header)
	r.Caller = name
	return nil
}

func (h *apiKey) refuse(reason string) *Refusal {
	return &Refusal{Status: http.StatusUnauthorized, Challenge: `ApiKey realm="esb"`, Reason: reason}
}
