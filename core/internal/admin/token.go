package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
	"time"
)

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
	return a.sessions.startConsole(), nil
}

func (a *api) endSession(r *http.Request) (any, error) {
	return struct{}{}, a.sessions.end(bearer(r))
}
