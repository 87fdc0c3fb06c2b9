package host

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
)

// maxLine is where a line of a plugin's output is broken.
const maxLine = 1 << 20

// lines is a writer that hands on each line that is not blank.
type lines struct {
	each    func([]byte)
	partial []byte
}

func (l *lines) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		l.partial = append(l.partial, piece...)
		if piece[len(piece)-1] == '\n' || len(l.partial) >= maxLine {
			l.flush()
		}
	}
	return len(p), nil
}

func (l *lines) flush() {
	if line := bytes.TrimSpace(l.partial); len(line) > 0 {
		l.each(line)
	}
	l.partial = l.partial[:0]
}

// output logs what a plugin writes, and remembers the line most likely to explain its end.
type output struct {
	logger *slog.Logger

	mu        sync.Mutex
	crashed   bool
	lastWords string
}

func (o *output) plainLine(line []byte) { o.logger.Info("plugin output", "line", string(line)) }

func (o *output) errorLine(line []byte) {
	if level, message, attrs, ok := parseLog(line); ok {
		o.logger.LogAttrs(context.Background(), level, message, attrs...)
		return
	}
	text, level := string(line), slog.LevelWarn
	o.mu.Lock()
	if !o.crashed {
		o.lastWords = fmt.Sprintf("%.300s", text)
		o.crashed = strings.HasPrefix(text, "panic: ") || strings.HasPrefix(text, "fatal error: ")
	}
	if o.crashed {
		level = slog.LevelError
	}
	o.mu.Unlock()
	o.logger.Log(context.Background(), level, "plugin output", "line", text)
}

// explain adds the plugin's last words to an error.
func (o *output) explain(err error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err == nil || o.lastWords == "" {
		return err
	}
	return fmt.Errorf("%w, after writing %q", err, o.lastWords)
}

// parseLog reads a line of slog's JSON handler.
func parseLog(line []byte) (level slog.Level, message string, attrs []slog.Attr, ok bool) {
	if line[0] != '{' || !json.Valid(line) {
		return 0, "", nil, false
	}
	attrs = parseAttrs(line, 0)
	if len(attrs) > 0 && attrs[0].Key == slog.TimeKey {
		attrs = attrs[1:]
	}
	if len(attrs) < 2 || attrs[0].Key != slog.LevelKey || attrs[1].Key != slog.MessageKey {
		return 0, "", nil, false
	}
	err := level.UnmarshalText([]byte(attrs[0].Value.String()))
	return level, attrs[1].Value.String(), attrs[2:], err == nil
}

// maxGroups is the depth beyond which an object is logged as its text.
const maxGroups = 8

// parseAttrs reads a valid JSON object, keeping the order of its keys.
func parseAttrs(object []byte, depth int) (attrs []slog.Attr) {
	d := json.NewDecoder(bytes.NewReader(object))
	_, _ = d.Token()
	for d.More() {
		key, _ := d.Token()
		var raw json.RawMessage
		if d.Decode(&raw) != nil {
			break
		}
		attrs = append(attrs, slog.Attr{Key: fmt.Sprint(key), Value: parseValue(raw, depth)})
	}
	return attrs
}

func parseValue(raw []byte, depth int) slog.Value {
	if raw[0] == '{' {
		if depth == maxGroups {
			return slog.StringValue(string(raw))
		}
		return slog.GroupValue(parseAttrs(raw, depth+1)...)
	}
	d := json.NewDecoder(bytes.NewReader(raw))
	d.UseNumber()
	var value any
	_ = d.Decode(&value)
	if number, ok := value.(json.Number); ok {
		if n, err := number.Int64(); err == nil {
			return slog.Int64Value(n)
		}
	}
	return slog.AnyValue(value)
}

// lowestLevel spares a plugin from formatting what the host would drop.
func lowestLevel(logger *slog.Logger) slog.Level {
	level := slog.LevelDebug - 4
	for level < slog.LevelError && !logger.Enabled(context.Background(), level) {
		level++
	}
	return level
}
