package handler_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/esb/esb/core/internal/bustest"
)

// userLine is as htpasswd -B writes it.
func userLine(t *testing.T, name, password string) string {
	t.Helper()
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	if err != nil {
		t.Fatal(err)
	}
	return name + ":" + strings.Replace(string(hash), "$2a$", "$2y$", 1)
}

func basicAuth(credentials string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}

func TestBasicLetsInOnlyAUserWithItsOwnPassword(t *testing.T) {
	users := "\ufeff" + userLine(t, "ann", "pass:wörd") + " \r\n# left\r\n" + userLine(t, "bob", "of-bob") + ":a comment\r\n"
	bus := bustest.Start(t, guarded(handlerXML("basic", "users", writeFile(t, users))))
	right := basicAuth("ann:pass:wörd")
	for range 2 {
		got := bus.Post("text/plain", "hello", "Authorization", right)
		if got.Status != http.StatusAccepted {
			t.Fatalf("got %+v", got)
		}
	}
	for _, headers := range [][]string{
		{},
		{"Authorization", basicAuth("ann:of-bob")},
		{"Authorization", basicAuth("bob:pass:wörd")},
		{"Authorization", basicAuth("ann:")},
		{"Authorization", basicAuth(":")},
		{"Authorization", basicAuth("of-bob:bob")},
		{"Authorization", "Basic !"},
		{"Authorization", "Bearer of-bob"},
		{"Authorization", right, "Authorization", right},
	} {
		got := bus.Post("text/plain", "hello", headers...)
		if got.Status != http.StatusUnauthorized || got.Body != "unauthorized\n" || !strings.HasPrefix(got.Header.Get("WWW-Authenticate"), "Basic ") {
			t.Errorf("%q: %+v", headers, got)
		}
	}
	stored := bus.Stored("S")
	if len(stored) != 2 || storedCaller(stored[1]) != "ann" || strings.Contains(fmt.Sprint(stored[1]), "Basic") {
		t.Errorf("stored %+v", stored)
	}
	if strings.Contains(bus.Log(), "of-bob") || strings.Contains(bus.Log(), "wörd") {
		t.Errorf("the log is %s", bus.Log())
	}
}
