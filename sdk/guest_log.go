//go:build wasip1

package sdk

import (
	"context"
	"log/slog"
	"slices"

	"github.com/esb/esb/internal/wasmabi"
)

//go:wasmimport esb log
func hostLog(level int32, message, attributes string)

//go:wasmimport esb log_enabled
func hostLogEnabled(level int32) int32

func init() { slog.SetDefault(slog.New(guestLog{})) }

// guestLog hands records to esb's logger, with each attribute as text under its dotted name.
type guestLog struct {
	prefix string
	attrs  []byte
}

func (guestLog) Enabled(_ context.Context, level slog.Level) bool {
	return hostLogEnabled(int32(level)) != 0
}

func (h guestLog) Handle(_ context.Context, r slog.Record) error {
	list := slices.Clip(h.attrs)
	for a := range r.Attrs {
		list = appendAttr(list, h.prefix, a)
	}
	hostLog(int32(r.Level), r.Message, asString(list))
	return nil
}

func (h guestLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.attrs = slices.Clip(h.attrs)
	for _, a := range attrs {
		h.attrs = appendAttr(h.attrs, h.prefix, a)
	}
	return h
}

func (h guestLog) WithGroup(name string) slog.Handler {
	h.prefix += name + "."
	return h
}

func appendAttr(list []byte, prefix string, a slog.Attr) []byte {
	value := a.Value.Resolve()
	if value.Kind() != slog.KindGroup {
		if a.Key == "" {
			return list
		}
		return wasmabi.Append(list, prefix+a.Key, value.String())
	}
	if a.Key != "" {
		prefix += a.Key + "."
	}
	for _, member := range value.Group() {
		list = appendAttr(list, prefix, member)
	}
	return list
}
