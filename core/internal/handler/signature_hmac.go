package handler

import (
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"hash"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

var hmacAlgorithms = map[string]func() hash.Hash{
	"sha1":   sha1.New,
	"sha256": sha256.New,
	"sha384": sha512.New384,
	"sha512": sha512.New,
}

// hmacSecrets are secrets whose own bytes are the keys.
type hmacSecrets struct {
	keys [][]byte
}

func (h *hmacSecrets) addSecret(secret string) error {
	h.keys = append(h.keys, []byte(secret))
	return nil
}

func (h *hmacSecrets) bodyCopies() int { return 0 }

// anyMatches reports whether one of the signatures is a key's HMAC of the parts, one after the other.
func (h *hmacSecrets) anyMatches(algorithm func() hash.Hash, signatures [][]byte, parts ...[]byte) bool {
	for _, key := range h.keys {
		mac := hmac.New(algorithm, key)
		for _, part := range parts {
			mac.Write(part)
		}
		if isAmong(mac.Sum(nil), signatures) {
			return true
		}
	}
	return false
}

// isAmong compares in constant time, so a caller cannot tell how much of a wrong signature was right.
func isAmong(expected []byte, signatures [][]byte) bool {
	for _, sent := range signatures {
		if hmac.Equal(expected, sent) {
			return true
		}
	}
	return false
}

// hmacScheme is an HMAC of the body alone, in one header.
type hmacScheme struct {
	hmacSecrets
	header    string
	prefix    string
	algorithm func() hash.Hash
	// size is the length of a decoded signature.
	size   int
	decode func(string) ([]byte, error)
	// olderHeader has a second signature, which is not checked but is made with the same secret.
	olderHeader string
}

func newGitHubScheme() *hmacScheme {
	return &hmacScheme{
		header:      "X-Hub-Signature-256",
		prefix:      "sha256=",
		algorithm:   sha256.New,
		size:        sha256.Size,
		decode:      hex.DecodeString,
		olderHeader: "X-Hub-Signature",
	}
}

func buildHMAC(e *element) *hmacScheme {
	h := &hmacScheme{decode: hex.DecodeString}
	header := e.needText("header", "the name of the header that has the signature")
	h.header = http.CanonicalHeaderKey(header.Trimmed())
	if !header.Empty() && !httpguts.ValidHeaderFieldName(h.header) {
		header.Invalid("header is %q; write the name of an HTTP header, such as X-Signature", header.Trimmed())
	}
	algorithm, _ := e.property("algorithm").Injected()
	h.algorithm = hmacAlgorithms[algorithm.OneOf("sha256", "sha256", "sha384", "sha512", "sha1")]
	h.size = h.algorithm().Size()
	encoding, _ := e.property("encoding").Injected()
	if encoding.OneOf("hex", "hex", "base64") == "base64" {
		h.decode = decodeBase64
	}
	prefix, _ := e.property("prefix").Injected()
	h.prefix = prefix.Trimmed()
	return h
}

// decodeBase64 takes either alphabet, with or without padding.
func decodeBase64(text string) ([]byte, error) {
	text = strings.TrimRight(text, "=")
	if strings.ContainsAny(text, "-_") {
		return base64.RawURLEncoding.DecodeString(text)
	}
	return base64.RawStdEncoding.DecodeString(text)
}

// read takes signatures with commas between them, each after the prefix.
func (h *hmacScheme) read(header http.Header) (signed, error) {
	rest, err := soleHeader(header, h.header)
	if err != nil {
		return signed{}, err
	}
	var s signed
	for range maxSignatures {
		// The prefix is cut first, since it may hold a comma.
		entries, hasPrefix := strings.CutPrefix(strings.TrimSpace(rest), h.prefix)
		if !hasPrefix {
			return signed{}, errors.New("the signature lacks its prefix")
		}
		var entry string
		entry, rest, _ = strings.Cut(entries, ",")
		decoded, err := h.decode(strings.TrimSpace(entry))
		if err != nil || len(decoded) != h.size {
			return signed{}, errors.New("the signature is not of the expected encoding and algorithm")
		}
		s.signatures = append(s.signatures, decoded)
		if rest == "" {
			return s, nil
		}
	}
	return signed{}, errTooManySignatures
}

func (h *hmacScheme) matches(s signed, body []byte) bool {
	return h.anyMatches(h.algorithm, s.signatures, body)
}

func (h *hmacScheme) removeSignature(header http.Header) {
	delete(header, h.header)
	delete(header, h.olderHeader)
}
