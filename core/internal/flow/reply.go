package flow

import (
	"net/http"
	"strconv"
	"time"
)

// RetryAfter is the wait that the reply asks for, or 0.
func (r *Reply) RetryAfter() time.Duration {
	asked := r.Header.Get("Retry-After")
	seconds, err := strconv.ParseUint(asked, 10, 31)
	if err == nil {
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(asked)
	if err != nil {
		return 0
	}
	// A date is by the backend's clock, which may differ from ours.
	now, err := http.ParseTime(r.Header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(until.Sub(now), 0)
}
