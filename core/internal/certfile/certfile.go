// Package certfile reads the certificates and keys that a configuration names, and lists those
// certificates for the warnings of expiry. No finding quotes a file's content.
package certfile

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"
	"time"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/pool"
	"github.com/esb/esb/sdk"
)

// File is the certificates in one file.
type File struct {
	// Source says where the configuration names the file, such as "tls ca=partner.pem".
	Source       string
	Certificates []*x509.Certificate
}

// Roots returns a pool that trusts the file's certificates alone.
func (f *File) Roots() *x509.CertPool {
	roots := x509.NewCertPool()
	for _, c := range f.Certificates {
		roots.AddCert(c)
	}
	return roots
}

// Fingerprint covers the certificates, and not the file's name.
func (f *File) Fingerprint() config.Fingerprint {
	var all []any
	for _, c := range f.Certificates {
		all = append(all, string(c.Raw))
	}
	return config.FingerprintOf(all...)
}

// Note has [Held] list the file for a configuration. Where is what names it, such as "tls ca".
func (f *File) Note(held *pool.Holder, where string, name config.Value) {
	f.Source = where + "=" + name.Trimmed()
	_, _ = pool.Get(held, config.FingerprintOf(f.Source, f.Fingerprint()), func() (*File, error) { return f, nil })
}

// Held lists the files that were noted for a configuration.
func Held(held *pool.Holder) []*File { return pool.All[*File](held) }

// Authorities reads a file of certificates to trust. It returns nil after reporting why there are none.
func Authorities(name config.Value) *File {
	blocks := readBlocks(name)
	if blocks == nil {
		return nil
	}
	f := &File{}
	for _, block := range blocks {
		if block.Type != "CERTIFICATE" {
			continue
		}
		parsed, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			// A bundle may hold authorities too old for Go to parse.
			name.Report(sdk.Ignored, "a certificate in %s cannot be read, and is not trusted: %v", name.Trimmed(), err)
			continue
		}
		f.Certificates = append(f.Certificates, parsed)
	}
	if len(f.Certificates) == 0 {
		name.Invalid("%s holds no certificate that can be read; give a PEM file with BEGIN CERTIFICATE", name.Trimmed())
		return nil
	}
	return f
}

// KeyPair reads a certificate chain and its key, which may be in one file. It returns nil after
// reporting why they cannot be used.
func KeyPair(certName, keyName config.Value) (*tls.Certificate, *File) {
	chain, chainPEM := readChain(certName)
	keyPEM := readKey(keyName)
	if chain == nil || keyPEM == nil {
		return nil, nil
	}
	pair, err := tls.X509KeyPair(chainPEM, keyPEM)
	if err != nil {
		// The error of a damaged key may describe its bytes, so it is not shown.
		problem := "is damaged, or is no RSA, ECDSA or Ed25519 key"
		if strings.Contains(err.Error(), "does not match") {
			problem = fmt.Sprintf("does not match the first certificate in %s; put its own certificate first, and then the chain", certName.Trimmed())
		}
		keyName.Invalid("the key in %s %s", keyName.Trimmed(), problem)
		return nil, nil
	}
	warnOfDates(certName, chain.Certificates[0])
	return &pair, chain
}

// warnOfDates gives no error, since one partner's certificate must not keep the server from starting.
func warnOfDates(name config.Value, c *x509.Certificate) {
	now := time.Now()
	switch {
	case now.After(c.NotAfter):
		name.Report(sdk.Risk, "the certificate in %s expired on %s, so a backend will refuse it; replace the file",
			name.Trimmed(), c.NotAfter.UTC().Format(time.RFC3339))
	case now.Before(c.NotBefore):
		name.Report(sdk.Risk, "the certificate in %s is not valid until %s, so a backend will refuse it before then",
			name.Trimmed(), c.NotBefore.UTC().Format(time.RFC3339))
	}
}

func readChain(name config.Value) (chain *File, chainPEM []byte) {
	blocks := readBlocks(name)
	if blocks == nil {
		return nil, nil
	}
	chain = &File{}
	for _, block := range blocks {
		if block.Type != "CERTIFICATE" {
			continue
		}
		parsed, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			name.Invalid("certificate %d in %s cannot be read: %v", len(chain.Certificates)+1, name.Trimmed(), err)
			return nil, nil
		}
		chain.Certificates = append(chain.Certificates, parsed)
		chainPEM = append(chainPEM, pem.EncodeToMemory(block)...)
	}
	if chainPEM == nil {
		name.Invalid("%s holds no certificate; give a PEM file with BEGIN CERTIFICATE", name.Trimmed())
		return nil, nil
	}
	return chain, chainPEM
}

func readKey(name config.Value) []byte {
	blocks := readBlocks(name)
	if blocks == nil {
		return nil
	}
	for _, block := range blocks {
		if block.Type == "ENCRYPTED PRIVATE KEY" || strings.Contains(block.Headers["Proc-Type"], "ENCRYPTED") {
			name.Invalid("the key in %s is encrypted; remove its passphrase with: openssl pkey -in FILE -out key.pem", name.Trimmed())
			return nil
		}
		if strings.HasSuffix(block.Type, "PRIVATE KEY") {
			return pem.EncodeToMemory(block)
		}
	}
	name.Invalid("%s holds no private key; give a PEM file with BEGIN PRIVATE KEY", name.Trimmed())
	return nil
}
