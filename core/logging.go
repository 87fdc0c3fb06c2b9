package core

import (
	"log/slog"

	"github.com/esb/esb/internal/credential"
)

// MaskLogAttr is a ReplaceAttr for [slog.HandlerOptions] that masks credentials, so that no line
// shows one whether esb or a plugin wrote it.
func MaskLogAttr(_ []string, a slog.Attr) slog.Attr {
	switch a.Value.Kind() {
	case slog.KindString:
		return slog.String(a.Key, credential.MaskValue(a.Key, a.Value.String()))
	case slog.KindAny:
		if err, isError := a.Value.Any().(error); isError {
			return slog.String(a.Key, credential.MaskValue(a.Key, err.Error()))
		}
	}
	return a
}
