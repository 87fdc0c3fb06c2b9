package message

import (
	"time"

	"github.com/esb/esb/sdk"
)

// correctedProperty holds the time of an operator's last correction.
const correctedProperty = "corrected"

// CorrectedAt returns when an operator last corrected a record, or the zero time.
func CorrectedAt(r *sdk.Record) time.Time {
	for _, p := range r.Properties {
		if p.Scope == OwnScope && p.Name == correctedProperty {
			at, _ := time.Parse(time.RFC3339Nano, p.Value) // What does not parse is no correction.
			return at
		}
	}
	return time.Time{}
}
