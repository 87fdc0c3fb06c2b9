package tracing

import (
	"context"
	"log/slog"
	"regexp"
	"strconv"
	"sync/atomic"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// queue is the SDK's batch processor with a count of what it loses. The SDK tells nobody of a span that
// finds it full, so this refuses such a span first.
type queue struct {
	sdktrace.SpanProcessor
	size   int64
	logger *slog.Logger
	// abandon ends the export in progress, and fails all later ones.
	abandon context.CancelFunc

	// waiting counts the spans that have ended and are in no export yet, and sending those that are in one.
	waiting, sending atomic.Int64
	// overflowed counts the spans that were refused and are not in the log yet.
	overflowed     atomic.Int64
	exported, lost atomic.Int64
}

func newQueue(exporter sdktrace.SpanExporter, options sdktrace.BatchSpanProcessorOptions, logger *slog.Logger) *queue {
	// The log limits the lines about one library.
	q := &queue{size: int64(options.MaxQueueSize), logger: logger.With("library", "opentelemetry")}
	counting := &countingExporter{SpanExporter: exporter, queue: q}
	counting.wanted, q.abandon = context.WithCancel(context.Background())
	q.SpanProcessor = sdktrace.NewBatchSpanProcessor(counting, func(o *sdktrace.BatchSpanProcessorOptions) { *o = options })
	return q
}

// OnEnd runs on a message's goroutine, so it never waits.
func (q *queue) OnEnd(span sdktrace.ReadOnlySpan) {
	if q.waiting.Add(1) > q.size {
		q.waiting.Add(-1)
		q.lost.Add(1)
		q.overflowed.Add(1)
		return
	}
	q.SpanProcessor.OnEnd(span)
}

func (q *queue) Shutdown(ctx context.Context) error {
	defer q.abandon()
	err := q.SpanProcessor.Shutdown(ctx)
	if left := q.waiting.Load() + q.sending.Load(); left > 0 {
		q.logger.Warn("spans are lost, since the collector did not take them before the stop", "spans", left)
	}
	return err
}

// countingExporter tells a queue how each export has ended.
type countingExporter struct {
	sdktrace.SpanExporter
	queue *queue
	// wanted ends when a stop has run out of time.
	wanted context.Context
}

// ExportSpans logs an error and returns none, since the SDK would give it to a global handler.
func (e *countingExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	if e.wanted.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.wanted, cancel)()

	q := e.queue
	count := int64(len(spans))
	q.sending.Store(count)
	q.waiting.Add(-count)
	err := e.SpanExporter.ExportSpans(ctx, spans)
	q.sending.Store(0)
	if e.wanted.Err() != nil {
		return nil
	}

	lost := lostBy(err, count)
	if err != nil {
		q.logger.Warn("the collector did not take all spans", "lost", lost, "error", shown(err.Error()))
	}
	if overflowed := q.overflowed.Swap(0); overflowed > 0 {
		q.logger.Warn("spans came faster than the collector took them; sample fewer, or raise OTEL_BSP_MAX_QUEUE_SIZE", "lost", overflowed)
	}
	q.lost.Add(lost)
	q.exported.Add(count - lost)
	return nil
}

// partlyRejected matches the exporters' error for a partial success, whose type is private to them.
var partlyRejected = regexp.MustCompile(`(?s)OTLP partial success: .*\((\d+) spans rejected\)$`)

// lostBy returns how many of an export's spans its error is about.
func lostBy(err error, count int64) int64 {
	if err == nil {
		return 0
	}
	match := partlyRejected.FindStringSubmatch(err.Error())
	if match == nil {
		return count
	}
	rejected, _ := strconv.ParseInt(match[1], 10, 64) // Too many digits give the largest number.
	return min(rejected, count)
}
