package listener

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/esb/esb/core/internal/traffic"
)

func TestARequestThatPanicsIsRecorded(t *testing.T) {
	var log bytes.Buffer
	recorder := traffic.NewRecorder(slog.NewTextHandler(&log, nil))
	port := &Port{logger: slog.New(slog.DiscardHandler)}
	returned := port.call(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer startRecording(recorder, w, r).end()
		panic("a bug")
	}), httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/a", nil))
	if returned || strings.Count(log.String(), " status=500 ") != 1 {
		t.Errorf("the handler returned: %v, and the log is %q", returned, &log)
	}
}
