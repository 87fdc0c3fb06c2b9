package search

import (
	"context"
	"time"

	"github.com/esb/esb/sdk"
)

// Result says how far a look has come.
type Result struct {
	// Scanned counts the records that were looked at.
	Scanned int64
	// Stopped says that the visitor ended a [Scan].
	Stopped bool
	// Partial says why the store may hold records that it did not show.
	Partial string
}

// Scan visits a store's records in a browser's order, until visit returns false or ctx ends. It ends even
// while intake goes on: it sees all that the store holds throughout, and may see some that arrive meanwhile.
// The result is valid beside an error too.
func Scan(ctx context.Context, browser sdk.Browser, visit func(*sdk.Record) (more bool)) (Result, error) {
	var result Result
	start := time.Now()
	pages := pager{browser: browser}
	defer pages.dropAhead()
	for after := ""; ; {
		page, partial, err := pages.read(ctx, after, pageSize)
		if err != nil {
			return result, err
		}
		for _, r := range page.Records {
			err := ctx.Err()
			if err != nil {
				return result, err
			}
			result.Scanned++
			if !visit(r) {
				result.Stopped = true
				return result, nil
			}
		}
		if page.Next == "" || arrivedSince(start, page.Records) {
			result.Partial = partial
			return result, nil
		}
		after = page.Next
	}
}

// arrivedSince reports whether there are records, and all are new. A time in the future is from
// another clock, and says nothing of what is behind the record.
func arrivedSince(start time.Time, records []*sdk.Record) bool {
	now := time.Now()
	for _, r := range records {
		if !r.StoredAt.After(start) || r.StoredAt.After(now) {
			return false
		}
	}
	return len(records) > 0
}
