package core

import (
	"fmt"
	"log/slog"

	"github.com/esb/esb/internal/credential"
)

// minMaskedKey keeps a short secret such as "store" from renaming one of esb's own keys.
const minMaskedKey = 16

// MaskLogAttr is a ReplaceAttr for [slog.HandlerOptions] that masks credentials, so that no line
// shows one whether esb or a plugin wrote it.
func MaskLogAttr(_ []string, a slog.Attr) slog.Attr {
	// A plugin chooses its own keys.
	if len(a.Key) >= minMaskedKey {
		a.Key = credential.MaskSecrets(a.Key)
	}
	switch a.Value.Kind() {
	case slog.KindString:
		return slog.String(a.Key, credential.MaskValue(a.Key, a.Value.String()))
	case slog.KindAny:
		if err, isError := a.Value.Any().(error); isError {
			return slog.String(a.Key, credential.MaskValue(a.Key, err.Error()))
		}
		return maskStructure(a)
	}
	return a
}

// maskStructure turns a list, a map or a struct into text if a secret is in it, and else leaves it be.
func maskStructure(a slog.Attr) slog.Attr {
	if !credential.HasSecrets() {
		return a
	}
	var text string
	switch value := a.Value.Any().(type) {
	case slog.Level:
		return a
	case []byte:
		text = string(value)
	default:
		text = fmt.Sprintf("%+v", value)
	}
	if credential.MaskSecrets(text) == text {
		return a
	}
	return slog.String(a.Key, credential.MaskValue(a.Key, text))
}
