package kafka

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

// writer is one idempotent producer. Its first failure ends it: after one, its sequence numbers
// may differ from the broker's, which could then take a new batch for a repeat and confirm it unwritten.
type writer struct {
	ctx      context.Context
	end      context.CancelCauseFunc
	input    sync.RWMutex // keeps the producer's channel open
	producer sarama.AsyncProducer
	// batchBytes bounds a batch, and so each message.
	batchBytes int64
}

// writerSlot has the current writer for one purpose, so that its failures end no other's.
type writerSlot struct {
	mu     sync.Mutex
	writer *writer
}

// outcome is Kafka's answer to one message of a write.
type outcome struct {
	index int
	err   error
}

type ticket struct {
	index int
	reply chan<- outcome
}

// write returns a result for each message, by the time ctx ends.
func (w *writer) write(ctx context.Context, messages []*sarama.ProducerMessage) []error {
	unanswered := errors.New("unanswered")
	results := slices.Repeat([]error{unanswered}, len(messages))
	replies, waiting := make(chan outcome, len(messages)), 0
	w.input.RLock()
	for i, m := range messages {
		if w.ctx.Err() != nil || ctx.Err() != nil {
			break
		}
		m.Metadata = ticket{i, replies}
		select {
		case w.producer.Input() <- m:
			waiting++
		case <-w.ctx.Done():
		case <-ctx.Done():
		}
	}
	w.input.RUnlock()
	for waiting > 0 && (len(replies) > 0 || w.ctx.Err() == nil && ctx.Err() == nil) {
		select {
		case o := <-replies:
			results[o.index] = o.err
			waiting--
		case <-w.ctx.Done():
		case <-ctx.Done():
		}
	}
	for i, err := range results {
		switch {
		case !errors.Is(err, unanswered):
		case ctx.Err() == nil:
			results[i] = context.Cause(w.ctx)
		default:
			// What esb has given up on must not pile up in the producer.
			if results[i] = context.Cause(ctx); errors.Is(results[i], errSlow) {
				w.end(errSlow)
			}
		}
	}
	return results
}

// current returns the slot's writer, or opens the next if that has ended.
func (s *writerSlot) current(ctx context.Context, l *link, open func() (*writer, error)) (*writer, error) {
	if s.mu.TryLock() {
		w := s.writer
		s.mu.Unlock()
		if w != nil && w.ctx.Err() == nil {
			return w, nil
		}
	}
	return within(ctx, func() (*writer, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.writer != nil && s.writer.ctx.Err() == nil {
			return s.writer, nil
		}
		err := retry(ctx, func() error {
			if l.ctx.Err() != nil || ctx.Err() != nil {
				return errors.Join(context.Cause(l.ctx), context.Cause(ctx))
			}
			w, err := open()
			if err == nil {
				s.writer = w
			}
			return err
		})
		return s.writer, err
	})
}

func (l *link) newWriter(topic string, batchBytes int64) (*writer, error) {
	w := &writer{batchBytes: batchBytes}
	w.ctx, w.end = context.WithCancelCause(l.ctx)
	c := l.config(w.ctx)
	c.Net.MaxOpenRequests = 1
	p := &c.Producer
	p.RequiredAcks, p.Idempotent, p.Timeout = sarama.WaitForAll, true, callTimeout-time.Second
	p.Return.Successes, p.Partitioner = true, sarama.NewManualPartitioner
	p.MaxMessageBytes = max(1, int(batchBytes)-batchOverhead/2)
	p.Retry.Max = int(callTimeout / retryPause)
	p.Retry.BackoffFunc = func(int, int) time.Duration {
		sleep(w.ctx, retryPause)
		return 0
	}
	p.Transaction.Retry.Max = 0
	client, err := sarama.NewClient(l.brokers, c)
	if err != nil {
		w.end(err)
		return nil, err
	}
	if err = client.RefreshMetadata(topic); err == nil {
		w.producer, err = sarama.NewAsyncProducerFromClient(client)
	}
	if err != nil {
		w.end(err)
		_ = client.Close()
		return nil, needsWrite(err, topic)
	}
	go func() {
		for m := range w.producer.Successes() {
			t := m.Metadata.(ticket)
			t.reply <- outcome{t.index, context.Cause(w.ctx)}
		}
		_ = client.Close()
	}()
	go func() {
		for e := range w.producer.Errors() {
			err := needsWrite(e.Err, topic)
			if t, ok := e.Msg.Metadata.(ticket); ok && w.ctx.Err() == nil {
				t.reply <- outcome{t.index, err}
			}
			w.end(err)
		}
	}()
	context.AfterFunc(w.ctx, func() {
		w.input.Lock()
		defer w.input.Unlock()
		w.producer.AsyncClose()
	})
	return w, nil
}
