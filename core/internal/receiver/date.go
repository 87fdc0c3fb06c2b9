package receiver

import (
	"net/http"
	"sync/atomic"
	"time"
)

type formattedSecond struct {
	unix int64
	text string
}

var lastDate atomic.Pointer[formattedSecond]

// httpDate returns the value of a Date header. It is formatted once a second, not for each answer.
func httpDate() string {
	now := time.Now()
	date := lastDate.Load()
	if date == nil || date.unix != now.Unix() {
		date = &formattedSecond{unix: now.Unix(), text: now.UTC().Format(http.TimeFormat)}
		lastDate.Store(date)
	}
	return date.text
}
