package search

import (
	"context"
	"errors"
	"time"

	"github.com/esb/esb/internal/needle"
	"github.com/esb/esb/sdk"
)

// findTime is how long [Find] looks before it returns what it has.
const findTime = time.Second

var errLongPage = errors.New("the store returned more records than it was asked for")

// Found is a page of matches.
type Found struct {
	Result
	Records []*sdk.Record
	// Next is the store's own cursor after the last record that was looked at. It is empty at the end.
	Next string
}

// Find returns at most limit records that match, from a cursor on. It returns fewer once they hold
// [sdk.MaxBatchBytes], or it has looked for a second. It always gets further than the cursor.
//
// A store has a cursor only for the end of a page. So a page that has more than is wanted is not used,
// and a shorter one is read in its place. No match is then skipped or repeated, whatever has left meanwhile.
func Find(ctx context.Context, browser sdk.Browser, m *Matcher, after string, limit int) (Found, error) {
	if m != nil {
		ctx = needle.WithHint(ctx, m.filter.Text)
	}
	f := finder{matcher: m, limit: limit, deadline: time.Now().Add(findTime)}
	f.Next = after
	pages := pager{browser: browser}
	defer pages.dropAhead()
	size := limit
	rereading := false
	for {
		page, partial, err := pages.read(ctx, f.Next, size)
		if err != nil {
			return Found{}, err
		}
		matches, looked, err := f.sift(ctx, page.Records, rereading)
		if err != nil {
			return Found{}, err
		}
		// A store that ignores the limit would be asked for ever.
		if looked < len(page.Records) && looked >= size {
			return Found{}, errLongPage
		}
		rereading = looked < len(page.Records)
		if rereading {
			size = looked
			continue
		}
		f.Records = append(f.Records, matches...)
		f.bytes += sizeOf(matches)
		f.Scanned += int64(looked)
		f.Next = page.Next
		f.Partial = partial
		if f.Next == "" || len(f.Records) == limit || f.bytes >= sdk.MaxBatchBytes || time.Now().After(f.deadline) {
			return f.Found, nil
		}
		size = pageSize
		if m == nil {
			size = limit - len(f.Records)
		}
	}
}

type finder struct {
	Found
	matcher  *Matcher
	limit    int
	deadline time.Time
	// bytes is the size of Records.
	bytes int
}

// sift returns the matches among the first records of a page, and how many it has looked at. It stops before a
// match that there is no room for. Unless the page is one that it has asked for, it also stops when it is long overdue.
func (f *finder) sift(ctx context.Context, records []*sdk.Record, rereading bool) (matches []*sdk.Record, looked int, err error) {
	// A page takes milliseconds, unless its bodies unpack to far more than their size.
	overdue := time.Now().Add(findTime)
	for i, r := range records {
		err := ctx.Err()
		if err != nil {
			return nil, 0, err
		}
		if i > 0 && !rereading && time.Now().After(overdue) {
			return matches, i, nil
		}
		if !f.matcher.Match(r) {
			continue
		}
		if len(f.Records)+len(matches) == f.limit {
			return matches, i, nil
		}
		matches = append(matches, r)
	}
	return matches, len(records), nil
}

func sizeOf(records []*sdk.Record) (bytes int) {
	for _, r := range records {
		bytes += r.Size()
	}
	return bytes
}
