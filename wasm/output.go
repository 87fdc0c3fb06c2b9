package wasm

import (
	"bytes"
	"context"
	"log/slog"
	"strings"

	"github.com/esb/esb/internal/wasmabi"
)

// What one call can put in the log.
const (
	maxText       = 8 << 10 // a log message, a value, a printed line or an error
	maxAttributes = 64 << 10
	maxRecords    = 100
	maxPrinted    = 16 << 10
)

// output takes what a guest logs and prints during one request to the host's logger.
type output struct {
	logger  *slog.Logger
	records int
	line    []byte
	printed []byte
	dropped int
	// crash is the line in which Go's runtime said why it gave up.
	crash string
}

func (o *output) log(level slog.Level, message, attributes []byte) {
	if !o.logger.Enabled(context.Background(), level) {
		return
	}
	if o.records++; o.records > maxRecords {
		o.dropped++
		return
	}
	var attrs []slog.Attr
	if len(attributes) > maxAttributes {
		attrs, attributes = append(attrs, slog.Int("dropped_attribute_bytes", len(attributes))), nil
	}
	items, err := wasmabi.Split(attributes)
	if err != nil || len(items)%2 != 0 {
		abort("logged attributes that are not a list of names and values")
	}
	for i := 0; i < len(items); i += 2 {
		attrs = append(attrs, slog.String(clip(items[i]), clip(items[i+1])))
	}
	o.logger.LogAttrs(context.Background(), level, clip(string(message[:min(len(message), maxText+1)])), attrs...)
}

// Write takes standard output and standard error.
func (o *output) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		text, ended := bytes.CutSuffix(part, []byte("\n"))
		o.line = append(o.line, text[:min(len(text), maxText+1-len(o.line))]...)
		if ended {
			o.endLine()
		}
	}
	return len(p), nil
}

func (o *output) endLine() {
	// The mark of a cut is how the log knows to mask the start of a secret before it.
	if len(o.line) > maxText {
		o.line = []byte(clip(string(o.line)))
	}
	if o.crash == "" && (bytes.HasPrefix(o.line, []byte("panic: ")) || bytes.HasPrefix(o.line, []byte("fatal error: "))) {
		o.crash = string(o.line)
	}
	if len(o.printed)+len(o.line) < maxPrinted {
		o.printed = append(append(o.printed, o.line...), '\n')
	} else {
		o.dropped++
	}
	o.line = o.line[:0]
}

// flush logs what was printed as one record, which keeps a stack trace together.
func (o *output) flush() {
	if len(o.line) > 0 {
		o.endLine()
	}
	switch text := strings.TrimSpace(string(o.printed)); {
	case o.crash != "":
		o.logger.Error("module crashed", "reason", o.crash, "output", text)
	case text != "":
		o.logger.Info("module printed", "output", text)
	}
	if o.dropped > 0 {
		o.logger.Warn("module logged too much in one call", "dropped_lines", o.dropped)
	}
}

func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "..."
}
