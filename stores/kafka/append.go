package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/IBM/sarama"

	"github.com/esb/esb/sdk"
)

const (
	// batchOverhead is more than Kafka adds to a record that travels alone.
	batchOverhead = 128
	// usualLimit is a little under Kafka's default for max.message.bytes.
	usualLimit = 1_000_000
)

// byKey picks the partition that Java's client would. It keeps no state for a message with a key.
var byKey = sarama.NewMurmur2Partitioner("")

// sizeLimit is the largest batch that a topic takes, and the setting that says so.
type sizeLimit struct {
	bytes   int64
	setting string
}

// ownLimit holds whatever the topic's is.
var ownLimit = &sizeLimit{maxRecordBytes, "esb's own"}

// limitOf returns nil if the settings are not known.
func limitOf(config map[string]string) *sizeLimit {
	if number(config["max.message.bytes"]) == 0 {
		return nil
	}
	limit := ownLimit
	for _, setting := range []string{"max.message.bytes", "segment.bytes"} {
		bytes := int64(number(config[setting]))
		if bytes > 0 && bytes <= limit.bytes {
			limit = &sizeLimit{bytes, setting}
		}
	}
	return limit
}

func sizeOf(m *sarama.ProducerMessage) int64 { return int64(m.ByteSize(2) + batchOverhead) }

func (s *store) Append(ctx context.Context, records []*sdk.Record) []error {
	if len(records) == 0 {
		return nil
	}
	bounded, cancel := context.WithTimeoutCause(ctx, callTimeout, errSlow)
	defer cancel()
	if s.inbound {
		return slices.Repeat([]error{errors.New("an inbound endpoint's topics are only read")}, len(records))
	}
	l, err := s.connected(bounded)
	if err != nil {
		return slices.Repeat([]error{s.result(ctx, err)}, len(records))
	}
	results := l.append(bounded, records)
	for i, err := range results {
		if err != nil {
			results[i] = s.result(ctx, l.explainWrite(err))
		}
	}
	return results
}

// append writes records in order. Kafka refuses a batch as a whole, and that ends its writer, so a
// record that may be too large never joins one.
func (l *link) append(ctx context.Context, records []*sdk.Record) []error {
	unkeyed := l.nextPartition()
	messages := make([]*sarama.ProducerMessage, len(records))
	for i, r := range records {
		messages[i] = l.messageFor(r, unkeyed)
	}
	results := make([]error, 0, len(records))
	for len(results) < len(records) {
		first := len(results)
		rest := messages[first:]
		w, err := l.batchWriter.current(ctx, l, l.newBatchWriter)
		if err != nil {
			return append(results, slices.Repeat([]error{err}, len(rest))...)
		}
		fits := min(w.batchBytes, l.batchBytes())
		n := slices.IndexFunc(rest, func(m *sarama.ProducerMessage) bool { return sizeOf(m) > fits })
		if n == 0 {
			results = append(results, l.writeAlone(ctx, rest[0]))
			continue
		}
		if n > 0 {
			rest = rest[:n]
		}
		for i, err := range w.write(ctx, rest) {
			if err != nil && refusedForSize(err) {
				// The limit is lower than esb knew, and the refusal does not say whose fault it is.
				l.lowerGuess(w.batchBytes)
				err = l.writeAlone(ctx, l.messageFor(records[first+i], unkeyed))
			}
			results = append(results, err)
		}
	}
	return results
}

func (l *link) messageFor(r *sdk.Record, unkeyed int32) *sarama.ProducerMessage {
	m := encode(l.topic, r)
	m.Partition = unkeyed
	if m.Key != nil {
		m.Partition, _ = byKey.Partition(m, (*l.layout.Load())[l.topic].partitions) // a string key cannot fail
	}
	return m
}

func (l *link) nextPartition() int32 {
	writable, _ := l.client.WritablePartitions(l.topic)
	if len(writable) == 0 {
		return 0
	}
	return writable[l.turn.Add(1)%uint32(len(writable))]
}

// batchBytes is the size of a batch that the topic is known to take, or else likely to.
func (l *link) batchBytes() int64 {
	if limit := l.limit.Load(); limit != nil {
		return limit.bytes
	}
	return l.guessedLimit.Load()
}

// lowerGuess takes note of a size that was refused. Halving keeps the number of refused batches small.
func (s *store) lowerGuess(refused int64) {
	for {
		guess := s.guessedLimit.Load()
		if s.guessedLimit.CompareAndSwap(guess, min(guess, refused/2)) {
			return
		}
	}
}

func (l *link) newBatchWriter() (*writer, error) {
	// The limit may have changed, and be why the last writer failed.
	_, err := l.learnConfig()
	if err != nil {
		return nil, err
	}
	return l.newWriter(l.topic, l.batchBytes())
}

// writeAlone has a writer to itself, so that a refusal is this message's and fails no other.
func (l *link) writeAlone(ctx context.Context, m *sarama.ProducerMessage) error {
	size := sizeOf(m)
	err := l.checkSize(size)
	if err != nil {
		return err
	}
	select {
	case l.loneTurn <- struct{}{}:
		defer func() { <-l.loneTurn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	w, err := l.loneWriter.current(ctx, l, func() (*writer, error) { return l.newWriter(l.topic, maxRecordBytes) })
	if err != nil {
		return err
	}
	err = w.write(ctx, []*sarama.ProducerMessage{m})[0]
	if !refusedForSize(err) {
		return err
	}
	w.end(err) // It ends itself too, but perhaps not before the next message comes.
	l.lowerGuess(size)
	_, _ = within(ctx, l.learnConfig) // Only the limit in the error depends on it.
	err = l.checkSize(size)
	if err != nil {
		return err
	}
	return fmt.Errorf("%w: it needs %d bytes in the Kafka topic %q; see its max.message.bytes, which esb can name with DescribeConfigs on it",
		&sdk.TooLargeError{}, size, l.topic)
}

func (l *link) checkSize(size int64) error {
	limit := l.limit.Load()
	if limit == nil {
		limit = ownLimit
	}
	if size <= limit.bytes {
		return nil
	}
	return fmt.Errorf("%w (%s): it needs %d bytes in the Kafka topic %q", &sdk.TooLargeError{Limit: limit.bytes}, limit.setting, size, l.topic)
}

func refusedForSize(err error) bool {
	return isAny(err, sarama.ErrMessageSizeTooLarge, sarama.ErrMessageSetSizeTooLarge)
}

// explainWrite names a lack of replicas, which sarama retries until the write's time is up.
func (l *link) explainWrite(err error) error {
	if !isAny(err, errSlow, sarama.ErrNotEnoughReplicas, sarama.ErrNotEnoughReplicasAfterAppend) {
		return err
	}
	needed := int(l.minInSync.Load())
	if p := l.thinnest.Load(); p != nil && len(p.Isr) < needed {
		return fmt.Errorf("partition %s/%d has %d in-sync replicas, and min.insync.replicas is %d: %w", l.topic, p.ID, len(p.Isr), needed, err)
	}
	return err
}
