package logging

import (
	"log"
	"log/slog"
	"strings"
)

// strayReply begins the line in which net/http quotes what a backend sent beyond its reply.
const strayReply = "Unsolicited response received on idle HTTP channel"

// SetDefault has what libraries log by themselves go to a logger, so that it has the same format.
func SetDefault(logger *slog.Logger) {
	slog.SetDefault(logger)
	limited, _ := LimitRepeats(logger)
	log.SetOutput(libraryLines{limited})
}

// libraryLines takes the lines of the standard library's package log.
type libraryLines struct{ logger *slog.Logger }

func (l libraryLines) Write(line []byte) (int, error) {
	text := strings.TrimSpace(string(line))
	if strings.HasPrefix(text, strayReply) {
		// The quoted bytes are a body, which may hold anything.
		l.logger.Warn("a backend sent bytes that no request asked for, so its connection was closed", "library", "net/http")
	} else {
		l.logger.Info(text)
	}
	return len(line), nil
}
