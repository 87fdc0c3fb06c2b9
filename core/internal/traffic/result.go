package traffic

import (
	"net/http"
	"strconv"
)

// Result is how a request ended: an index into the values of the label "status".
type Result uint8

// The results of a request to an endpoint that brought no status.
const (
	Failed Result = iota
	NoConnection
	Timeout
	Closed
	NoToken
	Suspended
	Busy
	Cancelled
	// otherStatus is a status that is in none of HTTP's classes.
	otherStatus
)

// StatusHungUp stands for the status of a request whose caller left before the answer, as in nginx.
const StatusHungUp = 499

const (
	// maxResults has room for the statuses that net/http may yet learn.
	maxResults = 96
	minStatus  = 100
	maxStatus  = 599
)

var resultLabels, resultsByStatus = listResults()

// listResults gives each registered status a label of its own. The others share that of their class,
// such as "4xx", so that a backend cannot make hundreds of series.
func listResults() (labels []string, byStatus [maxStatus + 1]Result) {
	labels = []string{
		Failed:       "failed",
		NoConnection: "no_connection",
		Timeout:      "timeout",
		Closed:       "closed",
		NoToken:      "no_token",
		Suspended:    "suspended",
		Busy:         "busy",
		Cancelled:    "cancelled",
		otherStatus:  "other",
	}
	add := func(label string) Result {
		labels = append(labels, label)
		return Result(len(labels) - 1)
	}
	var class Result
	for status := minStatus; status <= maxStatus; status++ {
		if status%100 == 0 {
			class = add(strconv.Itoa(status/100) + "xx")
		}
		byStatus[status] = class
		if http.StatusText(status) != "" || status == StatusHungUp {
			byStatus[status] = add(strconv.Itoa(status))
		}
	}
	return labels, byStatus
}

// Status returns the result for an HTTP status.
func Status(status int) Result {
	if status < minStatus || status > maxStatus {
		return otherStatus
	}
	return resultsByStatus[status]
}
