// Package pemfiles is the TLS parameters that all brokers' stores take.
package pemfiles

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"github.com/esb/esb/sdk"
	"github.com/esb/esb/sdk/textfile"
)

// Params declares the files.
var Params = []sdk.Param{
	{Name: "tls.ca.file", Type: sdk.Path, Help: "a PEM file of the authorities to trust, in place of the system's"},
	{Name: "tls.cert.file", Type: sdk.Path, Help: "a PEM file with the client's certificate"},
	{Name: "tls.key.file", Type: sdk.Path, Help: "a PEM file with the client's key"},
}

// Files is the values of [Params].
type Files struct{ CA, Cert, Key string }

// Of picks the files from a store's parameters.
func Of(p sdk.Params) Files { return Files{p["tls.ca.file"], p["tls.cert.file"], p["tls.key.file"]} }

// Load reads the files.
func (f Files) Load() (*tls.Config, error) {
	c := &tls.Config{MinVersion: tls.VersionTLS12}
	if f.CA != "" {
		pem, err := textfile.Read(f.CA)
		if err != nil {
			return nil, fmt.Errorf("tls.ca.file: %w", err)
		}
		c.RootCAs = x509.NewCertPool()
		found := c.RootCAs.AppendCertsFromPEM(pem)
		if !found {
			return nil, fmt.Errorf("tls.ca.file: %s holds no PEM certificate", f.CA)
		}
	}
	if f.Cert != "" || f.Key != "" {
		pair, err := textfile.ReadKeyPair(f.Cert, f.Key)
		if err != nil {
			return nil, fmt.Errorf("tls.cert.file and tls.key.file: %w", err)
		}
		c.Certificates = []tls.Certificate{pair}
	}
	return c, nil
}
