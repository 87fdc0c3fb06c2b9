package endpoint

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
)

// The alerts of TLS that have a usual cause (RFC 5246, section 7.2, and RFC 8446, section 6).
const (
	alertHandshakeFailure     tls.AlertError = 40
	alertProtocolVersion      tls.AlertError = 70
	alertInsufficientSecurity tls.AlertError = 71
	alertNoRenegotiation      tls.AlertError = 100
	alertCertificateRequired  tls.AlertError = 116
)

// handshakeError is the failure of a TLS handshake with a backend.
type handshakeError struct{ cause error }

func (e *handshakeError) Error() string { return "TLS handshake: " + e.cause.Error() }
func (e *handshakeError) Unwrap() error { return e.cause }

// tlsHint names the likely cause of a TLS error and the way out, or returns "". Java accepts several
// things that Go does not, so these are often backends that WSO2 could reach.
func tlsHint(err error) string {
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	name, misnamed := errors.AsType[x509.HostnameError](err)
	_, inHandshake := errors.AsType[*handshakeError](err)
	switch {
	case untrusted:
		return "pass its authority's certificate with --ca-file"
	case misnamed && len(name.Certificate.DNSNames)+len(name.Certificate.IPAddresses) == 0:
		return "the backend's certificate names its host only in the Common Name (CN), which esb does not accept; reissue it with a subjectAltName"
	case isAlert(err, alertNoRenegotiation):
		return "the backend asked for TLS renegotiation, which esb does not do; a server usually does so to ask for a client certificate on some paths"
	case isAlert(err, alertProtocolVersion):
		return "the backend must offer TLS 1.2 or later"
	case isAlert(err, alertCertificateRequired):
		return "the backend wants a client certificate"
	case isAlert(err, alertHandshakeFailure), isAlert(err, alertInsufficientSecurity):
		return "the backend may offer only RSA key exchange or other ciphers that esb does not use, or want a client certificate; enable an ECDHE cipher suite there"
	case inHandshake && isHangUp(err):
		return "the backend hung up, as some do that offer only RSA key exchange or no TLS 1.2; it needs an ECDHE cipher suite"
	}
	return ""
}

// isAlert compares texts, since crypto/tls gives its alerts an exported type only over QUIC.
func isAlert(err error, alert tls.AlertError) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Err != nil && op.Err.Error() == alert.Error()
}
