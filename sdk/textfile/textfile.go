// Package textfile reads the files that people write for esb and its plugins, such as a
// certificate or jndi.properties, however their editor saved them.
package textfile

import (
	"crypto/tls"
	"io"
	"os"

	"github.com/esb/esb/internal/charset"
)

// Read returns a file's text. A byte order mark says what encoding it is in, and is left out.
// A file with no mark is returned as it is.
func Read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(charset.NewReader(f))
}

// ReadKeyPair is [tls.LoadX509KeyPair] for PEM files that may have a byte order mark.
func ReadKeyPair(certFile, keyFile string) (tls.Certificate, error) {
	certificate, err := Read(certFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := Read(keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certificate, key)
}
