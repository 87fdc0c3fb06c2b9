package kafka

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/esb/esb/sdk"
)

// findTimeout bounds a search, which reads all that is undelivered.
const findTimeout = 5 * time.Minute

func (s *store) Count(ctx context.Context) (sdk.Depth, error) {
	return call(ctx, s, callTimeout, func(ctx context.Context, l *link) (depth sdk.Depth, err error) {
		starts, err := l.starts(ctx, l.layout.Load().places())
		if err != nil {
			return depth, err
		}
		for p, start := range starts {
			oldest, end, err := l.bounds(ctx, p)
			if err != nil {
				return depth, err
			}
			if start < oldest || start > end {
				start = oldest
			}
			depth.Messages += end - start
		}
		return depth, nil
	})
}

func (l *link) bounds(ctx context.Context, p place) (oldest, end int64, err error) {
	if oldest, err = l.offset(ctx, p, sarama.OffsetOldest); err == nil {
		end, err = l.offset(ctx, p, sarama.OffsetNewest)
	}
	return oldest, end, err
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

// walk offers the uncommitted records after a bookmark, oldest first, and moves the bookmark past
// each that is taken. It reports whether one was refused.
func (l *link) walk(ctx context.Context, at bookmark, take func(*sdk.Record) bool) (refused bool, err error) {
	type reader struct {
		cursor
		ahead []fetched
		done  bool
	}
	places := l.layout.Load().places()
	starts, err := l.starts(ctx, places)
	if err != nil {
		return false, err
	}
	var readers []*reader
	for _, p := range places {
		readers = append(readers, &reader{cursor: cursor{place: p, next: max(starts[p], at[p.String()])}})
	}
	for {
		var oldest *reader
		for _, r := range readers {
			if len(r.ahead) == 0 && !r.done {
				if r.ahead, err = l.read(ctx, &r.cursor); err != nil {
					return false, err
				}
				r.done = len(r.ahead) == 0
			}
			if !r.done && (oldest == nil || r.ahead[0].at.Before(oldest.ahead[0].at)) {
				oldest = r
			}
		}
		if oldest == nil {
			return false, nil
		}
		f := oldest.ahead[0]
		if oldest.ahead = oldest.ahead[1:]; l.skips(f) {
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
