package flow

import (
	"fmt"
	"log/slog"
	"runtime/debug"
)

// Guard returns the error of work, or else one that tells of its panic, so that one message cannot
// end the server. A panic is a bug, so its stack is logged.
func Guard(log *slog.Logger, work func() error) (err error) {
	defer func() {
		cause := recover()
		if cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			log.Error("recovered from a panic", "code", CodeGeneral, "error", err, "stack", string(debug.Stack()))
		}
	}()
	return work()
}
