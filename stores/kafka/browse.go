package kafka

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"time"

	"github.com/esb/esb/sdk"
)

// findTimeout bounds a search, which reads all that is undelivered.
const findTimeout = 5 * time.Minute

func (s *store) Count(ctx context.Context) (sdk.Depth, error) {
	return call(ctx, s, callTimeout, func(ctx context.Context, l *link) (depth sdk.Depth, err error) {
		backlog, err := l.backlog(ctx, l.layout.Load().places())
		if err != nil {
			return depth, err
		}
		for _, e := range backlog {
			depth.Messages += max(e.end-e.oldest, 0)
		}
		depth.Warning = l.warnings.String()
		depth.Partitions, depth.PartitionsElsewhere = s.member.share()
		return depth, nil
	})
}

// bookmark is where a page ended in each partition.
type bookmark map[string]int64

func (p place) String() string { return fmt.Sprintf("%s/%d", p.topic, p.partition) }

func (s *store) Browse(ctx context.Context, after string, limit int) (sdk.Page, error) {
	at := bookmark{}
	if after != "" {
		text, err := base64.RawURLEncoding.DecodeString(after)
		if err != nil || json.Unmarshal(text, &at) != nil || len(at) == 0 {
			return sdk.Page{}, fmt.Errorf("%w: %q continues no page", sdk.ErrNotFound, after)
		}
	}
	return call(ctx, s, callTimeout, func(ctx context.Context, l *link) (page sdk.Page, err error) {
		bytes := 0
		more, err := l.walk(ctx, at, func(r *sdk.Record) bool {
			if len(page.Records) >= max(limit, 1) || bytes >= sdk.MaxBatchBytes {
				return false
			}
			page.Records, bytes = append(page.Records, r), bytes+r.Size()
			return true
		})
		if more {
			text, _ := json.Marshal(at)
			page.Next = base64.RawURLEncoding.EncodeToString(text)
		}
		return page, err
	})
}

func (s *store) Find(ctx context.Context, id string) (*sdk.Record, error) {
	return call(ctx, s, findTimeout, func(ctx context.Context, l *link) (found *sdk.Record, err error) {
		_, err = l.walk(ctx, bookmark{}, func(r *sdk.Record) bool {
			if r.ID == id {
				found = r
			}
			return found == nil
		})
		if err == nil && found == nil {
			err = sdk.ErrNotFound
		}
		return found, err
	})
}

// reader is a walk's way through one partition.
type reader struct {
	cursor
	ahead []fetched
	// bytes is the weight of the fetch that ahead is the rest of.
	bytes int
	// head is the time of the next record, if known is set. It outlasts a drop of ahead.
	head  time.Time
	known bool
	done  bool
	// dropped says that ahead has been given up once. It is then read to its end, and not fetched a third time.
	dropped bool
}

func (r *reader) fill(ctx context.Context, l *link, size int) (err error) {
	r.ahead, err = l.read(ctx, &r.cursor, size)
	r.bytes = 0
	for _, f := range r.ahead {
		r.bytes += f.weight()
	}
	r.done = len(r.ahead) == 0
	r.known = true
	if !r.done {
		r.head = r.ahead[0].at
	}
	return err
}

// drop gives up the records, which the next fill fetches again.
func (r *reader) drop() {
	r.next = r.ahead[0].before
	r.ahead = nil
	r.bytes = 0
	r.dropped = true
}

func (r *reader) pop() fetched {
	f := r.ahead[0]
	r.ahead = r.ahead[1:]
	if len(r.ahead) > 0 {
		r.head = r.ahead[0].at
	} else {
		*r = reader{cursor: r.cursor}
	}
	return f
}

// oldestReader returns the reader whose next record is the oldest, with that record fetched, or nil
// at the end. Once it holds readAheadBytes, it keeps of each other partition at most twice its share of that.
func (l *link) oldestReader(ctx context.Context, readers []*reader) (*reader, error) {
	share := min(fetchBytes, readAheadBytes/max(len(readers), 1))
	for {
		var oldest *reader
		held := 0
		for _, r := range readers {
			if r.dropped && len(r.ahead) > 0 {
				return r, nil
			}
			if !r.known {
				err := r.fill(ctx, l, share)
				if err != nil {
					return nil, err
				}
			}
			if held > readAheadBytes && len(r.ahead) > 0 && r.bytes > 2*share {
				r.drop()
			}
			held += r.bytes
			if !r.done && (oldest == nil || r.head.Before(oldest.head)) {
				oldest = r
			}
		}
		if oldest == nil || len(oldest.ahead) > 0 {
			return oldest, nil
		}
		err := oldest.fill(ctx, l, share)
		if err != nil || !oldest.done {
			return oldest, err
		}
	}
}

// walk offers the uncommitted records after a bookmark, oldest first, and moves the bookmark past
// each that is taken. It reports whether one was refused.
func (l *link) walk(ctx context.Context, at bookmark, take func(*sdk.Record) bool) (refused bool, err error) {
	places := l.layout.Load().places()
	backlog, err := l.backlog(ctx, places)
	if err != nil {
		return false, err
	}
	var readers []*reader
	for _, p := range places {
		readers = append(readers, &reader{cursor: cursorAt(p, bareOffset(max(backlog[p].oldest, at[p.String()])))})
	}
	for {
		oldest, err := l.oldestReader(ctx, readers)
		if err != nil {
			return false, err
		}
		if oldest == nil {
			return false, nil
		}
		f := oldest.pop()
		if l.skips(f) {
			continue
		}
		record, unreadable := l.decode(f)
		if unreadable != nil {
			record.Failure = &sdk.Failure{Store: l.name, Error: unreadable.Error()}
		}
		if !take(record) {
			return true, nil
		}
		at[f.String()] = f.offset + 1
	}
}
