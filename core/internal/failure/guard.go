package failure

import (
	"fmt"
	"log/slog"
	"runtime/debug"

	"github.com/esb/esb/core/internal/lograte"
)

// Guard turns a panic into an error, so that one message cannot end the server. The zero value is
// ready, and may be used concurrently.
type Guard struct {
	limiter lograte.Limiter
}

// Run returns the error of work, or else one that tells of its panic. A panic is a bug, so its stack
// is logged, with a limit since the message that caused it is tried again.
func (g *Guard) Run(log *slog.Logger, work func() error) (err error) {
	defer func() {
		cause := recover()
		if cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			g.limiter.Error(log, "recovered from a panic", "error", err, "stack", string(debug.Stack()))
		}
	}()
	return work()
}
