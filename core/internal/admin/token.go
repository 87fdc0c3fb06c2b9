package admin

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/esb/esb/internal/adminapi"
)

const (
	consoleSession = 12 * time.Hour
	// managementSession is as long as WSO2's.
	managementSession = time.Hour
	// maxSessions is reached by a script that logs in for each call. The oldest then ends.
	maxSessions = 10_000
)

type digest = [sha256.Size]byte

// sessions are tokens that stand for the admin token, so that it need not be in a link or a browser.
// Only digests are kept and compared, so no comparison gives away a token or its length.
type sessions struct {
	mu      sync.Mutex
	expires map[digest]time.Time
}

func (s *sessions) start(length time.Duration) adminapi.Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.expires == nil {
		s.expires = map[digest]time.Time{}
	}
	if len(s.expires) >= maxSessions {
		first := time.Now().Add(consoleSession)
		for _, at := range s.expires {
			if at.Before(first) {
				first = at
			}
		}
		maps.DeleteFunc(s.expires, func(_ digest, at time.Time) bool { return !at.After(first) || time.Now().After(at) })
	}
	session := adminapi.Session{Token: rand.Text(), ExpiresAt: time.Now().Add(length).UTC()}
	s.expires[sha256.Sum256([]byte(session.Token))] = session.ExpiresAt
	return session
}

func (s *sessions) holds(token string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Now().Before(s.expires[sha256.Sum256([]byte(token))])
}

func (s *sessions) end(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.expires, sha256.Sum256([]byte(token)))
}

func bearer(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

func (a *api) isAdminToken(given string) bool {
	got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(a.Token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1 && a.Token != ""
}

func (a *api) requireToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if token := bearer(r); !a.isAdminToken(token) && !a.sessions.holds(token) {
			w.Header().Set("WWW-Authenticate", `Bearer realm="esb"`)
			fail(w, refuse(http.StatusUnauthorized, "send the admin token in the header Authorization: Bearer TOKEN"))
			return
		}
		r.Body = http.MaxBytesReader(w, r.Body, maxRequest)
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(uploadTimeout))
		next.ServeHTTP(w, r)
	})
}

func (a *api) startSession(r *http.Request) (any, error) {
	if !a.isAdminToken(bearer(r)) {
		return nil, refuse(http.StatusForbidden, "only the admin token itself starts a session")
	}
	return a.sessions.start(consoleSession), nil
}

func (a *api) endSession(r *http.Request) (any, error) {
	a.sessions.end(bearer(r))
	return struct{}{}, nil
}
