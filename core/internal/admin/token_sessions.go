package admin

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/internal/adminapi"
)

const (
	consoleSession = 12 * time.Hour
	// managementSession is as long as WSO2's.
	managementSession = time.Hour
	// These are reached by a script that logs in for each call. The oldest session then ends.
	maxConsoleSessions    = 1000
	maxManagementSessions = 10_000

	sessionsVersion = 1
)

// sessions are tokens that stand for the admin token, so that it need not be in a link or a browser.
// Only digests are kept and compared, so neither a comparison nor the file gives away a token. They
// are keyed with the admin token, so under another one no session is found.
type sessions struct {
	adminToken string
	// dataDir keeps the console's sessions across a restart, unless it is empty. Those of the
	// management API stay in memory, since a script may log in for each call.
	dataDir string
	logger  *slog.Logger

	// saving is held while the file is written, and is taken before mu.
	saving sync.Mutex

	mu                  sync.Mutex
	console, management expiries
}

// expiries says when each session ends, by its digest.
type expiries map[string]time.Time

// sessionsFile is a stored format.
type sessionsFile struct {
	Version  int      `json:"version"`
	Sessions expiries `json:"sessions"`
}

// openSessions starts with none if the file cannot be read, which costs an operator only a sign-in.
func openSessions(adminToken, dataDir string, logger *slog.Logger) *sessions {
	s := &sessions{adminToken: adminToken, dataDir: dataDir, logger: logger, console: expiries{}, management: expiries{}}
	if dataDir == "" {
		return s
	}
	saved, err := readSessions(s.path())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		logger.Warn("the saved console sessions cannot be read, so all have ended", "file", s.path(), "error", err)
	}
	maps.Copy(s.console, saved)
	return s
}

func readSessions(path string) (expiries, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var file sessionsFile
	checked, err := datadir.UnmarshalChecked(data, &file)
	if err != nil || !checked || file.Version != sessionsVersion {
		return nil, errors.New("it is damaged, or from a later release")
	}
	return file.Sessions, nil
}

func (s *sessions) path() string { return filepath.Join(s.dataDir, datadir.SessionsFile) }

func (s *sessions) digest(token string) string {
	mac := hmac.New(sha256.New, []byte(s.adminToken))
	mac.Write([]byte(token))
	return hex.EncodeToString(mac.Sum(nil))
}

// startConsole works on a full disk too, which is when an operator needs the console.
func (s *sessions) startConsole() adminapi.Session {
	session := s.start(s.console, consoleSession, maxConsoleSessions)
	if err := s.save(); err != nil {
		s.logger.Warn("a console session was not saved, so a restart would end it", "error", err)
	}
	return session
}

func (s *sessions) startManagement() adminapi.Session {
	return s.start(s.management, managementSession, maxManagementSessions)
}

func (s *sessions) start(in expiries, length time.Duration, most int) adminapi.Session {
	session := adminapi.Session{Token: rand.Text(), ExpiresAt: time.Now().Add(length).UTC()}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(in) >= most {
		in.dropExpired()
	}
	if len(in) >= most {
		in.dropOldest()
	}
	in[s.digest(session.Token)] = session.ExpiresAt
	return session
}

func (e expiries) dropExpired() {
	now := time.Now()
	maps.DeleteFunc(e, func(_ string, at time.Time) bool { return !now.Before(at) })
}

func (e expiries) dropOldest() {
	var oldest string
	for digest, at := range e {
		if oldest == "" || at.Before(e[oldest]) {
			oldest = digest
		}
	}
	delete(e, oldest)
}

func (s *sessions) holds(token string) bool {
	digest := s.digest(token)
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	return now.Before(s.console[digest]) || now.Before(s.management[digest])
}

// end returns nil once no restart can bring the session back.
func (s *sessions) end(token string) error {
	digest := s.digest(token)
	s.mu.Lock()
	_, wasSaved := s.console[digest]
	delete(s.console, digest)
	delete(s.management, digest)
	s.mu.Unlock()
	if !wasSaved {
		return nil
	}
	notSaved := s.save()
	if notSaved == nil {
		return nil
	}
	// A full disk still lets a file be removed. The other sessions then end at a restart.
	if err := os.Remove(s.path()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return refuse(http.StatusInternalServerError, "the session has ended, but a restart would bring it back: %v", notSaved)
	}
	s.logger.Warn("the console sessions were not saved, so a restart would end them", "error", notSaved)
	return nil
}

func (s *sessions) save() error {
	if s.dataDir == "" {
		return nil
	}
	s.saving.Lock()
	defer s.saving.Unlock()
	s.mu.Lock()
	s.console.dropExpired()
	file := sessionsFile{Version: sessionsVersion, Sessions: maps.Clone(s.console)}
	s.mu.Unlock()
	data, err := datadir.MarshalChecked(file)
	if err != nil {
		return err
	}
	return datadir.WriteFile(s.dataDir, datadir.SessionsFile, data)
}
