package endpoint

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/esb/esb/core/internal/certfile"
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/endpoint/oauth"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/pool"
)

var errNotHTTPS = errors.New("<tls> needs an https:// address, and this one is http://; change the address, or remove <tls>")

// identity is an endpoint's <tls>. It lives in the pool, so the endpoints with the same certificates
// share its connections, across reloads too, and no other endpoint does.
type identity struct {
	// roots is nil for the server's authorities, and certificate is nil for none.
	roots       *x509.CertPool
	certificate *tls.Certificate
	// authorities are the certificates in roots.
	authorities []*x509.Certificate

	mu         sync.Mutex
	transports map[way]*Transport
}

// way tells an identity's transports apart.
type way struct {
	// server is the server's transport. There are two while a reload changes --ca-file.
	server *Transport
	// toIssuer has the server's authorities trusted beside the identity's.
	toIssuer bool
}

// buildIdentity builds the <tls> inside an <http>, an <address> or a <wsdl>. It returns nil if there is none.
func (b Builder) buildIdentity(parent *config.Element) *identity {
	e := parent.Child("tls")
	if e == nil {
		return nil
	}
	ca, cert, key := e.Attr("ca"), e.Attr("cert"), e.Attr("key")
	id := &identity{transports: map[way]*Transport{}}
	var trusted, offered config.Fingerprint
	if ca.Set {
		if authorities := certfile.Authorities(ca); authorities != nil {
			authorities.Note(b.Pool, "tls ca", ca)
			id.roots = authorities.Roots()
			id.authorities = authorities.Certificates
			trusted = authorities.Fingerprint()
		}
	}
	switch {
	case cert.Set != key.Set:
		e.Invalid("cert and key go together in <tls>; give both, with the same file if it holds both")
	case cert.Set:
		var chain *certfile.File
		id.certificate, chain = certfile.KeyPair(cert, key)
		if chain != nil {
			chain.Note(b.Pool, "tls cert", cert)
			offered = chain.Fingerprint() // Only one key matches it.
		}
	case !ca.Set:
		e.Invalid(`<tls> needs ca="FILE", or cert="FILE" and key="FILE", or all three`)
	}
	id, _ = pool.Get(b.Pool, config.FingerprintOf(trusted, offered), func() (*identity, error) { return id, nil })
	return id
}

// over returns the identity's transport, which has the proxy and the limit on open files of the server's.
func (id *identity) over(w way) *Transport {
	id.mu.Lock()
	defer id.mu.Unlock()
	own := id.transports[w]
	if own != nil {
		return own
	}
	for old, itsOwn := range id.transports {
		if old.server.isClosed() {
			_ = itsOwn.Close()
			delete(id.transports, old)
		}
	}
	profile := w.server.profile
	profile.identity = id
	if w.toIssuer {
		profile.issuerRoots = id.rootsBeside(profile.Roots)
	}
	own = NewTransport(w.server.dialer, profile)
	id.transports[w] = own
	return own
}

// rootsBeside returns the identity's authorities together with the server's, which are nil for the system's.
func (id *identity) rootsBeside(servers *x509.CertPool) *x509.CertPool {
	if servers == nil {
		var err error
		servers, err = x509.SystemCertPool()
		if err != nil {
			return id.roots
		}
	}
	both := servers.Clone()
	for _, c := range id.authorities {
		both.AddCert(c)
	}
	return both
}

// Close closes the idle connections, once no configuration has the identity.
func (id *identity) Close() error {
	id.mu.Lock()
	defer id.mu.Unlock()
	for _, own := range id.transports {
		_ = own.Close()
	}
	return nil
}

// transport returns the way out for the endpoint's requests in a flow.
func (l *leaf) transport(env *flow.Env) http.RoundTripper {
	if l.identity == nil {
		return env.Transport
	}
	return l.identity.over(way{server: env.Transport.(*Transport)})
}

// issuerTransport returns the way out for the endpoint's token requests. A private backend often has
// a public issuer, so <tls ca> shuts out other authorities only on the backend's own host and port.
func (l *leaf) issuerTransport(env *flow.Env, grant *oauth.Grant, backend *url.URL) http.RoundTripper {
	if l.identity == nil || l.identity.roots == nil || isSameServer(grant.Issuer(), backend.Host) {
		return l.transport(env)
	}
	return l.identity.over(way{server: env.Transport.(*Transport), toIssuer: true})
}

// isSameServer compares the hosts and ports of two https:// addresses.
func isSameServer(a, b string) bool {
	return strings.EqualFold(strings.TrimSuffix(a, ":443"), strings.TrimSuffix(b, ":443"))
}

// checkScheme refuses an address that would leave the endpoint's <tls> unused.
func (l *leaf) checkScheme(target *url.URL) error {
	if l.identity != nil && target.Scheme != "https" {
		return errNotHTTPS
	}
	return nil
}

// checkURL checks an address as far as it is known at load. It returns nil for one that is no URL.
func (l *leaf) checkURL(at config.Value, text string) *url.URL {
	target := checkURL(at, text)
	if target == nil {
		return nil
	}
	err := l.checkScheme(target)
	if err != nil {
		at.Invalid("%v", err)
	}
	return target
}
