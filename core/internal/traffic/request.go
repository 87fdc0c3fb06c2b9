package traffic

import (
	"context"
	"log/slog"
	"time"

	"github.com/esb/esb/internal/credential"
)

// The access log shows so many bytes of the texts that a caller chooses.
const (
	maxMethod = 32
	maxPath   = 512
	maxCaller = 128
)

// Request is what is known of one caller's request. The metrics, the access log and the trace read it.
type Request struct {
	Began time.Time
	// Address is the connection's, and Caller the name that a handler has found.
	Address, Caller string
	// Path has no query, which may hold a credential under any name.
	Method, Path string
	// Service is nil if none took the request.
	Service *Counts
	// Status is that of the answer. With HungUp, the caller had left before it.
	Status int
	HungUp bool
	// BytesIn and BytesOut count the bodies, as far as they were read and written.
	BytesIn, BytesOut int
	// ID is the message's, if a flow ran. TraceID is set if tracing is on.
	ID, TraceID string
}

// ShownStatus is the status in the metrics, the access log and the trace.
func (r *Request) ShownStatus() int {
	if r.HungUp {
		return StatusHungUp
	}
	return r.Status
}

// Recorder is told of each request once, when it has its answer. A nil one records nothing.
type Recorder struct {
	untaken *Counts
	// accessLog is nil if that is off.
	accessLog slog.Handler
}

// NewRecorder returns a recorder that writes the access log to a handler, unless that is nil.
// The handler must not wait for its reader.
func NewRecorder(accessLog slog.Handler) *Recorder {
	return &Recorder{untaken: &Counts{kind: None, name: string(None)}, accessLog: accessLog}
}

// Untaken counts the requests that no service takes.
func (r *Recorder) Untaken() *Counts { return r.untaken }

// Record counts a request, and logs it. It does not keep the request.
func (r *Recorder) Record(request *Request) {
	if r == nil {
		return
	}
	took := time.Since(request.Began)
	service := request.Service
	if service == nil {
		service = r.untaken
	}
	status := request.ShownStatus()
	service.Observe(Status(status), took)
	if r.accessLog == nil {
		return
	}
	line := slog.NewRecord(request.Began.Add(took), slog.LevelInfo, "request", 0)
	line.AddAttrs(
		slog.String("address", request.Address),
		slog.String("caller", credential.Shorten(request.Caller, maxCaller)),
		slog.String("method", credential.Shorten(request.Method, maxMethod)),
		slog.String("path", credential.Shorten(request.Path, maxPath)),
		slog.String("kind", string(service.kind)),
		slog.String("service", service.name),
		slog.Int("status", status),
		slog.Int("bytes_in", request.BytesIn),
		slog.Int("bytes_out", request.BytesOut),
		slog.Float64("duration_ms", float64(took.Microseconds())/1000),
		slog.String("id", request.ID),
	)
	if request.TraceID != "" {
		line.AddAttrs(slog.String("trace_id", request.TraceID))
	}
	if request.HungUp {
		line.AddAttrs(slog.Int("unsent_status", request.Status))
	}
	// A Logger would ask whether the level is enabled. The access log has a switch of its own.
	_ = r.accessLog.Handle(context.Background(), line) // the log's writer counts what is lost
}
