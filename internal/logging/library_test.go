package logging

import (
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"
)

// It uses the real net/http, since only the wording of its line tells that apart.
func TestABackendsStrayBytesStayOutOfTheLog(t *testing.T) {
	var out text
	before := slog.Default()
	SetDefault(slog.New(slog.NewTextHandler(&out, nil)))
	t.Cleanup(func() {
		slog.SetDefault(before)
		log.SetOutput(os.Stderr)
	})
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 204 No Content\r\n\r\ncard 4111")
		_, _ = io.Copy(io.Discard, conn)
	}))
	defer backend.Close()
	reply, err := backend.Client().Get(backend.URL)
	if err != nil {
		t.Fatal(err)
	}
	reply.Body.Close()
	for deadline := time.Now().Add(time.Minute); out.String() == "" && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	if got := out.String(); !strings.Contains(got, "no request asked for") || strings.Contains(got, "4111") {
		t.Errorf("logged %q", got)
	}
}
