package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/IBM/sarama"
)

const (
	fetchBytes = 1 << 20
	// wideFetchBytes holds any batch that esb writes. A broker also exceeds it for a first batch.
	wideFetchBytes = 48 << 20
)

var errOldFormat = errors.New("the topic holds records in the format of Kafka before 0.11, which esb does not read")

// cursor is how far a partition has been fetched.
type cursor struct {
	place
	next int64
	wide bool // the last fetch held only part of a batch
}

func fetch(b *sarama.Broker, wait time.Duration, cursors ...cursor) (*sarama.FetchResponse, error) {
	request := &sarama.FetchRequest{
		Version: 10, Isolation: sarama.ReadCommitted, SessionEpoch: -1,
		MaxWaitTime: int32(wait.Milliseconds()), MinBytes: 1, MaxBytes: wideFetchBytes,
	}
	for _, c := range cursors {
		size := int32(fetchBytes)
		if c.wide {
			size = wideFetchBytes
		}
		request.AddBlock(c.topic, c.partition, c.next, size, -1)
	}
	response, err := b.Fetch(request)
	if err != nil {
		_ = b.Close()
		return nil, err
	}
	return response, failed(sarama.KError(response.ErrorCode))
}

// advance returns the committed records in a response, and moves past them and past all that is
// no record: transaction markers, aborted transactions and what compaction took.
func (c *cursor) advance(response *sarama.FetchResponse) (records []fetched, atEnd bool, err error) {
	block := response.GetBlock(c.topic, c.partition)
	if block == nil {
		return nil, false, nil // throttled
	}
	if err := failed(block.Err); err != nil {
		return nil, false, err
	}
	aborts := slices.SortedFunc(slices.Values(block.AbortedTransactions), func(a, b *sarama.AbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	aborting := map[int64]bool{}
	next := c.next
	for _, set := range block.RecordsSet {
		batch := set.RecordBatch
		if batch == nil && set.MsgSet != nil && len(set.MsgSet.Messages) > 0 && next == c.next {
			return nil, false, errOldFormat
		}
		if batch == nil || batch.PartialTrailingRecord {
			break
		}
		for ; len(aborts) > 0 && aborts[0].FirstOffset <= batch.LastOffset(); aborts = aborts[1:] {
			aborting[aborts[0].ProducerID] = true
		}
		if batch.Control {
			// A marker's key is a version and a type, of which 0 is an abort.
			if len(batch.Records) > 0 && len(batch.Records[0].Key) >= 4 && string(batch.Records[0].Key[2:4]) == "\x00\x00" {
				delete(aborting, batch.ProducerID)
			}
		} else if !batch.IsTransactional || !aborting[batch.ProducerID] {
			for _, r := range batch.Records {
				f := fetched{c.place, batch.FirstOffset + r.OffsetDelta, batch.FirstTimestamp.Add(r.TimestampDelta), r}
				if batch.LogAppendTime {
					f.at = batch.MaxTimestamp
				}
				if f.offset >= next {
					records = append(records, f)
				}
			}
		}
		next = max(next, batch.LastOffset()+1)
	}
	if len(block.RecordsSet) == 0 && !block.Partial {
		next = max(next, afterEmptyBatches(block))
	}
	c.wide = next == c.next && next < block.LastStableOffset
	c.next = next
	return records, next >= block.LastStableOffset, nil
}

// afterEmptyBatches is where batches that compaction emptied end. Sarama drops them, and does not
// export this; without it a reader would fetch them for ever.
func afterEmptyBatches(block *sarama.FetchResponseBlock) int64 {
	if next := reflect.ValueOf(block).Elem().FieldByName("recordsNextOffset"); !next.IsNil() {
		return next.Elem().Int()
	}
	return 0
}

// read returns the next records of a partition, or none at its end. It passes over what is gone.
func (l *link) read(ctx context.Context, c *cursor) (records []fetched, err error) {
	for atEnd := false; len(records) == 0 && !atEnd; {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		err = l.atLeader(ctx, c.place, func(b *sarama.Broker) error {
			response, err := fetch(b, 0, *c)
			if err == nil {
				records, atEnd, err = c.advance(response)
			}
			return err
		})
		if errors.Is(err, sarama.ErrOffsetOutOfRange) {
			c.next, err = l.offset(ctx, c.place, sarama.OffsetOldest)
		}
		if err != nil {
			return nil, fmt.Errorf("read topic %q: %w", c.topic, err)
		}
	}
	return records, nil
}

func (l *link) atLeader(ctx context.Context, p place, request func(*sarama.Broker) error) error {
	return retry(ctx, func() error {
		b, err := l.client.Leader(p.topic, p.partition)
		if err == nil {
			err = request(b)
		}
		if err != nil {
			_ = l.client.RefreshMetadata(p.topic)
		}
		return err
	})
}

// offset returns the oldest offset of a partition, or the one after its newest.
func (l *link) offset(ctx context.Context, p place, which int64) (offset int64, err error) {
	err = retry(ctx, func() (err error) {
		offset, err = l.client.GetOffset(p.topic, p.partition, which)
		return err
	})
	return offset, err
}
