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

// A broker exceeds both limits for the first batch of a response, so a batch of any size gets through.
const (
	// fetchBytes is the most of one partition that a fetch asks for.
	fetchBytes = 1 << 20
	// responseBytes is how much it asks for in all.
	responseBytes = 8 << 20
)

var errOldFormat = errors.New("the topic holds records in the format of Kafka before 0.11, which esb does not read")

// cursor is how far a partition has been fetched.
type cursor struct {
	place
	next position
	// leaderEpoch makes any other leader refuse the fetch, unless it is noEpoch.
	leaderEpoch int32
}

func cursorAt(p place, next position) cursor {
	return cursor{place: p, next: next, leaderEpoch: noEpoch}
}

func newFetchRequest(wait time.Duration) *sarama.FetchRequest {
	return &sarama.FetchRequest{
		Version: 10, Isolation: sarama.ReadCommitted, SessionEpoch: -1,
		MaxWaitTime: int32(wait.Milliseconds()), MinBytes: 1, MaxBytes: responseBytes,
	}
}

// fetch asks for size bytes of each partition.
func fetch(b *sarama.Broker, wait time.Duration, size int, cursors ...cursor) (*sarama.FetchResponse, error) {
	request := newFetchRequest(wait)
	for _, c := range cursors {
		request.AddBlock(c.topic, c.partition, c.next.offset, int32(size), c.leaderEpoch)
	}
	return sendFetch(b, request)
}

func sendFetch(b *sarama.Broker, request *sarama.FetchRequest) (*sarama.FetchResponse, error) {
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
		// A marker's key is a version and a type, of which 0 is an abort.
		if batch.Control && len(batch.Records) > 0 && len(batch.Records[0].Key) >= 4 && string(batch.Records[0].Key[2:4]) == "\x00\x00" {
			delete(aborting, batch.ProducerID)
		}
		holdsMessages := !batch.Control && (!batch.IsTransactional || !aborting[batch.ProducerID])
		for _, r := range batch.Records {
			f := recordOf(batch, r)
			if f.offset < next.offset {
				continue
			}
			f.place = c.place
			f.before = next
			if holdsMessages {
				records = append(records, f)
			}
			next = position{offset: f.offset + 1, topicID: next.topicID, epoch: batch.PartitionLeaderEpoch, checksum: f.checksum()}
		}
		if batch.LastOffset() >= next.offset {
			next = position{offset: batch.LastOffset() + 1, topicID: next.topicID, epoch: batch.PartitionLeaderEpoch}
		}
	}
	if len(block.RecordsSet) == 0 && !block.Partial && afterEmptyBatches(block) > next.offset {
		next = position{offset: afterEmptyBatches(block), topicID: next.topicID, epoch: noEpoch}
	}
	c.next = next
	return records, next.offset >= block.LastStableOffset, nil
}

// afterEmptyBatches is where batches that compaction emptied end. Sarama drops them, and does not
// export this; without it a reader would fetch them for ever.
func afterEmptyBatches(block *sarama.FetchResponseBlock) int64 {
	if next := reflect.ValueOf(block).Elem().FieldByName("recordsNextOffset"); !next.IsNil() {
		return next.Elem().Int()
	}
	return 0
}

// read returns about size bytes of a partition's next records, or none at its end. It passes over what is gone.
func (l *link) read(ctx context.Context, c *cursor, size int) (records []fetched, err error) {
	for atEnd := false; len(records) == 0 && !atEnd; {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		err = l.atLeader(ctx, c.place, func(b *sarama.Broker) error {
			response, err := fetch(b, 0, size, *c)
			if err == nil {
				records, atEnd, err = c.advance(response)
			}
			return err
		})
		if errors.Is(err, sarama.ErrOffsetOutOfRange) {
			var oldest map[place]int64
			oldest, err = l.offsets(ctx, sarama.OffsetOldest, c.place)
			c.next = bareOffset(oldest[c.place])
		}
		if err != nil {
			return nil, needs(fmt.Errorf("read topic %q: %w", c.topic, err), "Read on the Kafka topic %q", c.topic)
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
