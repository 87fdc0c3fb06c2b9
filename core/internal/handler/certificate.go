package handler

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/esb/esb/core/internal/certfile"
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/pool"
	"github.com/esb/esb/internal/charset"
	"github.com/esb/esb/sdk"
)

const (
	// maxChain bounds the certificates that a caller sends, and so the work of verifying them.
	maxChain = 8
	// maxVerdicts bounds the chains that one handler remembers.
	maxVerdicts = 4096
	// refusedFor is how long a refusal is remembered. A certificate may only be early.
	refusedFor = 10 * time.Second
)

// clientCertificate lets in a caller whose TLS certificate comes from an authority. The handshake has
// shown only that the caller holds its key, since the services of one port trust different authorities.
type clientCertificate struct {
	roots *x509.CertPool
	// names is nil if any name will do.
	names []string
	// verdicts are by the digest of the chain that was sent. A reload starts without any.
	verdicts *lru.Cache[digest, verdict]
}

// verdict has the caller's name, or else the reason to refuse it.
type verdict struct {
	name, reason string
	until        time.Time
}

func buildClientCertificate(e *element) Handler {
	verdicts, _ := lru.New[digest, verdict](maxVerdicts) // fails only for a size below 1
	h := &clientCertificate{roots: x509.NewCertPool(), verdicts: verdicts}
	ca, given := e.need("ca", "a PEM file with the authorities that sign the callers' certificates")
	if given {
		h.readAuthorities(ca, e.pool)
	}
	names, found := e.property("names").Injected()
	if found && names.Set {
		h.readNames(names)
	}
	return h
}

func (h *clientCertificate) readAuthorities(file config.Value, held *pool.Holder) {
	content, found := file.NamedFile()
	if !found {
		return
	}
	text, err := charset.Decode(content, "")
	if err == nil {
		content = text
	}
	var all []*x509.Certificate
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		authority, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			file.Invalid("%s: certificate %d cannot be read: %v", file.Trimmed(), len(all)+1, err)
			return
		}
		all = append(all, authority)
		h.roots.AddCert(authority)
	}
	authorities := &certfile.File{Certificates: all}
	authorities.Note(held, "client-certificate ca", file)
	switch {
	case len(all) < bytes.Count(content, []byte("-----BEGIN CERTIFICATE-----")):
		file.Invalid("%s has a certificate that is damaged or cut short; save it again", file.Trimmed())
	case len(all) == 0:
		file.Invalid("%s holds no PEM certificate; `openssl x509 -inform der` converts one in DER", file.Trimmed())
	case !slices.ContainsFunc(all, func(c *x509.Certificate) bool { return time.Now().Before(c.NotAfter) }):
		// An error would keep the other services, and the delivery of what is stored, from starting.
		file.Report(sdk.Risk, "every certificate in %s has expired, so no caller can get in; replace the file", file.Trimmed())
	}
}

// readNames splits at commas alone, since a common name may have spaces.
func (h *clientCertificate) readNames(list config.Value) {
	for name := range strings.SplitSeq(list.Raw, ",") {
		name = strings.TrimSpace(name)
		if strings.Contains(name, "*") {
			list.Invalid("names takes no wildcards; list each name, or remove the property to let in all that the authority has signed")
		}
		if name != "" {
			h.names = append(h.names, name)
		}
	}
	if h.names == nil {
		list.Invalid("names is empty; list the callers, or remove the property to let in all that the authority has signed")
	}
}

func (h *clientCertificate) Check(r *Request) *Refusal {
	if r.TLS == nil {
		return &Refusal{Status: http.StatusForbidden, Reason: "the request did not come over TLS"}
	}
	chain := r.TLS.PeerCertificates
	if len(chain) == 0 {
		// The connection may be from before the reload since which its port asks for one.
		return &Refusal{Status: http.StatusForbidden, Reconnect: true, Reason: "the caller sent no certificate"}
	}
	if len(chain) > maxChain {
		return &Refusal{Status: http.StatusForbidden, Reason: fmt.Sprintf("the caller sent more than %d certificates", maxChain)}
	}
	now := time.Now()
	key := digestOfChain(chain)
	v, _ := h.verdicts.Get(key)
	if !now.Before(v.until) {
		v = h.judge(chain, now)
		h.verdicts.Add(key, v)
	}
	if v.reason != "" {
		return &Refusal{Status: http.StatusForbidden, Reason: v.reason}
	}
	r.Caller = v.name
	return nil
}

func digestOfChain(chain []*x509.Certificate) digest {
	hash := sha256.New()
	for _, c := range chain {
		hash.Write(c.Raw)
	}
	return digest(hash.Sum(nil))
}

func (h *clientCertificate) judge(chain []*x509.Certificate, now time.Time) verdict {
	leaf := chain[0]
	refuse := func(why string) verdict {
		return verdict{reason: fmt.Sprintf("the certificate of %.100q is refused: %.300s", leaf.Subject, why), until: now.Add(refusedFor)}
	}
	intermediates := x509.NewCertPool()
	for _, c := range chain[1:] {
		intermediates.AddCert(c)
	}
	verified, err := leaf.Verify(x509.VerifyOptions{
		Roots: h.roots, Intermediates: intermediates, CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	if err != nil {
		return refuse(err.Error())
	}
	name := h.nameOf(leaf)
	if name == "" {
		return refuse("it has no name that the handler takes")
	}
	firstToEnd := slices.MinFunc(verified[0], func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	return verdict{name: name, until: firstToEnd.NotAfter}
}

// nameOf returns the first of the handler's names that a certificate has. If the handler lists none,
// it is the certificate's own first name.
func (h *clientCertificate) nameOf(c *x509.Certificate) string {
	own := namesIn(c)
	if h.names == nil && len(own) > 0 {
		return own[0]
	}
	for _, name := range h.names {
		isHost := slices.ContainsFunc(c.DNSNames, func(host string) bool { return strings.EqualFold(host, name) })
		if isHost || slices.Contains(own, name) {
			return name
		}
	}
	return ""
}

func namesIn(c *x509.Certificate) []string {
	names := slices.Concat([]string{c.Subject.CommonName}, c.DNSNames, c.EmailAddresses)
	for _, uri := range c.URIs {
		names = append(names, uri.String())
	}
	for _, ip := range c.IPAddresses {
		names = append(names, ip.String())
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}
