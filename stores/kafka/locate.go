package kafka

import (
	"context"
	"fmt"
	"time"

	"github.com/IBM/sarama"
)

// logChange is what has become of a partition since a position in it was taken.
type logChange int

const (
	intact logChange = iota
	// headDeleted means that records at the position have been deleted.
	headDeleted
	// tailLost means that the log was cut before the position, and may have grown again.
	tailLost
	// topicReplaced means that the topic has another ID.
	topicReplaced
	// logReplaced means that the log is another, and nothing tells from where on.
	logReplaced
)

// locate returns the position from which no record that is now in a partition is skipped.
//
// Sarama has no OffsetForLeaderEpoch request, so the check of KIP-320 is made on the records
// themselves: each batch has the epoch in which it was written.
func (l *link) locate(ctx context.Context, p place, at position) (position, logChange, error) {
	extents, err := l.extents(ctx, p)
	if err != nil {
		return at, intact, err
	}
	return l.locateIn(ctx, p, at, extents[p])
}

// locateIn is locate for a caller that has asked for the partition's extent after it got the position.
func (l *link) locateIn(ctx context.Context, p place, at position, e extent) (position, logChange, error) {
	oldest, end := e.oldest, e.end
	id := l.topicIDOf(p.topic)
	start := position{offset: oldest, topicID: id, epoch: noEpoch}
	identified := id != noTopicID && at.topicID != noTopicID
	if identified && at.topicID != id {
		return start, topicReplaced, nil
	}
	at.topicID = id
	if at.offset < oldest {
		return start, headDeleted, nil
	}
	if at.offset == oldest {
		return at, intact, nil
	}

	contradicted := at.offset > end
	if !contradicted {
		before, err := l.probe(ctx, p, at.offset-1)
		if err != nil {
			return at, intact, err
		}
		compared := at.checksum != 0 && before.checksum != 0
		contradicted = compared && at.checksum != before.checksum
		suspect := !compared && before.isAfter(at.epoch)
		if !contradicted && !suspect {
			return at.completedBy(before), intact, nil
		}
	}
	if at.epoch == noEpoch {
		return start, logReplaced, nil
	}

	cut, next, err := l.endOfEpoch(ctx, p, at.epoch, oldest, min(at.offset, end))
	switch {
	case err != nil:
		return at, intact, err
	case !contradicted && !next.startsBefore(at.offset):
		// Compaction took the record before the position, and no new one is there.
		return at, intact, nil
	case !identified, cut >= at.offset, !next.found && l.leaderEpoch(p) <= at.epoch:
		// A new topic counts its epochs from 0 again, and only a new leader cuts a log.
		return start, logReplaced, nil
	case cut == oldest:
		return start, tailLost, nil
	}
	before, err := l.probe(ctx, p, cut-1)
	start.offset = cut
	return start.completedBy(before), tailLost, err
}

// sample is what a probe found: the first batch that ends at or after an offset.
type sample struct {
	found       bool
	firstOffset int64
	epoch       int32
	// checksum is that of the record at the offset, or 0 if compaction has taken it.
	checksum uint64
}

func (s sample) isAfter(epoch int32) bool       { return s.found && epoch != noEpoch && s.epoch > epoch }
func (s sample) startsBefore(offset int64) bool { return s.found && s.firstOffset < offset }

// completedBy adds what a probe of the offset before the position has found.
func (p position) completedBy(before sample) position {
	if before.startsBefore(p.offset) {
		p.epoch = before.epoch
		p.checksum = before.checksum
	}
	return p
}

// endOfEpoch searches the offsets from low up to high for the first that a later epoch wrote, and
// returns it with its batch. If there is none, it returns high.
func (l *link) endOfEpoch(ctx context.Context, p place, epoch int32, low, high int64) (offset int64, next sample, err error) {
	for low < high {
		middle := low + (high-low)/2
		s, err := l.probe(ctx, p, middle)
		if err != nil {
			return 0, sample{}, err
		}
		if s.found && !s.isAfter(epoch) {
			low = middle + 1
		} else {
			high = middle
			next = s
		}
	}
	return high, next, nil
}

