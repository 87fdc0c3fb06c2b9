package listener

import (
	"bytes"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/esb/esb/core/internal/traffic"
)

// recording is a request's ResponseWriter, and its record for the metrics, the access log and the trace.
type recording struct {
	http.ResponseWriter
	traffic.Request
	request *http.Request
	// recorder is nil once it has been told.
	recorder *traffic.Recorder
}

// recordings saves each request an allocation.
var recordings = sync.Pool{New: func() any { return new(recording) }}

// startRecording returns the writer to answer through. Its end must be called.
func startRecording(recorder *traffic.Recorder, w http.ResponseWriter, r *http.Request) *recording {
	rec := recordings.Get().(*recording)
	rec.ResponseWriter = w
	rec.Request = traffic.Request{Began: time.Now(), Address: r.RemoteAddr, Method: r.Method, Path: r.URL.Path}
	rec.request = r
	rec.recorder = recorder
	return rec
}

// Unwrap serves [http.ResponseController].
func (rec *recording) Unwrap() http.ResponseWriter { return rec.ResponseWriter }

func (rec *recording) WriteHeader(status int) {
	rec.ResponseWriter.WriteHeader(status)
	rec.Status = status
	rec.HungUp = rec.request.Context().Err() != nil
}

func (rec *recording) Write(body []byte) (int, error) {
	if rec.Status == 0 {
		rec.WriteHeader(http.StatusOK)
	}
	n, err := rec.ResponseWriter.Write(body)
	// net/http takes the body of an answer to HEAD, and sends none of it.
	if rec.Method != http.MethodHead {
		rec.BytesOut += n
	}
	return n, err
}

// answered records the request, unless that has been done. A flow may go on long after its answer.
func (rec *recording) answered() {
	rec.recorder.Record(&rec.Request)
	rec.recorder = nil
}

// end is deferred, so that a request that panics is recorded too.
func (rec *recording) end() {
	if rec.Status == 0 {
		rec.Status = http.StatusInternalServerError
		rec.answered()
		return // A branch of the flow may still hold the writer, so no other request gets it.
	}
	rec.answered()
	*rec = recording{}
	recordings.Put(rec)
}

// recordOwnAnswer is given what is about to be written, and records the request if it reached no handler.
// net/http answers by itself what it cannot parse, and does not say what the method and the path were.
func (c *connection) recordOwnAnswer(answer []byte) {
	const statusAt = len("HTTP/1.1 ")
	if c.handled.Load() || !bytes.HasPrefix(answer, []byte("HTTP/1.")) || len(answer) < statusAt+3 {
		return
	}
	status, err := strconv.Atoi(string(answer[statusAt : statusAt+3]))
	if err != nil || status == http.StatusContinue {
		return
	}
	c.handled.Store(true)
	_, body, _ := bytes.Cut(answer, []byte("\r\n\r\n"))
	c.port.Recorder.Record(&traffic.Request{Began: time.Now(), Address: c.RemoteAddr().String(), Status: status, BytesOut: len(body)})
}
