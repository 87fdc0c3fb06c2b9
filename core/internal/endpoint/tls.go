package endpoint

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"golang.org/x/net/http2"
)

// The alerts of TLS that have a usual cause (RFC 5246, section 7.2, and RFC 8446, section 6).
const (
	alertHandshakeFailure       tls.AlertError = 40
	alertBadCertificate         tls.AlertError = 42
	alertUnsupportedCertificate tls.AlertError = 43
	alertCertificateRevoked     tls.AlertError = 44
	alertCertificateExpired     tls.AlertError = 45
	alertCertificateUnknown     tls.AlertError = 46
	alertUnknownCA              tls.AlertError = 48
	alertAccessDenied           tls.AlertError = 49
	alertProtocolVersion        tls.AlertError = 70
	alertInsufficientSecurity   tls.AlertError = 71
	alertNoRenegotiation        tls.AlertError = 100
	alertCertificateRequired    tls.AlertError = 116
)

// certificateAlerts are those with which a backend refuses a client certificate, or the lack of one.
var certificateAlerts = []tls.AlertError{
	alertBadCertificate, alertUnsupportedCertificate, alertCertificateRevoked, alertCertificateExpired,
	alertCertificateUnknown, alertUnknownCA, alertAccessDenied, alertCertificateRequired,
}

// tlsConfig returns the settings for the connection that an exchange dials.
func (p Profile) tlsConfig(x *exchange, protocols []string) *tls.Config {
	config := &tls.Config{RootCAs: cmp.Or(p.issuerRoots, p.Roots), MinVersion: tls.VersionTLS12, NextProtos: protocols}
	if p.hasOwnRoots() {
		config.RootCAs = p.identity.roots
	}
	// Given Certificates, crypto/tls would offer none to a backend that does not list its issuer.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		x.askedForCertificate.Store(true)
		return cmp.Or(p.clientCertificate(), &tls.Certificate{}), nil
	}
	return config
}

// hasOwnRoots reports whether only the authorities of an endpoint's <tls ca> are trusted.
func (p Profile) hasOwnRoots() bool {
	return p.identity != nil && p.identity.roots != nil && p.issuerRoots == nil
}

func (p Profile) clientCertificate() *tls.Certificate {
	if p.identity == nil {
		return nil
	}
	return p.identity.certificate
}

// refusedTLS is an error of TLS that has kept the request from the backend, and its likely cause.
type refusedTLS struct {
	cause error
	hint  string
}

func (e *refusedTLS) Error() string { return e.cause.Error() + "; " + e.hint }
func (e *refusedTLS) Unwrap() error { return e.cause }

// withHint adds the likely cause to an error of TLS.
func (x *exchange) withHint(err error) error {
	_, atProxy := errors.AsType[*proxyError](err)
	if atProxy || x.request.URL.Scheme != "https" {
		return err
	}
	profile := x.transport.profile
	asked := x.askedForCertificate.Load()
	hint := profile.tlsHint(err, asked)
	if hint != "" {
		return &refusedTLS{err, hint}
	}
	// In TLS 1.3 the refusal follows the handshake, and a reset of the connection may overtake it.
	// Nothing then proves that the backend lacks the request, so this is no refusedTLS.
	_, spokeHTTP2 := errors.AsType[http2.StreamError](err)
	if asked && !spokeHTTP2 {
		return fmt.Errorf("%w; the cause may be that %s", err, profile.certificateHint())
	}
	return err
}

// certificateHint is for a backend that has asked for a client certificate, and is not content.
func (p Profile) certificateHint() string {
	offered := p.clientCertificate()
	switch {
	case offered == nil:
		return `the backend wants a client certificate; give the endpoint <tls cert="FILE" key="FILE"/>`
	case offered.Leaf != nil && time.Now().After(offered.Leaf.NotAfter):
		return "the client certificate in <tls cert> has expired; replace its file, and reload"
	}
	return "the backend refused the client certificate in <tls cert>; it must trust the issuer, and the file must hold any intermediate certificates"
}

// handshakeError is the failure of a TLS handshake with a backend or a proxy.
type handshakeError struct{ cause error }

func (e *handshakeError) Error() string { return "TLS handshake: " + e.cause.Error() }
func (e *handshakeError) Unwrap() error { return e.cause }

// tlsHint names the likely cause of a TLS error and the way out, or returns "". Java accepts several
// things that Go does not, so these are often backends that WSO2 could reach.
func (p Profile) tlsHint(err error, askedForCertificate bool) string {
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	name, misnamed := errors.AsType[x509.HostnameError](err)
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	_, inHandshake := errors.AsType[*handshakeError](err)
	switch {
	case untrusted && p.hasOwnRoots():
		return "this endpoint trusts only the file in <tls ca>; add the authority's certificate to it"
	case untrusted:
		return `name its authority's certificate in the endpoint's <tls ca="FILE"/>, or for all backends with --ca-file`
	case isInvalid && invalid.Reason == x509.Expired:
		return "the backend's certificate, or that of its authority, must be renewed, unless this machine's clock is wrong"
	case misnamed && len(name.Certificate.DNSNames)+len(name.Certificate.IPAddresses) == 0:
		return "the backend's certificate names its host only in the Common Name (CN), which esb does not accept; reissue it with a subjectAltName"
	case isAlert(err, alertNoRenegotiation):
		return "the backend asked for TLS renegotiation, which esb does not do; a server usually does so to ask for a client certificate on some paths"
	case isAlert(err, alertProtocolVersion):
		return "the backend must offer TLS 1.2 or later"
	case isAlert(err, certificateAlerts...), askedForCertificate && inHandshake && (isAlert(err, alertHandshakeFailure) || isHangUp(err)):
		return p.certificateHint()
	case isAlert(err, alertHandshakeFailure, alertInsufficientSecurity):
		return "the backend may offer only RSA key exchange or other ciphers that esb does not use; enable an ECDHE cipher suite there"
	case inHandshake && isHangUp(err):
		return "the backend hung up, as some do that offer only RSA key exchange or no TLS 1.2; it needs an ECDHE cipher suite"
	}
	return ""
}

// isAlert compares texts, since crypto/tls gives its alerts an exported type only over QUIC.
func isAlert(err error, alerts ...tls.AlertError) bool {
	op, ok := errors.AsType[*net.OpError](err)
	if !ok || op.Err == nil {
		return false
	}
	return slices.ContainsFunc(alerts, func(alert tls.AlertError) bool { return op.Err.Error() == alert.Error() })
}
