package admin

import (
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/esb/esb/core/internal/datadir"
	"github.com/esb/esb/internal/adminapi"
)

func startOn(dataDir, token string) http.Handler {
	return handler(Options{Token: token, DataDir: dataDir, Stores: func() []Store { return nil }, Logger: slog.New(slog.DiscardHandler)})
}

func signIn(t *testing.T, h http.Handler) string {
	t.Helper()
	return decode[adminapi.Session](t, ask(h, "POST /sessions")).Token
}

func isSignedIn(h http.Handler, session string) bool {
	return send(h, session, "GET /api/v1/stores", "").Code == http.StatusOK
}

func TestASessionOutlivesARestartUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		h := startOn(dir, testToken)
		kept, ended := signIn(t, h), signIn(t, h)
		if w := send(h, ended, "DELETE /api/v1/sessions/current", ""); w.Code != http.StatusOK {
			t.Fatalf("signing out: %d %s", w.Code, w.Body)
		}
		h = startOn(dir, testToken)
		if !isSignedIn(h, kept) || isSignedIn(h, ended) {
			t.Errorf("after a restart, the kept session holds: %t, and the ended one: %t", isSignedIn(h, kept), isSignedIn(h, ended))
		}
		if isSignedIn(startOn(dir, "another-token"), kept) {
			t.Error("a session outlives its admin token")
		}
		saved, err := os.ReadFile(filepath.Join(dir, datadir.SessionsFile))
		if err != nil || strings.Contains(string(saved), kept) || strings.Contains(string(saved), testToken) {
			t.Errorf("the file has %s, %v", saved, err)
		}
		time.Sleep(consoleSession)
		if isSignedIn(startOn(dir, testToken), kept) {
			t.Error("a restart has made a session last longer")
		}
	})
}

func TestAManagementLoginWritesNothing(t *testing.T) {
	dir := t.TempDir()
	h := startOn(dir, testToken)
	session := decode[struct{ AccessToken string }](t, askAs(h, basic("admin:"+testToken), "GET /management/login")).AccessToken
	if w := send(h, session, "GET /management/logout", ""); w.Code != http.StatusOK || isSignedIn(h, session) {
		t.Errorf("logging out: %d %s", w.Code, w.Body)
	}
	if files, err := os.ReadDir(dir); err != nil || len(files) > 0 {
		t.Errorf("the data directory has %v, %v", files, err)
	}
}

func TestSessionsWorkWhereTheyCannotBeSaved(t *testing.T) {
	h := startOn(filepath.Join(t.TempDir(), "gone"), testToken)
	session := signIn(t, h)
	if w := send(h, session, "DELETE /api/v1/sessions/current", ""); w.Code != http.StatusOK || isSignedIn(h, session) {
		t.Errorf("signing out: %d %s", w.Code, w.Body)
	}
}

func TestTheOldestSessionMakesRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openSessions(testToken, "", nil)
		oldest := s.startConsole().Token
		time.Sleep(time.Second)
		next := s.startConsole().Token
		time.Sleep(time.Second)
		for range maxConsoleSessions - 1 {
			s.startConsole()
		}
		if s.holds(oldest) || !s.holds(next) || len(s.console) != maxConsoleSessions {
			t.Errorf("%d sessions; the oldest holds: %t, and the next: %t", len(s.console), s.holds(oldest), s.holds(next))
		}
	})
}

const sessionsOfVersion1 = `{
  "version": 1,
  "sessions": {
    "e3a3ff87497e7666516984b12378c3139ab832e4fa7695fe06c3e2f31d5e5213": "2100-01-01T00:00:00Z"
  },
  "checksum": "9fc766a9"
}
`

func TestTheSessionsFileKeepsItsFormatAndDamageEndsThem(t *testing.T) {
	for content, holds := range map[string]bool{
		sessionsOfVersion1: true,
		strings.Replace(sessionsOfVersion1, "2100", "2101", 1): false,
		sessionsOfVersion1[:20]:                                false,
	} {
		dir := t.TempDir()
		if err := datadir.WriteFile(dir, datadir.SessionsFile, []byte(content)); err != nil {
			t.Fatal(err)
		}
		if isSignedIn(startOn(dir, testToken), "a-session") != holds {
			t.Errorf("the session holds: %t, with %s", !holds, content)
		}
	}
}
