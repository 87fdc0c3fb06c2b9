package core

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/internal/units"
	"github.com/esb/esb/plugins"
	"github.com/esb/esb/sdk/textfile"
)

// maxMaxBody keeps a message within what crosses the boundary to a plugin.
const maxMaxBody = 1 << 30

// ErrSettings is wrapped by the errors of [Start] that other settings would mend.
var ErrSettings = errors.New("bad setting")

// Settings are a server's own settings, each named after its flag.
type Settings struct {
	Data string
	// HTTP, HTTPS and Admin are addresses to listen on. An empty one opens no listener.
	HTTP, HTTPS, Admin string
	TLSCert, TLSKey    string
	// AdminTLSCert and AdminTLSKey put the admin listener on TLS.
	AdminTLSCert, AdminTLSKey string
	// CAFile holds authorities that backends are trusted by, besides the system's.
	CAFile string
	// AdminToken replaces the token in the data directory.
	AdminToken        string
	MaxBody           int64
	AllowDestinations []string
	Logger            *slog.Logger
	// WithPlugins, if set, lends a deployment the plugins as they are now. Use returns as
	// [Server.Reload] does. Without it, a deployment has the plugins of the running configuration.
	WithPlugins func(use func(*plugins.Host) (retired <-chan struct{}, err error)) error
}

// AdminToken reads the token that the first start wrote to a data directory.
func AdminToken(dataDir string) (string, error) { return datadir.ReadToken(dataDir) }

func badSetting(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrSettings, fmt.Errorf(format, args...))
}

func (s Settings) check() error {
	if s.MaxBody < 1 || s.MaxBody > maxMaxBody {
		return badSetting("--max-body must be from 1 byte to %s", units.Size(maxMaxBody))
	}
	if s.Data == "" {
		return badSetting("--data needs a directory")
	}
	for flag, address := range map[string]string{"--http": s.HTTP, "--https": s.HTTPS, "--admin": s.Admin} {
		if address == "" {
			continue
		}
		_, port, err := net.SplitHostPort(address)
		if err == nil {
			_, err = net.LookupPort("tcp", port)
		}
		if err != nil {
			return badSetting("%s is %q; write a host and a port, such as 127.0.0.1:8280", flag, address)
		}
	}
	return nil
}

// serverTLS returns nil if there is no HTTPS listener.
func (s Settings) serverTLS() (*tls.Config, error) {
	switch {
	case s.HTTPS == "" && s.TLSCert == "" && s.TLSKey == "":
		return nil, nil
	case s.HTTPS == "" || s.TLSCert == "" || s.TLSKey == "":
		return nil, badSetting("--https, --tls-cert and --tls-key go together; give all three")
	}
	return loadTLS(s.TLSCert, s.TLSKey, "--tls-cert and --tls-key")
}

// adminTLS returns nil if the admin listener is plain.
func (s Settings) adminTLS() (*tls.Config, error) {
	const flags = "--admin-tls-cert and --admin-tls-key"
	switch {
	case s.AdminTLSCert == "" && s.AdminTLSKey == "":
		return nil, nil
	case s.AdminTLSCert == "" || s.AdminTLSKey == "":
		return nil, badSetting("%s go together; give both", flags)
	}
	return loadTLS(s.AdminTLSCert, s.AdminTLSKey, flags)
}

func loadTLS(certFile, keyFile, flags string) (*tls.Config, error) {
	certificate, err := textfile.ReadKeyPair(certFile, keyFile)
	if err != nil {
		return nil, badSetting("%s: %w", flags, err)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}, nil
}

// roots returns nil for the system's alone.
func (s Settings) roots() (*x509.CertPool, error) {
	if s.CAFile == "" {
		return nil, nil
	}
	pem, err := textfile.Read(s.CAFile)
	if err != nil {
		return nil, badSetting("--ca-file: %w", err)
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	found := pool.AppendCertsFromPEM(pem)
	if !found {
		return nil, badSetting("--ca-file %s holds no PEM certificate", s.CAFile)
	}
	return pool, nil
}