// probe fetches one batch. It sees open transactions, since a position may lie beyond their start.
func (l *link) probe(ctx context.Context, p place, offset int64) (sample, error) {
	for from := offset; ctx.Err() == nil; {
		var block *sarama.FetchResponseBlock
		err := l.atLeader(ctx, p, func(b *sarama.Broker) error {
			request := newFetchRequest(0)
			request.Isolation = sarama.ReadUncommitted
			// A broker sends the first batch whatever its size.
			request.AddBlock(p.topic, p.partition, from, 1, l.leaderEpoch(p))
			response, err := sendFetch(b, request)
			if err != nil {
				return err
			}
			block = response.GetBlock(p.topic, p.partition)
			if block == nil {
				return nil
			}
			return failed(block.Err)
		})
		switch {
		case err != nil:
			return sample{}, needs(err, "Read on the Kafka topic %q", p.topic)
		case block == nil: // throttled
			sleep(ctx, retryPause)
		case len(block.RecordsSet) > 0:
			return sampleOf(block.RecordsSet[0].RecordBatch, offset), nil
		case afterEmptyBatches(block) > from:
			from = afterEmptyBatches(block)
		default:
			return sample{}, nil
		}
	}
	return sample{}, context.Cause(ctx)
}

func sampleOf(batch *sarama.RecordBatch, offset int64) sample {
	if batch == nil {
		return sample{} // the format before 0.11, which has no epochs
	}
	s := sample{found: true, firstOffset: batch.FirstOffset, epoch: batch.PartitionLeaderEpoch}
	for _, r := range batch.Records {
		if batch.FirstOffset+r.OffsetDelta == offset {
			s.checksum = recordOf(batch, r).checksum()
		}
	}
	return s
}

// leaderEpoch is the partition's current one, as far as the link knows. Without topic IDs it is
// noEpoch, since the oldest brokers among those give out stale ones, which would stop all fetches.
func (l *link) leaderEpoch(p place) int32 {
	if l.topicIDOf(p.topic) == noTopicID {
		return noEpoch
	}
	_, epoch, err := l.client.LeaderAndEpoch(p.topic, p.partition)
	if err != nil {
		return noEpoch
	}
	return epoch
}

// backlog returns, for a look at the store, the offsets of each partition that are yet to be committed.
func (l *link) backlog(ctx context.Context, places []place) (map[place]extent, error) {
	starts, err := l.starts(ctx, places)
	if err != nil {
		return nil, err
	}
	extents, err := l.extents(ctx, places...)
	if err != nil {
		return nil, err
	}
	for p, e := range extents {
		offset, err := l.locateForLook(ctx, p, starts[p], e)
		if err != nil {
			return nil, err
		}
		extents[p] = extent{max(offset, e.oldest), e.end}
	}
	return extents, nil
}

// look is where a position was located under one leader.
type look struct {
	at          position
	leaderEpoch int32
	offset      int64
}

// locateForLook spares frequent looks a fetch from each partition: while a topic keeps its ID and a
// partition its leader, the log only grows.
func (l *link) locateForLook(ctx context.Context, p place, at position, e extent) (int64, error) {
	epoch := l.leaderEpoch(p)
	if epoch != noEpoch && at.topicID == l.topicIDOf(p.topic) && at.offset <= e.end {
		value, _ := l.looks.Load(p)
		last, looked := value.(look)
		if looked && last.at == at && last.leaderEpoch == epoch {
			return last.offset, nil
		}
		if at.epoch == epoch {
			return at.offset, nil
		}
	}
	located, _, err := l.locateIn(ctx, p, at, e)
	if err == nil {
		l.looks.Store(p, look{at, epoch, located.offset})
	}
	return located.offset, err
}

// reportChange says what was lost, in the log and for as long as the store is open.
func (s *store) reportChange(p place, change logChange, was, now int64) {
	log := s.log.With("topic", p.topic, "partition", p.partition)
	var what string
	switch change {
	case intact:
		return
	case headDeleted:
		log.Error("messages are lost: Kafka deleted records before they were delivered; going on from the oldest. Check the topic's retention",
			"first", was, "last", now-1, "lost", now-was)
		what = fmt.Sprintf("Kafka had deleted offsets %d to %d of %v before they were delivered", was, now-1, p)
	case tailLost:
		log.Error("messages may be lost: the Kafka partition lost its newest records; going on from where it was cut. Check its replicas and unclean.leader.election.enable",
			"cut", now, "reached", was)
		what = fmt.Sprintf("%v had lost its records from offset %d on", p, now)
	case topicReplaced:
		s.reportReplaced(p.topic)
		return
	case logReplaced:
		log.Error("messages may be lost: the Kafka topic was made again, or the partition lost records; going on from the oldest",
			"reached", was, "oldest", now)
		what = fmt.Sprintf("%v had been made again, or had lost records", p)
	}
	s.noteLoss(what)
}

func (s *store) reportReplaced(topic string) {
	s.log.Error("messages may be lost: the Kafka topic was deleted and made again; going on from its start", "topic", topic)
	s.noteLoss(fmt.Sprintf("the topic %q had been deleted and made again", topic))
}

func (s *store) noteLoss(what string) {
	s.warnings.set(ofLoss, fmt.Sprintf("messages may be lost: at %s, %s", time.Now().UTC().Format(time.RFC3339), what))
}
