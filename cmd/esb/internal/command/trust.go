package command

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"

	"github.com/esb/esb/sdk/textfile"
)

// clientTLS trusts the system's authorities, those in --ca-file, and the server's own certificate.
func (s settings) clientTLS(host string) (*tls.Config, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	authorities, err := s.certificates(caFile)
	if err != nil {
		return nil, err
	}
	for _, authority := range authorities {
		roots.AddCert(authority)
	}
	chain, err := s.certificates(adminCert)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	if len(chain) == 0 {
		return config, nil
	}
	own := chain[0]
	roots.AddCert(own)
	// On the server's machine, commands dial the address that it listens on, which a certificate seldom names.
	switch {
	case own.VerifyHostname(host) == nil:
	case len(own.DNSNames) > 0:
		config.ServerName = own.DNSNames[0]
	case len(own.IPAddresses) > 0:
		config.ServerName = own.IPAddresses[0].String()
	}
	return config, nil
}

// certificates reads the PEM file that a setting names, if it names one.
func (s settings) certificates(file *setting) ([]*x509.Certificate, error) {
	if s.text(file) == "" {
		return nil, nil
	}
	text, err := textfile.Read(s.text(file))
	if err != nil {
		return nil, s.bad(file, err.Error())
	}
	var all []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		// The file may hold the key too.
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			all = append(all, certificate)
		}
	}
	if len(all) == 0 {
		return nil, s.bad(file, "it holds no PEM certificate")
	}
	return all, nil
}
