package core

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"slices"
	"time"

	"github.com/esb/esb/core/internal/admin"
	"github.com/esb/esb/core/internal/certfile"
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/endpoint"
	"github.com/esb/esb/core/internal/pool"
	"github.com/esb/esb/sdk/textfile"
)

const (
	// expiryNotice is how long before its end a certificate is warned of. One with a short life is
	// renewed later than that, so it is warned of in the last quarter of its life.
	expiryNotice = 14 * 24 * time.Hour
	// expiryCheck is how often the warnings are given again.
	expiryCheck = time.Hour
)

// tlsFiles is what the files of the TLS flags held at one reading.
type tlsFiles struct {
	// server and admin are nil without their flags.
	server, admin *tls.Certificate
	// roots is nil for the system's alone. rootsPEM is the content of --ca-file.
	roots    *x509.CertPool
	rootsPEM []byte
	// all lists the certificates in the files, and in those that the configuration names.
	all []certificate
}

type certificate struct {
	*x509.Certificate
	flag string
}

// tlsPaths lists the files that readTLS reads.
func (s Settings) tlsPaths() []string {
	paths := []string{s.TLSCert, s.TLSKey, s.AdminTLSCert, s.AdminTLSKey, s.CAFile}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

func (s Settings) readTLS() (*tlsFiles, error) {
	f := &tlsFiles{}
	var serverErr, adminErr error
	switch {
	case s.HTTPS == "" && s.TLSCert == "" && s.TLSKey == "":
	case s.HTTPS == "" || s.TLSCert == "" || s.TLSKey == "":
		serverErr = badSetting("--https, --tls-cert and --tls-key go together; give all three")
	default:
		f.server, serverErr = f.readPair(s.TLSCert, s.TLSKey, "--tls-cert", "--tls-key")
	}
	switch {
	case s.AdminTLSCert == "" && s.AdminTLSKey == "":
	case s.AdminTLSCert == "" || s.AdminTLSKey == "":
		adminErr = badSetting("--admin-tls-cert and --admin-tls-key go together; give both")
	default:
		f.admin, adminErr = f.readPair(s.AdminTLSCert, s.AdminTLSKey, "--admin-tls-cert", "--admin-tls-key")
	}
	return f, errors.Join(serverErr, adminErr, f.readRoots(s.CAFile))
}

func (f *tlsFiles) readPair(certFile, keyFile, certFlag, keyFlag string) (*tls.Certificate, error) {
	pair, err := textfile.ReadKeyPair(certFile, keyFile)
	if err != nil {
		return nil, badSetting("%s and %s: %w", certFlag, keyFlag, err)
	}
	for i, der := range pair.Certificate {
		parsed, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, badSetting("%s: certificate %d of the chain: %w", certFlag, i+1, err)
		}
		f.all = append(f.all, certificate{parsed, certFlag})
	}
	return &pair, nil
}

func (f *tlsFiles) readRoots(path string) error {
	if path == "" {
		return nil
	}
	var err error
	f.rootsPEM, err = textfile.Read(path)
	if err != nil {
		return badSetting("--ca-file: %w", err)
	}
	f.roots, err = x509.SystemCertPool()
	if err != nil {
		return err
	}
	before := len(f.all)
	for block, rest := pem.Decode(f.rootsPEM); block != nil; block, rest = pem.Decode(rest) {
		// A bundle may hold other things, and authorities too old for Go to parse.
		parsed, err := x509.ParseCertificate(block.Bytes)
		if block.Type == "CERTIFICATE" && err == nil {
			f.roots.AddCert(parsed)
			f.all = append(f.all, certificate{parsed, "--ca-file"})
		}
	}
	if len(f.all) == before {
		return badSetting("--ca-file %s holds no PEM certificate", path)
	}
	return nil
}

// expiries says when each certificate ends. Of several with one flag and subject, as during the
// change of an authority, only the one that lasts longest counts.
func (f *tlsFiles) expiries(now time.Time) []admin.Certificate {
	var list []admin.Certificate
	for _, c := range f.all {
		notice := min(expiryNotice, c.NotAfter.Sub(c.NotBefore)/4)
		entry := admin.Certificate{Flag: c.flag, Subject: c.name(), NotAfter: c.NotAfter, Expiring: c.NotAfter.Sub(now) < notice}
		i := slices.IndexFunc(list, func(other admin.Certificate) bool { return other.Flag == entry.Flag && other.Subject == entry.Subject })
		switch {
		case i < 0:
			list = append(list, entry)
		case entry.NotAfter.After(list[i].NotAfter):
			list[i] = entry
		}
	}
	return list
}

// name is the subject, which a server's certificate may leave empty.
func (c certificate) name() string {
	subject := c.Subject.String()
	if subject == "" && len(c.DNSNames) > 0 {
		return c.DNSNames[0]
	}
	return subject
}

// prepareTLS reads the files again for a generation. Its connections to backends are those of the
// running one, unless the authorities have changed.
func (r *Runner) prepareTLS(next *generation) error {
	files, err := r.settings.readTLS()
	if err != nil {
		return err
	}
	for _, named := range certfile.Held(next.held) {
		for _, c := range named.Certificates {
			files.all = append(files.all, certificate{c, named.Source})
		}
	}
	next.tls = files
	next.transport, err = pool.Get(next.held, config.FingerprintOf(string(files.rootsPEM)), func() (*endpoint.Transport, error) {
		return endpoint.NewTransport(r.limits.backends, endpoint.Profile{Roots: files.roots, Proxy: r.proxy}), nil
	})
	return err
}

// listenerTLS returns the settings of a listener that always offers the latest certificate, or nil
// if pick finds none.
func (r *Runner) listenerTLS(pick func(*tlsFiles) *tls.Certificate) *tls.Config {
	if pick(r.tls.Load()) == nil {
		return nil
	}
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return pick(r.tls.Load()), nil },
	}
}

func (r *Runner) listCertificates() []admin.Certificate { return r.tls.Load().expiries(time.Now()) }

func (r *Runner) warnOfExpiries() {
	for _, c := range r.listCertificates() {
		attrs := []any{"flag", c.Flag, "subject", c.Subject, "until", c.NotAfter.UTC().Format(time.RFC3339)}
		if time.Now().After(c.NotAfter) {
			r.logger.Warn("a certificate has expired; replace its file, and reload", attrs...)
		} else if c.Expiring {
			r.logger.Warn("a certificate is about to expire; replace its file, and reload", attrs...)
		}
	}
}

// watchExpiries warns as time passes, until the runner stops.
func (r *Runner) watchExpiries() {
	ticks := time.Tick(expiryCheck)
	for {
		select {
		case <-ticks:
			r.warnOfExpiries()
		case <-r.running.Done():
			return
		}
	}
}
