package core

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/internal/units"
	"github.com/esb/esb/plugins/host"
)

// maxMaxBody keeps a message within what crosses the boundary to a plugin.
const maxMaxBody = 1 << 30

// ErrSettings is wrapped by the errors of [Start] that other settings would mend.
var ErrSettings = errors.New("bad setting")

// Settings are a server's own settings, each named after its flag.
type Settings struct {
	// Config lists files, archives and folder trees of Synapse XML. With Watch, a change reloads them.
	Config  []string
	Watch   bool
	Plugins host.Options
	Data    string
	// HTTP, HTTPS and Admin are addresses to listen on. An empty one opens no listener.
	HTTP, HTTPS, Admin string
	TLSCert, TLSKey    string
	// AdminTLSCert and AdminTLSKey put the admin listener on TLS.
	AdminTLSCert, AdminTLSKey string
	// Proxy is the URL of the proxy for backends, or "env". Empty stands for none.
	Proxy string
	// CAFile holds authorities that backends are trusted by, besides the system's.
	CAFile  string
	Secrets SecretPaths
	// AdminToken replaces the token in the data directory.
	AdminToken string
	MaxBody    int64
	// MaxMemory is 0 for its default.
	MaxMemory         int64
	AllowDestinations []string
	// TrackFor is how long messages' events are kept, and 0 for no tracking. TrackSize bounds them on disk.
	TrackFor  time.Duration
	TrackSize int64
	Logger    *slog.Logger
	// AccessLog gives Logger a line for each request, whatever its level.
	AccessLog bool
	// LostLogLines, if set, counts the lines that Logger could not write.
	LostLogLines func() int64
	// Report, if set, is given the findings of each load of the files.
	Report func([]Finding)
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
	if err := s.checkMemory(); err != nil {
		return err
	}
	if s.TrackFor > 0 && s.TrackSize < MinTrackSize {
		return badSetting("--track-size must be at least %s", units.Size(MinTrackSize))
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
